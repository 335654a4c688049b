"""Write over an earlier report: all of it or none, and no file that is somebody else's."""

import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import CbirError
from ..files.locations import Location, Place, why
from ..files.storage import link_or_copy, new_name, open_files
from .ownership import RECORD, checksum, encode_record, our_files

_DRAFT = ".cbir-draft-"
_DRAFT_LIFE_SECONDS = 86400
_INTERIM = ".interim"


def replace_file(file: Path, data: bytes) -> None:
    """Write one local file, which a fault leaves as it was."""
    file = file.resolve()
    with _draft_in(file.parent, str(file)) as draft:
        (draft / file.name).write_bytes(data)
        _prepare(draft / file.name, file)
        (draft / file.name).replace(file)


@contextmanager
def output_folder(out: Place, inputs: Sequence[Location] = ()) -> Iterator[Path]:
    """An empty local folder. Once it is filled, its files replace the earlier report at `out`.

    `inputs` are files that the report was made from. They stay even if a report once wrote them.
    """
    location = Location.of(out)
    if location.is_local:
        with _draft_in(Path(location.url), f"the report to {location}") as draft:
            (folder := draft / "new").mkdir()
            yield folder
            names, stale = _plan(folder, location, inputs)
            for file in folder.iterdir():
                _prepare(file, Path(location.url, file.name))
            _swap(location, draft.name, names, stale)
        return
    with tempfile.TemporaryDirectory() as scratch, location.faults():
        yield (folder := Path(scratch))
        names, stale = _plan(folder, location, inputs)
        files, prefix = open_files(location), _DRAFT + new_name()
        try:
            location.fs.makedirs(location.path(f"{prefix}/new"), exist_ok=True)
            for file in folder.iterdir():
                location.fs.put_file(str(file), location.path(f"{prefix}/new/{file.name}"))
            _swap(location, prefix, names, stale)
        finally:
            with suppress(OSError):
                files.delete(files.walk(prefix))


@contextmanager
def _draft_in(parent: Path, what: str) -> Iterator[Path]:
    """A hidden folder on the same disk. Those that killed jobs left are removed after a day."""
    draft = parent / (_DRAFT + new_name())
    try:
        for other in parent.glob(f"{_DRAFT}*"):
            with suppress(FileNotFoundError):
                if time.time() - other.stat().st_mtime > _DRAFT_LIFE_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
        draft.mkdir(parents=True)
        yield draft
    except OSError as error:
        raise CbirError(
            f"Cannot write {what} ({why(error)}). Mend that, or write elsewhere."
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _prepare(file: Path, replaced: Path) -> None:
    """Sync a file, as some disks only then tell that they are full, and keep a private one so."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
    with suppress(OSError):  # It may replace nothing, and some file systems have no modes.
        shutil.copymode(replaced, file)


def _plan(folder: Path, out: Location, inputs: Sequence[Location]) -> tuple[list[str], list[str]]:
    """The new files to put in place and the old ones to remove. Records join the new files."""
    files, source = open_files(out), Location.of(folder)
    old = {
        name: digest
        for name, digest in our_files(out).items()
        if not any(map(out.child(name).same_as, inputs))
    }
    new = {file.name: checksum(source, file.name) for file in sorted(folder.iterdir())}
    for name in sorted(new.keys() - old.keys()):
        if not files.size(name):  # Absent, or empty: nothing is lost.
            continue
        if (found := checksum(out, name)) == new[name]:
            del new[name]
        # Some disks take a name of ours in another case for the same.
        elif (name.lower(), found) not in {(n.lower(), digest) for n, digest in old.items()}:
            raise CbirError(
                f"The report would replace {out.child(name)}, which cbir did not write, was "
                "changed since, or is this run's input. Move it, or choose another --out."
            )
    (folder / _INTERIM).write_bytes(encode_record(old, new))
    (folder / RECORD).write_bytes(encode_record(new))
    return list(new), sorted(old.keys() - new.keys())


def _swap(out: Location, draft: str, names: Sequence[str], stale: Collection[str]) -> None:
    """Move the draft's files into place, and after a fault move the earlier ones back.

    Meanwhile the record lists both reports, so that the next run knows whatever a kill leaves.
    """
    files = open_files(out)
    steps = [(_INTERIM, RECORD), *((None, name) for name in stale)]
    steps += [(name, name) for name in (*names, RECORD)]
    with ExitStack() as undo:
        for number, (new, name) in enumerate(steps):
            if files.size(name) is None:
                undo.callback(files.delete, [name])
            else:
                _keep(out, name, kept := f"{draft}/{number}")
                undo.callback(_move, out, kept, name)
            if new is None:
                files.delete([name])
            else:
                _move(out, f"{draft}/new/{new}", name)
        undo.pop_all()


def _keep(out: Location, name: str, kept: str) -> None:
    (link_or_copy if out.is_local else out.fs.cp_file)(out.path(name), out.path(kept))


def _move(out: Location, name: str, target: str) -> None:
    """In a bucket this copies. What it leaves in the draft goes with that."""
    if out.is_local:
        Path(out.path(name)).replace(out.path(target))
    else:
        out.fs.cp_file(out.path(name), out.path(target))

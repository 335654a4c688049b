"""Files as they are now, and which of several has the best claim to be the original."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import xxhash

from ..errors import CbirError
from ..files.locations import why
from ..sources.combined import Sources
from ..store.snapshot import Snapshot

_PROBES = 32
_SAME_AGE = 2 * 10**9
"""Files written within these nanoseconds are equally old: some disks keep no finer time."""
_COPY_MARK = re.compile(
    r"(?i)(?<![^\W_])(copy|copia|cópia|copie|kopie|kopia|копия|duplicate|backup)(?![^\W\d_])"
    r"|\(\d+\)|コピー|副本"
)


@dataclass(eq=False, slots=True)
class File:
    """What the store knows of a file, until `read_files` has looked at it."""

    row: int
    source: Sources | None
    path: str
    foreign: bool
    """Whether it is of the store that ours is held against."""
    content: bytes | None
    size: int | None
    modified: int | None
    """In nanoseconds."""
    width: int | None
    height: int | None
    etag: str | None
    changed: bool = False
    gone: bool = False
    fault: str = ""
    """Why it cannot be read."""
    identity: int | str = ""
    """What all the names of one file share, given equal content."""
    symbolic: bool = False
    shared: bool = False
    """Whether it has other hard links, so that removing this name frees nothing."""

    @property
    def full_path(self) -> str:
        return self.source.full_path(self.path, self.etag) if self.source else self.path

    @property
    def stands_alone(self) -> bool:
        """Whether it can be deleted by itself, unlike a URL or an image inside a shard."""
        return bool(self.source and self.source.own_file(self.path, self.etag))


def is_online(snapshot: Snapshot) -> bool:
    """Whether any of a few files can be read. An absent mount often leaves an empty folder."""
    if not snapshot.manifest.sources:
        return False
    count = snapshot.manifest.images
    for row in np.linspace(0, count - 1, min(count, _PROBES), dtype=int):
        try:
            snapshot.read_file(snapshot.path_at(row))
        except (OSError, CbirError) as error:
            # One folder that does not answer is down. Another source, shard or host may be up.
            alone = len(snapshot.manifest.sources) == 1 and snapshot.sources.are_trees
            if alone and not isinstance(error, FileNotFoundError | PermissionError):
                return False
            continue
        return True
    return False


def read_files(files: Sequence[File]) -> Iterator[tuple[File, bytes]]:
    """The bytes of those that can be read. Each file's fields are brought up to date."""
    wanted = (file for file in files if file.source and not file.fault)
    for source, run in groupby(wanted, lambda file: file.source):
        assert source
        ours = list(run)
        contents = source.read_each([source.wanted(f.path, f.size or 0, f.etag) for f in ours])
        for file, data in zip(ours, contents, strict=True):
            try:
                if isinstance(data, OSError):
                    raise data
                name, on_disk = source.own_file(file.path, file.etag) or (file.full_path, False)
                file.identity = name
                if on_disk:
                    _look_at(file, name)
            except OSError as error:
                file.gone = isinstance(error, FileNotFoundError | NotADirectoryError)
                file.fault = f"cannot be read: {why(error)}"
                continue
            content = xxhash.xxh3_128_digest(data)
            file.changed, file.content, file.size = content != file.content, content, len(data)
            yield file, data


def _look_at(file: File, name: str) -> None:
    status = os.lstat(name)
    if stat.S_ISLNK(status.st_mode):
        file.symbolic, status = True, os.stat(name)  # noqa: PTH116 - per image
    # The device is left out, since one share may be mounted twice.
    file.identity = status.st_ino or os.path.realpath(name)
    file.modified, file.shared = status.st_mtime_ns, status.st_nlink > 1


def most_senior(files: Sequence[File]) -> tuple[File, str]:
    """The file to keep among equals, with what settled it."""
    linked = {file.identity for file in files if file.symbolic}
    rest = list(files)
    ranks: tuple[tuple[str, Callable[[File], int], int], ...] = (
        ("the real file", lambda file: file.symbolic, 0),
        ("a file of its own", lambda file: not file.stands_alone and not file.foreign, 0),
        ("in the other store", lambda file: not file.foreign, 0),
        ("a link leads to it", lambda file: file.identity not in linked, 0),
        ("the oldest", lambda file: file.modified or 0, _SAME_AGE),
        ("the plainest name", lambda file: len(_COPY_MARK.findall(file.path)), 0),
        ("the plainest name", lambda file: len(file.path.split("/")[-1].rpartition(".")[0]), 0),
        ("the shortest path", lambda file: file.path.count("/"), 0),
        ("the oldest", lambda file: file.modified or 0, 0),
    )
    for reason, rank, leeway in ranks:
        best = min(map(rank, rest))
        if len(rest := [file for file in rest if rank(file) <= best + leeway]) == 1:
            return rest[0], reason
    return min(rest, key=lambda file: file.row), "the first by name"

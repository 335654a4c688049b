"""A folder of files: durable writes, and one exclusive write, on a disk or in a bucket."""

import errno
import mmap
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CbirError
from .locations import Location, Place

_exclusive: set[Location] = set()
"""The places that have passed `Files.check_exclusive`."""


class Entry(NamedTuple):
    size: int
    modified: float


def new_name() -> str:
    return uuid.uuid4().hex


def modified_time(status: Mapping[str, Any]) -> datetime | None:
    """When a file of an fsspec listing was written, as S3, Google or Azure tell it."""
    moment = status.get("LastModified") or status.get("mtime") or status.get("last_modified")
    return moment if isinstance(moment, datetime) else None


def open_files(place: Place | Location) -> Files:
    location = Location.of(place)
    return LocalFiles(location) if location.is_local else Files(location)


class Files:
    """Files under a URL, by names relative to it. A write appears whole or not at all."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def read(self, name: str) -> bytes:
        return self.location.read(name)

    def map(self, name: str) -> bytes | mmap.mmap:
        """A large file's bytes, without a copy where that is possible."""
        return self.read(name)

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        with self.location.access() as fs:
            return bytes(fs.cat_file(self.location.path(name), start=start, end=stop))

    def size(self, name: str) -> int | None:
        """None if the file is absent."""
        with suppress(FileNotFoundError), self.location.access() as fs:
            return int(fs.size(self.location.path(name)))
        return None

    def children(self, folder: str = "") -> list[str]:
        with suppress(FileNotFoundError), self.location.access() as fs:
            paths = fs.ls(self.location.path(folder), detail=False)
            own = self.location.path(folder).strip("/")
            return [p.rstrip("/").rpartition("/")[2] for p in paths if p.strip("/") != own]
        return []

    def walk(self, folder: str) -> dict[str, Entry]:
        """Every file under a folder."""
        entries = {}
        with self.location.access() as fs:
            for path, status in fs.find(self.location.path(folder), detail=True).items():
                moment = modified_time(status) or fs.modified(path)
                name = path.removeprefix(self.location.path()).lstrip("/")
                entries[name] = Entry(status["size"], moment.timestamp())
        return entries

    def write(self, contents: Mapping[str, bytes | memoryview]) -> None:
        with self.location.access() as fs:
            fs.pipe({self.location.path(name): bytes(data) for name, data in contents.items()})

    def check_exclusive(self) -> None:
        """Refuse a place where two writers could both win a `claim`, and so lose a commit.

        A process probes each place once, with a file `work/ID.probe` that it then deletes.
        """
        if self.location in _exclusive:
            return
        # Other file systems look for the file and then write it. That would pass any probe.
        if not self.location.is_cloud:
            raise CbirError(
                f"Cannot write a store at {self.location}: that file system cannot create a file "
                "exclusively, so two writers could undo each other's work.\n"
                "Give a folder, or an s3://, gs:// or az:// URL."
            )
        name = f"work/{new_name()}.probe"
        try:
            honored = self._keeps_first(name)
        finally:
            with suppress(OSError):  # A compaction deletes what is left.
                self.delete([name])
        if not honored:
            raise CbirError(
                f"Cannot write a store at {self.location}: its server does not honor conditional "
                "writes (If-None-Match), so two writers could undo each other's work.\n"
                "Give a folder, or a bucket on a server that does, such as AWS or MinIO."
            )
        _exclusive.add(self.location)

    def _keeps_first(self, name: str) -> bool:
        """Whether the server refuses to create a file twice. Any other fault proves nothing."""
        try:
            with suppress(FileExistsError):  # A retried request can conflict with itself.
                self._create(name, b"first")
            self._create(name, b"second")
        except FileExistsError:
            return self.read(name) == b"first"
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
        return False

    def _create(self, name: str, data: bytes) -> None:
        with self.location.access() as fs:
            fs.pipe_file(self.location.path(name), data, mode="create")

    def claim(self, name: str, data: bytes) -> bool:
        """Create the first file of a new folder. Of several who try, one gets True.

        `data` must be unique to the caller: a retried request can conflict with itself, so what
        decides is whose bytes are there.
        """
        self.check_exclusive()
        for pause in (0.1, 0.5, 2, None):
            try:
                self._create(name, data)
            except OSError:
                if self.size(name) is None:
                    if pause is None:
                        raise
                    time.sleep(pause)
                    continue
            break
        return self.read(name) == data

    def delete(self, names: Iterable[str]) -> None:
        def remove(name: str) -> None:
            with suppress(FileNotFoundError), self.location.access() as fs:
                fs.rm_file(self.location.path(name))

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(remove, names))


class LocalFiles(Files):
    """The same on a disk, where wholeness takes a rename and durability an fsync."""

    def _path(self, name: str) -> Path:
        return Path(self.location.path(name))

    def map(self, name: str) -> bytes | mmap.mmap:
        with self._path(name).open("rb") as file:
            empty = not os.fstat(file.fileno()).st_size
            return b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._path(name).stat().st_size
        return None

    def children(self, folder: str = "") -> list[str]:
        with suppress(FileNotFoundError):
            return [child.name for child in self._path(folder).iterdir()]
        return []

    def walk(self, folder: str) -> dict[str, Entry]:
        entries = {}
        for parent, _, names in os.walk(self._path(folder)):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.lstat()
                    name = path.relative_to(self.location.url).as_posix()
                    entries[name] = Entry(status.st_size, status.st_mtime)
        return entries

    def write(self, contents: Mapping[str, bytes | memoryview]) -> None:
        for name, data in contents.items():
            path = self._path(name)
            draft = path.with_name(f".{new_name()}.draft")
            try:
                _write_through(draft, data)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        for folder in {folder for name in contents for folder in Path(name).parents}:
            _sync(self._path(str(folder)))

    def check_exclusive(self) -> None:
        """A disk needs no probe, since `claim` rests on an atomic rename."""

    def claim(self, name: str, data: bytes) -> bool:
        # Renaming onto a folder that holds a file fails, also where there are no hard links.
        path = self._path(name)
        draft = path.parent.with_name(f".{new_name()}.draft")
        try:
            _write_through(draft / path.name, data)
            _sync(draft)
            draft.rename(path.parent)
        except OSError:
            if not path.exists():
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _sync(draft.parent)
        return path.read_bytes() == data

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._path(name).unlink(missing_ok=True)
            # Only folders that belong to one object: others may be about to get a file.
            for folder in Path(name).parents:
                if ".zarr" in str(folder) or folder.suffix == ".draft":
                    with suppress(OSError):
                        self._path(str(folder)).rmdir()


def link_or_copy(path: str, target: str) -> None:
    """Give a local file a second name, or where there are no hard links a copy."""
    Path(target).parent.mkdir(exist_ok=True)
    try:
        os.link(path, target)
    except OSError:
        shutil.copyfile(path, target)


def _write_through(path: Path, data: bytes | memoryview) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:  # A full disk's error does not say which disk.
        error.filename = error.filename or str(path.parent)
        raise


def _sync(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

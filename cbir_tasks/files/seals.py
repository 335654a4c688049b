"""Files and folders of the cache that carry their checksums, so that damage shows."""

import json
import os
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any, cast

import xxhash

from .cache_folders import is_ours
from .storage import open_files

SEALED = ".sealed"
"""The suffix of a file that starts with the checksum of the rest."""

_RECORD = f".files{SEALED}"
_SMALL_BYTES = 4 * 1024**2


def write_sealed(path: Path, data: bytes) -> None:
    open_files(path.parent).write({path.name: xxhash.xxh3_128_digest(data) + data})


def read_sealed(path: Path) -> bytes | None:
    """None if the file is absent, damaged, or another user's."""
    with suppress(OSError), path.open("rb") as file:
        checksum, data = file.read(16), file.read()
        if is_ours(os.fstat(file.fileno())) and xxhash.xxh3_128_digest(data) == checksum:
            return data
    return None


def seal_folder(folder: Path) -> int:
    """Record each file's size, time of modification and checksum. Return their total size."""
    record = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:  # Or a power cut could leave zeros in it.
            os.fsync(file.fileno())
        status, name = path.stat(), path.relative_to(folder).as_posix()
        record[name] = status.st_size, status.st_mtime_ns, _checksum(path)
    write_sealed(folder / _RECORD, json.dumps(record).encode())
    return sum(size for size, _, _ in record.values())


def is_whole(folder: Path, *, in_full: bool = False) -> bool:
    """Whether a folder holds what it did when it was sealed.

    A large file is read only `in_full`, or if its time of modification has changed.
    """
    if (recorded := read_sealed(folder / _RECORD)) is None:
        return False
    record, touched = json.loads(recorded), False
    try:
        for name, (size, modified, checksum) in record.items():
            status = (folder / name).stat()
            doubtful = in_full or size <= _SMALL_BYTES or status.st_mtime_ns != modified
            if status.st_size != size or (doubtful and _checksum(folder / name) != checksum):
                return False
            touched |= status.st_mtime_ns != modified
            record[name] = size, status.st_mtime_ns, checksum
    except OSError:
        return False
    if touched:  # A cache that was copied is read in full once, and not by every query.
        with suppress(OSError):
            write_sealed(folder / _RECORD, json.dumps(record).encode())
    return True


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return str(file_digest(file, cast(Any, xxhash.xxh3_128)).hexdigest())

"""Read a store's immutable files, and never pass on a damaged one."""

from pathlib import Path

import xxhash

from ..errors import CbirError
from ..files.cache import cached
from ..files.storage import Files, open_files


class DamagedError(CbirError):
    """A file of the store is missing, or is not what was written."""


class GoneError(DamagedError):
    """A file or a snapshot is no longer there, which a compaction may just have caused."""


class Reader:
    """With `cache`, a remote file is fetched once and then read from the local cache."""

    def __init__(self, files: Files, *, cache: bool = False) -> None:
        self.files = files
        self._cache = cache and not files.location.is_local
        self._sound: set[str] = set()

    def read(self, name: str, size: int, checksum: str) -> memoryview:
        if not self._cache:
            return self._checked(self.files, name, size, checksum)

        def fetch(folder: Path) -> None:
            (folder / checksum).write_bytes(self._checked(self.files, name, size, checksum))

        return self._checked(
            open_files(cached(f"file-{checksum}", fetch)), checksum, size, checksum
        )

    def _checked(self, files: Files, name: str, size: int, checksum: str) -> memoryview:
        try:
            data = memoryview(files.map(name))
        except FileNotFoundError:
            kind: type[DamagedError] = GoneError
            fault = "is missing, or its snapshot has expired"
        else:
            known = name in self._sound and files.location.is_local
            if len(data) == size and (known or xxhash.xxh3_64_hexdigest(data) == checksum):
                self._sound.add(name)
                return data
            kind, fault = DamagedError, "is damaged"
        remedy = "Run `cbir verify` on the store." if files is self.files else "Delete that folder."
        raise kind(f"{name} in {files.location} {fault}. {remedy}")

"""Read a store's immutable files, and never pass on a damaged one."""

from functools import partial
from pathlib import Path

import xxhash

from ..errors import CbirError
from ..files.cache import discard, open_cached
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
        """The files whose copy on this machine has been read against its checksum."""

    def read(self, name: str, size: int, checksum: str) -> memoryview:
        from_store = partial(self._from_store, name, size, checksum)
        if not self._cache:
            return from_store()

        def fetch(folder: Path) -> None:
            (folder / checksum).write_bytes(from_store())

        key = f"file-{checksum}"
        data = memoryview(open_cached(key, fetch, lambda folder: open_files(folder).map(checksum)))
        if self._is_sound(name, data, size, checksum, local=True):
            return data
        discard(key)
        return from_store()

    def _from_store(self, name: str, size: int, checksum: str) -> memoryview:
        try:
            data = memoryview(self.files.map(name))
        except FileNotFoundError:
            kind: type[DamagedError] = GoneError
            fault = "is missing, or its snapshot has expired"
        else:
            if self._is_sound(name, data, size, checksum, local=self.files.location.is_local):
                return data
            kind, fault = DamagedError, "is damaged"
        raise kind(f"{name} in {self.files.location} {fault}. Run `cbir verify` on the store.")

    def _is_sound(self, name: str, data: memoryview, size: int, checksum: str, local: bool) -> bool:
        known = local and name in self._sound
        sound = len(data) == size and (known or xxhash.xxh3_64_hexdigest(data) == checksum)
        if sound and local:
            self._sound.add(name)
        return sound

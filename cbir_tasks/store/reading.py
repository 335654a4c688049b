"""Read a store's immutable files, and never pass on a damaged one."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import xxhash

from ..errors import CbirError
from ..files.cache import cached, discard, has_entry, open_cached
from ..files.storage import Files, open_files
from .manifest import Blob

BLOCK_BYTES = 2**15
_SMALL_BYTES = 4 * 1024**2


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

    def map(self, blob: Blob, family: str) -> memoryview:
        """A file that is too large to check at every use. It is checked once on this machine.

        What the cache keeps for it stays and goes with the other entries of its `family`.
        """
        check = partial(self._from_store, blob.name, blob.size, blob.checksum)
        if not self.files.location.is_local:
            return open_cached(
                f"{blob.checksum}-{family}",
                lambda folder: (folder / "data").write_bytes(check()),
                lambda folder: memoryview(open_files(folder).map("data")),
            )
        file = Path(self.files.location.path(blob.name))
        if blob.size > _SMALL_BYTES:
            with suppress(FileNotFoundError):
                status = file.stat()
                stamp = repr([blob.checksum, str(file), status.st_size, status.st_mtime_ns])
                key = xxhash.xxh3_64_hexdigest(os.fsencode(stamp))
                cached(f"checked_{key}-{family}", lambda _: check())
                self._sound.add(blob.name)
        return check()

    def is_at_hand(self, blob: Blob, family: str) -> bool:
        """Whether `map` would fetch nothing."""
        return self.files.location.is_local or has_entry(f"{blob.checksum}-{family}")

    def read_range(self, blob: Blob, start: int, checksums: Sequence[int]) -> bytes:
        """As many blocks as there are checksums, from the block with the number `start` on."""
        stop = min(blob.size, (start + len(checksums)) * BLOCK_BYTES)
        try:
            data = self.files.read_range(blob.name, start * BLOCK_BYTES, stop)
        except FileNotFoundError:
            raise self._fault(blob.name, gone=True) from None
        if block_checksums(memoryview(data)) != list(checksums):
            raise self._fault(blob.name, gone=False)
        return data

    def _from_store(self, name: str, size: int, checksum: str) -> memoryview:
        try:
            data = memoryview(self.files.map(name))
        except FileNotFoundError:
            raise self._fault(name, gone=True) from None
        if not self._is_sound(name, data, size, checksum, local=self.files.location.is_local):
            raise self._fault(name, gone=False)
        return data

    def _fault(self, name: str, gone: bool) -> DamagedError:
        fault = "is missing, or its snapshot has expired" if gone else "is damaged"
        text = f"{name} in {self.files.location} {fault}. Run `cbir verify` on the store."
        return GoneError(text) if gone else DamagedError(text)

    def _is_sound(self, name: str, data: memoryview, size: int, checksum: str, local: bool) -> bool:
        known = local and name in self._sound
        sound = len(data) == size and (known or xxhash.xxh3_64_hexdigest(data) == checksum)
        if sound and local:
            self._sound.add(name)
        return sound


def block_checksums(data: memoryview) -> list[int]:
    """With these, a reader can check a range of a file without the rest."""
    starts = range(0, len(data), BLOCK_BYTES)
    return [xxhash.xxh32_intdigest(data[start : start + BLOCK_BYTES]) for start in starts]

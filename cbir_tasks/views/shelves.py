"""Where a view's files lie: in a store, or in an entry of the local cache."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ..files.cache import open_cached
from ..files.storage import Files, open_files
from ..kernels.arrays import Array
from ..store.manifest import Blob, write_blob
from ..store.reading import Reader


def write_arrays(files: Files, **arrays: Array) -> Blob:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return write_blob(files, "views", "npz", buffer.getbuffer())


def write_bytes(files: Files, suffix: str, array: Array) -> Blob:
    return write_blob(files, "views", suffix, np.ascontiguousarray(array).data.cast("B"))


class Shelf:
    """The files of a store. Copies of them in the cache belong to the `family`."""

    def __init__(self, reader: Reader, family: str) -> None:
        self.reader, self.family = reader, family

    def map(self, blob: Blob) -> memoryview:
        return self.reader.map(blob, self.family)

    def is_at_hand(self, blob: Blob) -> bool:
        return self.reader.is_at_hand(blob, self.family)

    def arrays(self, blob: Blob) -> dict[str, Array]:
        with np.load(io.BytesIO(self.map(blob))) as archive:
            return dict(archive)


class CachedShelf(Shelf):
    """The files of an entry of the cache, which has checked them. They outlast its eviction."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._maps = {name: memoryview(files.map(name)) for name in files.walk("views")}

    def map(self, blob: Blob) -> memoryview:
        return self._maps[blob.name]

    def is_at_hand(self, blob: Blob) -> bool:
        return True


def on_cached_shelf[Record](
    key: str, kind: Any, build: Callable[[Files], Record]
) -> tuple[CachedShelf, Record]:
    """The files that `build` writes and its record of them, of this `kind`, from the cache."""
    adapter: TypeAdapter[Record] = TypeAdapter(kind)

    def write(folder: Path) -> None:
        (folder / "record.json").write_bytes(adapter.dump_json(build(open_files(folder))))

    def read(folder: Path) -> tuple[CachedShelf, Record]:
        record = adapter.validate_json((folder / "record.json").read_bytes())
        return CachedShelf(open_files(folder)), record

    return open_cached(key, write, read)

"""Finished blocks of an evaluation, kept on the driver's disk until the whole of it is done."""

import io
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import xxhash

from ..files.cache import lock
from ..files.cache_folders import CacheError, cache_faults, cache_folder
from ..files.seals import SEALED, read_sealed, write_sealed
from .blocks import Scored
from .measures import BlockScores
from .relevance import Relevance

_LIFE_SECONDS = 30 * 86400


class Checkpoints:
    """Blocks are filed under the name of their pass over the gallery."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, name: str, block: slice) -> bool:
        """Whether the block is there, and undamaged."""
        return read_sealed(self._file(name, block)) is not None

    def save(self, name: str, block: slice, results: Sequence[Scored]) -> None:
        fields = zip(*((*scores, nearest) for scores, nearest in results), strict=True)
        np.savez(buffer := io.BytesIO(), *map(np.stack, fields))
        with cache_faults(self._folder.parent.parent):
            write_sealed(self._file(name, block), buffer.getvalue())

    def load(self, name: str, block: slice) -> list[Scored]:
        if (data := read_sealed(self._file(name, block))) is None:
            raise CacheError(
                f"The cache {self._folder.parent.parent} lost a part of this evaluation while it "
                "ran. Run it again: the other parts are kept."
            )
        with np.load(io.BytesIO(data)) as saved:
            results = zip(*saved.values(), strict=True)
        return [Scored(BlockScores(*scores), nearest) for *scores, nearest in results]

    def _file(self, name: str, block: slice) -> Path:
        return self._folder / f"{name}-{block.start}{SEALED}"


@contextmanager
def checkpoints(relevances: Sequence[Relevance], settings: object) -> Iterator[Checkpoints]:
    """Those of this very evaluation. They are deleted unless it is cut short."""
    key = xxhash.xxh3_128(repr(settings).encode())
    arrays = []
    for each in relevances:
        arrays += [each.queries, each.sets, each.own, each.gallery, each.gains, each.boxes]
        for groups in filter(None, (each.topics, each.members, each.junk)):
            arrays += [groups.offsets, groups.values]
    for values in arrays:
        key.update(b"" if values is None else xxhash.xxh3_128_digest(values.tobytes()))
    # Apart from the cache's entries, which a large view would evict.
    folder = cache_folder("evaluations") / key.hexdigest()
    for other in folder.parent.glob("[0-9a-f]" * 32):
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _LIFE_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    with lock(folder.name):
        yield Checkpoints(folder)
        shutil.rmtree(folder, ignore_errors=True)

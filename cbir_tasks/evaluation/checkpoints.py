"""Finished blocks of an evaluation, kept on the driver's disk until the whole of it is done."""

import io
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock

from ..files.cache import cache_folder
from ..files.storage import open_files
from ..kernels.arrays import Array
from .measures import BlockScores
from .relevance import Relevance

_LIFE_SECONDS = 30 * 86400


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._files = open_files(folder)

    def has(self, recipe: int, block: slice) -> bool:
        return self._files.size(f"{recipe}-{block.start}.npz") is not None

    def save(self, recipe: int, block: slice, scores: BlockScores, nearest: Array) -> None:
        np.savez(buffer := io.BytesIO(), *scores, nearest)
        self._files.write({f"{recipe}-{block.start}.npz": buffer.getvalue()})

    def load(self, recipe: int, block: slice) -> tuple[BlockScores, Array]:
        with np.load(io.BytesIO(self._files.read(f"{recipe}-{block.start}.npz"))) as saved:
            *scores, nearest = saved.values()
        return BlockScores(*scores), nearest


@contextmanager
def checkpoints(relevance: Relevance, settings: object) -> Iterator[Checkpoints]:
    """Those of this very evaluation. They are deleted unless it is cut short."""
    key = xxhash.xxh3_128(repr(settings).encode())
    arrays = [relevance.queries, relevance.sets, relevance.own, relevance.gallery, relevance.gains]
    for groups in (relevance.topics, relevance.members):
        arrays += [groups.offsets, groups.values]
    for values in arrays:
        key.update(b"" if values is None else xxhash.xxh3_128_digest(values.tobytes()))
    # Apart from the cache's entries, which a large view would evict.
    folder = cache_folder("evaluations") / key.hexdigest()
    for other in folder.parent.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _LIFE_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    with FileLock(cache_folder("locks") / folder.name):
        yield Checkpoints(folder)
        shutil.rmtree(folder, ignore_errors=True)

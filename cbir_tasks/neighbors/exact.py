"""Exact search: sweep the gallery past a block of queries, and keep the nearest."""

import mmap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from ..files.cache import open_cached
from ..kernels.arrays import Array, frozen
from ..kernels.panels import ROOTS
from ..kernels.simd import LANES
from ..runtime.threads import cores, threads
from .codes import Codes, scan, write_codes
from .distance import Distance
from .index import NeighborIndex, Neighbors, row_blocks
from .keys import empty_heaps, offer, read_keys

_BLOCK_VALUES = 2**21
_PARALLEL_VALUES = 2**23
_MOST_CODED_VALUES = 16384
_RESIDENT_BYTES = 512 * 1024**2
_FAR = np.float32(np.nan).view(np.int32) | 1  # Beyond every distance and every limit.


class ExactIndex(NeighborIndex):
    """Float32 rows in memory or in a mapped file.

    `ties` is each row's place among equally distant ones, and `by_tie` the inverse of that. Long
    searches scan 8-bit codes, which are kept in the cache if there is a `cache_key`.
    """

    def __init__(
        self,
        distance: Distance,
        values: Array | mmap.mmap,
        covered: Array,
        ties: Array,
        by_tie: Array,
        cache_key: str | None = None,
    ) -> None:
        self.distance, self._values, self._cache_key = distance, values, cache_key
        self.matrix = frozen(np.frombuffer(values, np.float32)).reshape(-1, distance.width)
        self.covered = frozen(covered, np.bool_)
        self.ties, self.by_tie = frozen(ties, np.int32), frozen(by_tie, np.int32)

    @cached_property
    def codes(self) -> Codes:
        def center() -> Array:
            return np.asarray(self.matrix[self.by_tie[:1024]].mean(axis=0))

        def write(folder: Path) -> None:
            blocks = row_blocks(np.arange(len(self.ties)), self.distance.width)
            write_codes(map(self.take, blocks), center(), folder)

        if self._cache_key is None:
            return Codes.of(self.matrix, center())
        return open_cached(f"codes-{self._cache_key}", write, Codes.open)

    def take(self, rows: Array) -> Array:
        """Blocks of a large file do not stay in this process's memory."""
        large = self.matrix.nbytes > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED")
        if large and isinstance(self._values, mmap.mmap) and len(rows) >= 64:
            self._values.madvise(mmap.MADV_DONTNEED)
        if len(rows) and (np.diff(rows) == 1).all():
            return self.matrix[rows[0] : rows[-1] + 1]
        return np.asarray(self.matrix[rows])

    def nearest(
        self,
        queries: Array,
        k: int,
        allowed: Array,
        own: Array,
        *,
        limit: float = np.inf,
        parallel: bool = False,
    ) -> Neighbors:
        count, width = int(np.count_nonzero(allowed)), self.distance.width
        k = min(k, max(count, 64))
        queries, allowed, own = frozen(queries), frozen(allowed, np.bool_), frozen(own, np.int64)
        codes = self.codes if self._codes_pay(len(queries), k, count) else None
        pieces = cores() if parallel and count * width * len(queries) > _PARALLEL_VALUES else 1

        def search(which: slice, piece: int, pieces: int) -> Array:
            """The heaps of some of the queries, from one of several pieces of the gallery."""
            heaps = empty_heaps(len(queries[which]), k, limit)
            if codes is not None:
                first, last = (len(codes.panels) * n // pieces for n in (piece, piece + 1))
                rows, asked = (self.matrix, self.ties, allowed), (queries[which], own[which])
                how = self.distance.norm == ROOTS, self.distance.blanks
                scan(codes, first, last, *rows, *asked, *how, heaps)
            else:
                gallery = np.array_split(np.flatnonzero(allowed), pieces)[piece]
                for lines, bits, ties in self.sweep(queries[which], gallery, own[which]):
                    offer(bits, ties, heaps[lines])
            return heaps

        if pieces == 1:
            heaps = search(slice(None), 0, 1)
        elif len(queries) >= 32 * pieces:
            step = min(1024, -(-len(queries) // pieces))
            shares = [slice(start, start + step) for start in range(0, len(queries), step)]
            heaps = np.vstack(list(threads().map(lambda share: search(share, 0, 1), shares)))
        else:
            heaps = np.hstack(
                list(threads().map(lambda n: search(slice(None), n, pieces), range(pieces)))
            )
        return read_keys(np.sort(heaps, axis=1)[:, :k], self.by_tie)

    def sweep(
        self, queries: Array, gallery: Array, own: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Tables of distances as int32 bits, each with its queries and its columns' ties.

        `gallery` is ascending rows. A query's `own` row, unless that is -1, is put out of reach.
        """
        distance = self.distance
        most = min(16384 // distance.tiles, _BLOCK_VALUES // distance.width)
        step = max(LANES, most // LANES * LANES)
        strip, places = max(5, 80 // distance.tiles), np.searchsorted(gallery, own)
        present = gallery[np.minimum(places, len(gallery) - 1)] == own if len(gallery) else own < -1
        for start in range(0, len(gallery), step):
            rows = gallery[start : start + step]
            block, ties = self.take(rows), self.ties[rows]
            inside = present & (places >= start) & (places < start + step)
            prepared = distance.prepare(block) if len(queries) > LANES else None
            for first in range(0, len(queries), strip if prepared is not None else LANES):
                if prepared is None:
                    which = slice(0, len(queries))
                    table = np.ascontiguousarray(distance.between(queries, block))
                else:
                    which = slice(first, min(first + strip, len(queries)))
                    table = distance.table(queries[which], prepared)
                bits, selves = table.view(np.int32), np.flatnonzero(inside[which])
                bits[selves, places[which][selves] - start] = _FAR
                yield which, bits, ties

    def _codes_pay(self, queries: int, k: int, allowed: int) -> bool:
        """They do when they rule out nearly all rows, and the scan is long enough to matter."""
        few_wanted = k * (100 if queries > 4 else 20) < allowed and 16 * allowed > len(self.ties)
        narrow = self.distance.width <= _MOST_CODED_VALUES
        return self.distance.norm is not None and few_wanted and narrow and allowed > 4096

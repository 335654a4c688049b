"""Exact search: sweep the gallery past a block of queries, and keep the nearest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ..files.columns import pick
from ..kernels.arrays import Array, frozen
from ..kernels.panels import ROOTS
from ..kernels.simd import LANES
from ..once import cached_property
from ..runtime.threads import cores, prefetch, threads
from .codes import MOST_CODED_VALUES, Gallery, scan
from .distance import Distance
from .index import NeighborIndex, Neighbors
from .keys import empty_heaps, offer, read_keys
from .parts import Part
from .weightings import Weightings

_BLOCK_VALUES = 2**21
_KEPT_VALUES = 2**23
"""An index up to this size keeps the blocks that it has prepared for a whole sweep."""
_CHUNK_VALUES = 2**17
_PARALLEL_VALUES = 2**23
_FAR = np.float32(np.nan).view(np.int32) | 1  # Beyond every distance and every limit.


def has_codes(distance: Distance) -> bool:
    """Whether 8-bit codes can bound this distance."""
    return distance.norm is not None and distance.width <= MOST_CODED_VALUES


class ExactIndex(NeighborIndex):
    """Numbered rows that lie in parts. A slot is a line of a part, counted through all parts.

    `slots` has each row's slot, or -1, and `center` is what the codes are offsets from. `ties` is
    each row's place among equally distant ones, and `by_tie` the inverse of that.
    """

    def __init__(
        self,
        distance: Distance,
        parts: Sequence[Part],
        center: Array,
        slots: Array,
        ties: Array,
        by_tie: Array,
    ) -> None:
        self.distance, self.parts, self.center, self.slots = distance, parts, frozen(center), slots
        self.ties, self.by_tie = frozen(ties, np.int32), frozen(by_tie, np.int32)
        self.firsts = np.cumsum([0, *(part.count for part in parts)])
        self.covered = frozen(slots >= 0, np.bool_)
        self.size = int(np.count_nonzero(self.covered))
        numbers = np.full(self.firsts[-1] + 1, -1, np.int32)
        numbers[slots] = np.arange(len(slots), dtype=np.int32)
        self.numbers = frozen(numbers[:-1], np.int32)
        """The row in each slot. It is -1 for an image that has since been changed or removed."""
        self._kept: tuple[Array, dict[int, Any]] = np.empty(0), {}

    @classmethod
    def of(cls, distance: Distance, matrix: Array) -> Self:
        """An index of rows in memory, with ties in their order."""
        numbers, center = np.arange(len(matrix)), matrix[:: len(matrix) // 1024 + 1].mean(axis=0)
        return cls(distance, [Part(matrix, center)], center, numbers, numbers, numbers)

    def recall_at(self, k: int) -> float:
        return 1.0

    def take(self, rows: Array) -> Array:
        return self._at(np.maximum(self.slots[rows], 0))

    def nearest(
        self,
        queries: Array,
        k: int,
        allowed: Array,
        own: Array,
        *,
        limit: float | Array = np.inf,
        parallel: bool = False,
    ) -> Neighbors:
        count = self.size if allowed is self.covered else int(np.count_nonzero(allowed))
        heaps = empty_heaps(len(queries), min(k, max(count, 64)), limit)
        if count and len(queries):
            asked = frozen(queries), frozen(allowed, np.bool_), frozen(own, np.int64)
            heaps = self._search(*asked, count, heaps, parallel)
        heaps.sort(axis=1)
        return read_keys(heaps[:, : min(k, max(count, 64))], self.by_tie)

    def sweep(
        self, queries: Array, gallery: Array, own: Array, weightings: Weightings | None = None
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Tables of distances as int32 bits, each with its queries and its columns' ties.

        The `gallery` rows come in no set order. A query's `own` row, unless that is -1, is put out
        of reach. With `weightings`, each table is given under each of them in turn.
        """
        distance, slots, own = (
            self.distance,
            np.sort(self.slots[gallery]),
            pick(self.slots, own, -1),
        )
        most = min(16384 // distance.tiles, _BLOCK_VALUES // distance.width)
        step, places = max(LANES, most // LANES * LANES), np.searchsorted(slots, own)
        present = slots[np.minimum(places, len(slots) - 1)] == own if len(slots) else own < -1
        for start in range(0, len(slots), step):
            ties = self.ties[self.numbers[slots[start : start + step]]]
            inside = present & (places >= start) & (places < start + step)
            for which, table in self._tables(
                queries, slots, slice(start, start + step), weightings
            ):
                bits, selves = table.view(np.int32), np.flatnonzero(inside[which])
                bits[selves, places[which][selves] - start] = _FAR
                yield which, bits, ties

    def _tables(
        self, queries: Array, slots: Array, block: slice, weightings: Weightings | None
    ) -> Iterator[tuple[slice, Array]]:
        distance = self.distance
        if 0 < len(queries) <= LANES and not weightings:
            table = distance.between(queries, self._at(slots[block]))
            yield slice(0, len(queries)), np.ascontiguousarray(table)
            return
        prepared, strip = self._prepared(slots, block), max(5, 80 // distance.tiles)
        for first in range(0, len(queries), strip):
            which = slice(first, min(first + strip, len(queries)))
            if weightings:
                yield from ((which, table) for table in weightings.tables(queries[which], prepared))
            else:
                yield which, distance.table(queries[which], prepared)

    def _prepared(self, slots: Array, block: slice) -> Any:
        """A block of these slots as columns. Blocks of queries ask for the same ones in turn."""
        swept, kept = self._kept
        if len(slots) * self.distance.width > _KEPT_VALUES:
            kept = {}
        elif not np.array_equal(swept, slots):
            self._kept = slots, (kept := {})
        if block.start not in kept:
            kept[block.start] = self.distance.prepare(self._at(slots[block]))
        return kept[block.start]

    def _search(
        self, queries: Array, allowed: Array, own: Array, count: int, heaps: Array, parallel: bool
    ) -> Array:
        """The heaps, filled. A query's keys may stand in several heaps side by side."""
        work = count * self.distance.width * len(queries)
        pieces = cores() if parallel and work > _PARALLEL_VALUES else 1
        coded = self._gallery if self._codes_pay(len(queries), heaps.shape[1], count) else None

        def search(which: slice, piece: int = 0, pieces: int = 1) -> Array:
            """The heaps of some of the queries, from one of several pieces of the gallery."""
            ours, asking = heaps[which].copy(), frozen(queries[which])
            if coded is not None:
                chunks = np.array_split(self._chunks, pieces)[piece]
                visits = np.hstack([chunks, np.full((len(chunks), 2), [0, len(ours)])])
                scan(coded, visits, np.arange(len(ours)), allowed, asking, own[which], ours)
            else:
                gallery = np.array_split(np.flatnonzero(allowed), pieces)[piece]
                for lines, bits, ties in self.sweep(asking, gallery, own[which]):
                    offer(bits, ties, ours[lines])
            return np.asarray(ours)

        if pieces > 1 and len(queries) < 32 * pieces:
            found = threads().map(lambda n: search(slice(None), n, pieces), range(pieces))
            return np.hstack(list(found))
        return by_shares(search, len(queries), pieces)

    def _at(self, slots: Array) -> Array:
        numbers = np.searchsorted(self.firsts, slots, "right") - 1
        if len(slots) and numbers.min() == numbers.max():
            number = int(numbers[0])
            return self.parts[number].take(slots - self.firsts[number])
        rows = np.empty((len(slots), self.distance.width), np.float32)
        for number in np.unique(numbers):
            ours = numbers == number
            rows[ours] = self.parts[number].take(slots[ours] - self.firsts[number])
        return rows

    @cached_property
    def _gallery(self) -> Gallery:
        def addresses(part: Part) -> tuple[int, int]:
            return part.codes.ctypes.data, part.matrix.ctypes.data

        found = list(prefetch(addresses, self.parts, 4, lambda part: 0))
        parts = frozen(np.column_stack([found, self.firsts[:-1]]), np.int64)
        root, blanks = self.distance.norm == ROOTS, self.distance.blanks
        return Gallery(parts, self.numbers, self.ties, self.center, root, blanks)

    @cached_property
    def _chunks(self) -> Array:
        """Stretches of parts whose codes stay in the processor's cache while queries pass."""
        step, chunks = max(1, _CHUNK_VALUES // self.distance.width // LANES) * LANES, []
        for number, part in enumerate(self.parts):
            starts = np.arange(0, part.count, step)
            stops = np.minimum(starts + step, part.count)
            chunks.append(np.column_stack([np.full(len(starts), number), starts, stops]))
        return np.concatenate(chunks)

    def _codes_pay(self, queries: int, k: int, allowed: int) -> bool:
        """They do when they rule out nearly all rows, and the scan is long enough to matter."""
        # The codes of all rows are scanned. Many queries repay gathering just the allowed ones.
        least = self.size * (3 / 4 if queries > 64 else 1 / 16)
        few_wanted = k * (100 if queries > 4 else 20) < allowed and allowed > least
        return has_codes(self.distance) and few_wanted and (allowed > 4096 or queries > 4096)


def by_shares(search: Callable[[slice], Array], queries: int, pieces: int) -> Array:
    """The heaps that `search` gives for shares of the queries, on threads if in several pieces."""
    step = min(1024, -(-queries // pieces))
    shares = [slice(start, start + step) for start in range(0, queries, step)]
    if len(shares) == 1:
        return search(shares[0])
    return np.vstack(list((threads().map if pieces > 1 else map)(search, shares)))

"""Approximate search: visit the inverted lists nearest to a query, as many as its recall needs.

Only which rows are looked at is approximate. Their distances and their order are exact.
"""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import xxhash

from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel
from ..runtime.threads import cores, prefetch
from .codes import scan
from .distance import Distance
from .exact import ExactIndex, by_shares, has_codes
from .keys import NOBODY, offer, push
from .lists import Lists
from .parts import Part


class ApproximateIndex(ExactIndex):
    """The lines of each of its parts are sorted into the lists."""

    recall = 1.0
    _last_filter: tuple[bytes, Array] | None = None

    def __init__(
        self, lists: Lists, distance: Distance, parts: Sequence[Part], *layout: Array
    ) -> None:
        super().__init__(distance, parts, *layout)
        self.lists, self._starts = (
            lists,
            frozen(np.array([part.starts for part in parts]), np.int64),
        )
        self._sizes = self._count(self.numbers >= 0)

    def at(self, recall: float) -> Self:
        """The same index, searching at this recall."""
        other = copy.copy(self)
        other.recall = recall
        return other

    def recall_at(self, k: int) -> float:
        return 1.0 if self._budget(k, self.size) is None else self.lists.budget(k, self.recall)[1]

    def _budget(self, k: int, allowed: int) -> int | None:
        """How many allowed rows to visit, or None if visiting all is about as quick.

        It counts allowed rows, so that a filter makes a search go farther and not find less.
        """
        rows = max(round(self.lists.budget(k, self.recall)[0] * self.size), k) + 1
        return rows if self.recall < 1 and 2 * rows < allowed else None

    def _search(
        self, queries: Array, allowed: Array, own: Array, count: int, heaps: Array, parallel: bool
    ) -> Array:
        if (budget := self._budget(heaps.shape[1], count)) is None:
            return super()._search(queries, allowed, own, count, heaps, parallel)
        sizes = self._sizes if count == self.size else self._filtered_sizes(allowed)
        coded = has_codes(self.distance) and all(part.at_hand for part in self.parts)
        gallery = self._gallery if coded else None

        def search(which: slice) -> Array:
            ours, asking, selves = heaps[which], frozen(queries[which]), own[which]
            closeness = np.ascontiguousarray(self.lists.closeness(asking))
            lists, members = _choose_lists(closeness, sizes, budget)
            if gallery is None:
                self._sweep_lists(lists, members, allowed, asking, selves, ours)
            else:
                scan(gallery, _visits(lists, self._starts), members, allowed, asking, selves, ours)
            return ours

        return by_shares(search, len(queries), cores() if parallel and len(queries) > 8 else 1)

    def _sweep_lists(
        self, lists: Array, members: Array, allowed: Array, queries: Array, own: Array, heaps: Array
    ) -> None:
        """Compare in full: for a distance that has no codes, and for parts that lie far away."""
        rows = {}
        for number in np.unique(lists).tolist():
            spans = self._starts[:, number : number + 2] + self.firsts[:-1, None]
            found = np.concatenate([self.numbers[start:stop] for start, stop in spans])
            rows[number] = found[(found >= 0) & allowed[found]]
        slots = np.sort(self.slots[np.concatenate(list(rows.values()))])
        shares = np.split(slots, np.searchsorted(slots, self.firsts[1:-1]))

        def expect(number: int) -> None:
            self.parts[number].expect(shares[number] - self.firsts[number])

        list(prefetch(expect, range(len(self.parts)), 4, lambda number: 0))
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(lists)) + 1), len(lists)]):
            ours = heaps[asking := members[start:stop]]
            for lines, bits, ties in self.sweep(queries[asking], rows[lists[start]], own[asking]):
                offer(bits, ties, ours[lines])
            heaps[asking] = ours

    def _filtered_sizes(self, allowed: Array) -> Array:
        """They are remembered, since one filter often serves many searches."""
        digest, last = xxhash.xxh3_128_digest(np.packbits(allowed).data), self._last_filter
        if last is None or last[0] != digest:
            last = digest, self._count(allowed[self.numbers] & (self.numbers >= 0))
            self._last_filter = last
        return last[1]

    def _count(self, chosen: Array) -> Array:
        """How many of these slots each list has."""
        if chosen.all():
            return np.asarray(np.diff(self._starts).sum(axis=0))
        before = np.concatenate([[0], np.cumsum(chosen, dtype=np.int32)])
        return np.asarray(np.diff(before[self._starts + self.firsts[:-1, None]]).sum(axis=0))


@kernel
def _choose_lists(closeness: Array, sizes: Array, budget: int) -> tuple[Array, Array]:
    """Pairs of a list and a query that visits it, in the order in which to make the visits.

    A query takes its nearest lists until they hold its budget of rows. Each query's very nearest
    comes first, so that its reach is short from then on. Otherwise a list's queries stand together.
    """
    count = closeness.shape[1]
    likely = min(count, 16 + 2 * budget * count // sizes.sum())
    pairs = [np.int64(0) for _ in range(0)]
    for q in range(len(closeness)):
        for most in (likely, count):
            nearest = np.full(most, np.int64(NOBODY) << 32 | NOBODY)
            for number in range(count):
                key = np.int64(closeness[q, number]) << 32 | number
                if key < nearest[0]:
                    push(nearest, int(key))
            nearest.sort()
            if sizes[nearest & NOBODY].sum() >= budget:
                break
        rows = 0
        for number in nearest & NOBODY:
            if rows < budget and sizes[number]:
                pairs.append(np.int64(rows > 0) << 62 | number << 31 | q)
                rows += sizes[number]
    keys = np.sort(np.array(pairs))
    return keys >> 31 & NOBODY, keys & NOBODY


@kernel
def _visits(lists: Array, starts: Array) -> Array:
    """What `scan` takes for the pairs of `_choose_lists`."""
    visits, count, start = np.empty((len(lists) * len(starts), 5), np.int64), 0, 0
    for stop in range(1, len(lists) + 1):
        if stop == len(lists) or lists[stop] != lists[start]:
            for part in range(len(starts)):
                first, last = starts[part, lists[start]], starts[part, lists[start] + 1]
                visits[count] = part, first, last, start, stop
                count += first < last
            start = stop
    return visits[:count]

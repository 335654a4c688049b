"""Approximate search: visit the inverted lists nearest to a query, as many as its recall needs.

Only which rows are looked at is approximate. Their distances and their order are exact.
"""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel
from ..runtime.threads import cores, prefetch
from .codes import scan
from .distance import Distance
from .exact import ExactIndex, by_shares, has_codes
from .keys import NOBODY, offer, push, read_keys
from .lists import Lists
from .parts import Part


class ApproximateIndex(ExactIndex):
    """Parts that are not sorted into the lists, as the newest are not, are visited whole."""

    recall = 1.0

    def __init__(
        self, lists: Lists, distance: Distance, parts: Sequence[Part], *layout: Array
    ) -> None:
        super().__init__(distance, parts, *layout)
        count = len(lists.centers)
        # The lines of an unsorted part count as one further list, which every query visits.
        starts = [
            np.append(part.starts if len(part.starts) else np.zeros(count + 1), part.count)
            for part in parts
        ]
        self.lists, self._starts = lists, frozen(np.array(starts), np.int64)
        self._sizes = np.diff(self._starts).sum(axis=0)
        if self.size < self.firsts[-1]:
            dead = np.flatnonzero(self.numbers < 0)
            ends = (self._starts[:, 1:] + self.firsts[:-1, None]).ravel()
            homes = np.searchsorted(ends, dead, "right") % (count + 1)
            self._sizes -= np.bincount(homes, minlength=count + 1)

    def at(self, recall: float) -> Self:
        """The same index, searching at this recall."""
        other = copy.copy(self)
        other.recall = recall
        return other

    def recall_at(self, k: int) -> float:
        return 1.0 if self._budget(k, self.size) is None else self.lists.budget(k, self.recall)[1]

    def _budget(self, k: int, allowed: int) -> int | None:
        """How many rows to visit, or None if visiting all that are allowed is about as quick."""
        rows = max(round(self.lists.budget(k, self.recall)[0] * self.size), k) + 1
        return rows if 2 * (rows + self._sizes[-1]) < allowed else None

    def _search(
        self, queries: Array, allowed: Array, own: Array, count: int, heaps: Array, parallel: bool
    ) -> Array:
        left, k = np.arange(len(queries)), heaps.shape[1]
        if count == self.size and (budget := self._budget(k, count)):
            return self._visit(queries, own, heaps, budget, parallel)
        # The recall was measured without a filter, which may leave a query only far rows, and those
        # are harder to find. So a deeper search serves if its nearer half has enough that pass.
        likely, deepest = (3 * k + 6) * self.size // count, self.lists.costs[-1].shape[1]
        for depth in sorted({likely, deepest}) if count < self.size and likely <= deepest else ():
            if len(left) and (budget := self._budget(depth, count)):
                wide = np.repeat(heaps[left, :1], depth, axis=1)
                wide = np.sort(
                    self._visit(queries[left], own[left], wide, budget, parallel), axis=1
                )
                rows = read_keys(wide, self.by_tie).rows
                # Empty places show that the limit was reached.
                passing = (rows < 0) | allowed[rows]
                served = passing[:, : depth // 2].sum(axis=1) >= k
                chosen = passing & (passing.cumsum(axis=1) <= k) & served[:, None]
                heaps[left[served]], left = wide[chosen].reshape(-1, k), left[~served]
        if len(left):
            asked = frozen(queries[left]), allowed, frozen(own[left], np.int64)
            found = super()._search(*asked, count, heaps[left], parallel)
            heaps[left] = np.sort(found, axis=1)[:, :k]
        return heaps

    def _visit(
        self, queries: Array, own: Array, heaps: Array, budget: int, parallel: bool
    ) -> Array:
        coded = has_codes(self.distance) and all(part.at_hand for part in self.parts)
        gallery, own = self._gallery if coded else None, frozen(own, np.int64)

        def search(which: slice) -> Array:
            ours, asking, selves = heaps[which], frozen(queries[which]), own[which]
            closeness = np.ascontiguousarray(self.lists.closeness(asking))
            lists, members = _choose_lists(closeness, self._sizes, budget)
            if gallery is None:
                self._sweep_lists(lists, members, asking, selves, ours)
            else:
                visits = _visits(lists, self._starts)
                scan(gallery, visits, members, self.covered, asking, selves, ours)
            return ours

        return by_shares(search, len(queries), cores() if parallel and len(queries) > 8 else 1)

    def _sweep_lists(
        self, lists: Array, members: Array, queries: Array, own: Array, heaps: Array
    ) -> None:
        """Compare in full: for a distance that has no codes, and for parts that lie far away."""
        rows = {}
        for number in np.unique(lists).tolist():
            spans = self._starts[:, number : number + 2] + self.firsts[:-1, None]
            found = np.concatenate([self.numbers[start:stop] for start, stop in spans])
            rows[number] = found[found >= 0]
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


@kernel
def _choose_lists(closeness: Array, sizes: Array, budget: int) -> tuple[Array, Array]:
    """Pairs of a list and a query that visits it, in the order in which to make the visits.

    A query takes its nearest lists until they hold its budget of rows, and the unsorted rows. Its
    very nearest comes first, so that its reach is short from then on. Otherwise a list's queries
    stand together.
    """
    count = closeness.shape[1]
    likely = 4 + int(1.2 * budget * count / sizes.sum())
    pairs = [np.int64(0) for _ in range(0)]
    for q in range(len(closeness)):
        for most in (min(likely, count), min(3 * likely, count), count):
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
        if sizes[count]:
            pairs.append(np.int64(1) << 62 | count << 31 | q)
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

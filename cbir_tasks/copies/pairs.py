"""Pairs of images by their row numbers, and the clumps that they make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array
from .clumps import join_all, roots


class Pairs(NamedTuple):
    lefts: Array
    rights: Array
    gaps: Array
    """How far apart the two are."""

    @staticmethod
    def joined(parts: Sequence[Pairs], *, once: bool = True) -> Pairs:
        """All the pairs. With `once`, nearest first and without repeats in either direction."""
        empty = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        lefts, rights, gaps = map(np.concatenate, zip(empty, *parts, strict=True))
        if not once:
            return Pairs(lefts, rights, gaps)
        codes = np.minimum(lefts, rights) << 32 | np.maximum(lefts, rights)
        order = np.lexsort((codes, gaps))
        order = order[lefts[order] != rights[order]]
        kept = order[np.sort(np.unique(codes[order], return_index=True)[1])]
        return Pairs(codes[kept] >> 32, codes[kept] & 0xFFFFFFFF, gaps[kept])

    def only(self, which: Array) -> Pairs:
        return Pairs(self.lefts[which], self.rights[which], self.gaps[which])

    def components(self, count: int) -> Array:
        """For each of `count` rows, the first that a chain of pairs reaches."""
        parents = np.arange(count)
        join_all(parents, self.lefts, self.rights)
        return roots(parents)

    def nearest(self, count: int) -> Array:
        """Each row's least gap, or infinity."""
        least = np.full(count, np.inf)
        np.minimum.at(least, np.r_[self.lefts, self.rights], np.r_[self.gaps, self.gaps])
        return least

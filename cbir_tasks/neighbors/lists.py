"""Inverted lists: each row belongs to the list of the nearest of some cluster centers.

A search that visits only the lists nearest to its query misses the neighbors in the others. How
many, is measured on rows of the collection itself.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..kernels.arrays import Array
from ..kernels.panels import SQUARES, pack, pair_table
from ..once import cached_property
from .exact import ExactIndex
from .tilewise import Euclidean

TESTS = (1000, 100), (200, 1000)
"""How many queries are tried, to what depth. Deep searches cost more, and vary less."""
_ROWS_PER_CENTER, _MOST_SAMPLED_VALUES = 48, 2**27
_ROUND_SHARES = 1 / 3, 1 / 3, 2 / 3, 1, 1, 1
"""The first rounds of k-means move the centers far, for which some of the sample will do."""


def sample_size(rows: int, width: int) -> int:
    """How many rows to find the centers from."""
    return min(rows, _ROWS_PER_CENTER * _list_count(rows), max(_MOST_SAMPLED_VALUES // width, 64))


def find_centers(sample: Array, rows: int) -> Array:
    """Lloyd's k-means on a sample, in random order, of so many rows."""
    from scipy.sparse import csr_array

    centers = sample[-min(_list_count(rows), len(sample) // 16) :].copy()
    for share in _ROUND_SHARES:
        some = sample[: max(int(share * len(sample)), 16 * len(centers))]
        lists = assign(centers, some, parallel=True)
        sizes, ones = np.bincount(lists, minlength=len(centers)), np.ones(len(lists), np.float32)
        sums = csr_array((ones, (lists, np.arange(len(lists)))), (len(centers), len(lists))) @ some
        centers[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return np.asarray(centers[sizes > 0])


def assign(centers: Array, rows: Array, parallel: bool = False) -> Array:
    """The list of each row."""
    index = ExactIndex.of(Euclidean([(1, centers.shape[1])], [1]), centers)
    found = index.nearest(rows, 1, index.covered, np.full(len(rows), -1), parallel=parallel)
    return found.rows[:, 0]


def _list_count(rows: int) -> int:
    return int(2 * np.sqrt(rows))


@dataclass(frozen=True, eq=False)
class Lists:
    centers: Array
    costs: Sequence[Array] = ()
    """For each test's queries and their true nearest, the share of all rows in nearer lists."""
    _budgets: dict[tuple[int, float], tuple[float, float]] = field(default_factory=dict)

    def cost_of(self, queries: Array, homes: Array, sizes: Array) -> Array:
        """`homes` has the lists of each query's true nearest, and `sizes` the rows of each list."""
        order = np.argsort(self.closeness(queries), axis=1, kind="stable")
        before = np.empty(order.shape, np.float32)
        np.put_along_axis(before, order, (sizes[order].cumsum(1) - sizes[order]) / sizes.sum(), 1)
        return np.take_along_axis(before, homes, 1)

    def closeness(self, queries: Array) -> Array:
        """`queries x lists`: squared distances as int32 bits, which order as they do."""
        table = pair_table(queries, self._packed, np.array([0, self.centers.shape[1]]), SQUARES)
        return table.view(np.int32)[:, : len(self.centers)]

    def budget(self, k: int, recall: float) -> tuple[float, float]:
        """The share of the rows to visit for this recall of the k nearest, and the recall measured.

        The measured mean exceeds what is asked by two standard errors, so other queries get it too.
        Beyond the depth that was measured, all rows are visited.
        """
        if k > self.costs[-1].shape[1]:
            return 1.0, 1.0
        if (k, recall) not in self._budgets:
            costs = next(each for each in self.costs if k <= each.shape[1])[:, :k]

            def assured(share: float) -> float:
                found = (costs <= share).mean(axis=1)
                return float(found.mean() - 2 * found.std() / np.sqrt(len(found)))

            shares = np.unique(costs)
            share = shares[bisect_left(shares, recall, hi=len(shares) - 1, key=assured)]
            self._budgets[k, recall] = float(share), float((costs <= share).mean())
        return self._budgets[k, recall]

    @cached_property
    def _packed(self) -> Array:
        return pack(self.centers)

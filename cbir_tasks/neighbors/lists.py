"""Inverted lists: each row belongs to the list of the nearest of some cluster centers.

A search that visits only the lists nearest to its query misses the neighbors in the others. How
many, is measured on rows of the collection itself.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.arrays import Array
from ..kernels.panels import SQUARES, pack, pair_table
from .exact import ExactIndex
from .tilewise import Euclidean

TEST_QUERIES, TEST_DEPTH = 1000, 100
_ROWS_PER_CENTER, _MOST_SAMPLED_VALUES, _ROUNDS = 48, 2**27, 8


def sample_size(rows: int, width: int) -> int:
    """How many rows to find the centers from."""
    return min(rows, _ROWS_PER_CENTER * _list_count(rows), max(_MOST_SAMPLED_VALUES // width, 64))


def find_centers(sample: Array, rows: int) -> Array:
    """Lloyd's k-means on a sample, in random order, of so many rows."""
    from scipy.sparse import csr_array

    centers = sample[-min(_list_count(rows), len(sample) // 16) :].copy()
    for _ in range(_ROUNDS):
        lists = assign(centers, sample, parallel=True)
        sizes, ones = np.bincount(lists, minlength=len(centers)), np.ones(len(lists), np.float32)
        sums = (
            csr_array((ones, (lists, np.arange(len(lists)))), (len(centers), len(lists))) @ sample
        )
        centers[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return np.asarray(centers[sizes > 0])


def assign(centers: Array, rows: Array, parallel: bool = False) -> Array:
    """The list of each row."""
    index = ExactIndex.of(Euclidean([(1, centers.shape[1])], [1]), centers)
    return index.nearest(rows, 1, index.covered, np.full(len(rows), -1), parallel=parallel).rows[
        :, 0
    ]


def _list_count(rows: int) -> int:
    return int(2 * np.sqrt(rows))


@dataclass(frozen=True, eq=False)
class Lists:
    centers: Array
    costs: Array
    """For test queries and their true nearest, the share of all rows that lie in nearer lists."""
    _budgets: dict[tuple[int, float], tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def measured(cls, centers: Array, sizes: Array, queries: Array, homes: Array) -> "Lists":
        """`homes` has the lists of each query's true nearest, and `sizes` the rows of each list."""
        order = np.argsort(cls(centers, np.empty(0)).closeness(queries), axis=1, kind="stable")
        before = np.empty(order.shape, np.float32)
        np.put_along_axis(before, order, (sizes[order].cumsum(1) - sizes[order]) / sizes.sum(), 1)
        return cls(centers, np.take_along_axis(before, homes, 1))

    def closeness(self, queries: Array) -> Array:
        """`queries x lists`: squared distances as int32 bits, which order as they do."""
        table = pair_table(queries, self._packed, np.array([0, self.centers.shape[1]]), SQUARES)
        return table.view(np.int32)[:, : len(self.centers)]

    def budget(self, k: int, recall: float) -> tuple[float, float]:
        """The share of the rows to visit for this recall of the k nearest, and the recall measured.

        The measured mean exceeds what is asked by two standard errors, so other queries get it too.
        """
        if (k, recall) not in self._budgets:
            costs = self.costs[:, :k]

            def assured(share: float) -> float:
                found = (costs <= share).mean(axis=1)
                return float(found.mean() - 2 * found.std() / np.sqrt(len(found)))

            shares = np.unique(costs)
            share = shares[bisect_left(shares, recall, hi=len(shares) - 1, key=assured)]
            # Beyond the measured depth, visiting more in proportion is on the safe side.
            deeper = max(share, 1 / len(self.centers)) * k / costs.shape[1]
            visited = deeper if k > costs.shape[1] else share
            self._budgets[k, recall] = float(visited), float((costs <= share).mean())
        return self._budgets[k, recall]

    @cached_property
    def _packed(self) -> Array:
        return pack(self.centers)

"""What every way of finding neighbors does, for query, evaluation, re-ranking, copies and fits."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..kernels.arrays import Array
from .distance import Distance

_BLOCK_VALUES = 2**22


class Neighbors(NamedTuple):
    """Arrays of `queries x depth`, best first."""

    rows: Array
    """With -1 in the places that no row fills."""
    distances: Array
    scores: Array | None = None
    """Set by re-ranking. Higher is better."""


class NeighborIndex(Protocol):
    """Numbered rows under a distance."""

    distance: Distance
    covered: Array
    """Which rows have values. The others mean nothing."""

    def recall_at(self, k: int) -> float:
        """The share of a query's k nearest that it was measured to find."""

    def take(self, rows: Array) -> Array:
        """These rows, in the form in which they serve as queries."""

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
        """Each query's k nearest rows within `limit`, of those that the mask `allowed` admits.

        A limit may be float32 with one for each query. A query's `own` row, unless that is -1,
        is left out. Beyond 64, there are no more places than allowed rows. With
        `parallel` the search uses all cores.
        """


def row_blocks(rows: Array, width: int) -> Iterator[Array]:
    """The row numbers in blocks whose values take a bounded amount of memory."""
    step = max(64, _BLOCK_VALUES // width // 64 * 64)
    return (rows[start : start + step] for start in range(0, len(rows), step))

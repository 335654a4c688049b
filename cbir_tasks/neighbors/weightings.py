"""Distances under many weightings of a recipe's groups, from one comparison of each group."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel
from ..kernels.panels import ROOTS, SQUARES, pair_table
from .blanks import correct_table, find_blanks
from .distance import Distance
from .tilewise import Cosine, Euclidean

REWEIGHED_DISTANCES = ("euclidean", "cosine")
"""Those that are a weighted sum over the groups."""


class Weightings:
    """`plain` is the distance with a weight of 1 for every group, and rows are its rows."""

    def __init__(self, plain: Distance, weights: Sequence[Sequence[float]]) -> None:
        assert isinstance(plain, Euclidean | Cosine)
        self._plain, self._weights = plain, frozen(np.array(weights))
        self._tiles = [tiles for tiles, _ in plain.shapes]
        spans = pairwise(accumulate(self._tiles, initial=0))
        self._bounds = [plain.bounds[first : last + 1] for first, last in spans]

    def __len__(self) -> int:
        return len(self._weights)

    def tables(self, rows: Array, prepared: Any) -> Iterator[Array]:
        """What `table` gives under each weighting, up to rounding. Each overwrites the last."""
        plain = self._plain
        if isinstance(plain, Cosine):
            packed, theirs = prepared
            ours = find_blanks(frozen(rows), plain.blanks.bounds)
            groups = [pair_table(rows, packed, ends[[0, -1]], SQUARES) for ends in self._bounds]
            has_blanks = ours.any() or theirs.any()
        else:
            groups = [pair_table(rows, prepared, bounds, ROOTS) for bounds in self._bounds]
            has_blanks = False
        stacked, table = np.stack(groups), np.empty_like(groups[0])
        for weights in self._weights:
            _weigh(stacked, weights, table)
            if has_blanks:  # A group without weight is all zeros in that weighting's own rows.
                unused = np.repeat(weights == 0, self._tiles)
                blanks = Cosine(plain.shapes, weights.tolist(), plain.centered).blanks
                correct_table(table, ours | unused, theirs | unused, blanks)
            yield table


@kernel
def _weigh(groups: Array, weights: Array, table: Array) -> None:
    for line in range(len(table)):
        sums = table[line]
        sums[:] = 0
        for group, weight in enumerate(weights):
            distances = groups[group, line]
            for column in range(len(sums)):
                sums[column] += weight * distances[column]

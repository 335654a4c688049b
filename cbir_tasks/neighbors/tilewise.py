"""Distances that compare each tile with the tile in the same place."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import Array
from ..kernels.panels import ROOTS, SQUARES, pack, pair_table
from .distance import Distance, Shapes, share_lengths, side_by_side, weighed_by_tile


class _Tilewise(Distance):
    keeps_places = True

    def __init__(self, shapes: Shapes, weights: Sequence[float]) -> None:
        super().__init__(shapes, weights)
        self.bounds = np.cumsum([0, *(values for tiles, values in shapes for _ in range(tiles))])
        """Where each tile of each group starts in a row."""

    def arrange(self, groups: Sequence[Array]) -> Array:
        return self.settle(weighed_by_tile(groups, self.weights))

    def prepare(self, columns: Array) -> Array:
        return pack(columns)

    def _difference(self, groups: Sequence[Array]) -> Array:
        ours, theirs = self.arrange(groups).astype(np.float64)
        return np.asarray(ours - theirs)


class Euclidean(_Tilewise):
    """The weighted sum over groups of the mean Euclidean distance between corresponding tiles."""

    def __init__(self, shapes: Shapes, weights: Sequence[float]) -> None:
        super().__init__(shapes, weights)
        self.norm = ROOTS if len(self.bounds) == 2 else None

    def table(self, rows: Array, prepared: Array) -> Array:
        return pair_table(rows, prepared, self.bounds, ROOTS)

    def explain(self, groups: Sequence[Array]) -> Array:
        return share_lengths(self._difference(groups), self.bounds)


class Cosine(_Tilewise):
    """The weighted sum over groups of the mean of 1 - cosine between corresponding tiles.

    That is half the squared distance between unit vectors. A zero vector stays zero.
    """

    norm = SQUARES

    def __init__(self, shapes: Shapes, weights: Sequence[float]) -> None:
        super().__init__(shapes, weights)
        shares = [weight / tiles for (tiles, _), weight in zip(shapes, weights, strict=True)]
        self.lengths = np.sqrt(np.repeat(shares, [tiles for tiles, _ in shapes]) / 2)

    def settle(self, rows: Array) -> Array:
        parts = zip(np.split(rows, self.bounds[1:-1], axis=1), self.lengths, strict=True)
        return side_by_side([unit(part, length) for part, length in parts])

    def table(self, rows: Array, prepared: Array) -> Array:
        return pair_table(rows, prepared, np.array([0, self.width]), SQUARES)

    def explain(self, groups: Sequence[Array]) -> Array:
        return self._difference(groups) ** 2


def unit(vectors: Array, length: float = 1.0) -> Array:
    """Vectors along the last axis, scaled to this length unless they are zero."""
    lengths = np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=-1, keepdims=True))
    scaled: Array = vectors * (length / np.where(lengths > 0, lengths, 1))
    return scaled.astype(np.float32)

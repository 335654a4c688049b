"""Distances that compare each tile with the tile in the same place."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import Array, frozen
from ..kernels.panels import ROOTS, SQUARES, pack, pair_table
from .blanks import Blanks, correct_table, find_blanks
from .distance import Distance, Shapes, share_lengths, side_by_side, weighed_by_tile

# Rounding can put opposite vectors a little beyond 2, and a zero vector must rank after them too.
_MARGIN = 1e-5


class _Tilewise(Distance):
    keeps_places = True

    def __init__(self, shapes: Shapes, weights: Sequence[float], centered: bool = False) -> None:
        super().__init__(shapes, weights, centered)
        self.bounds = np.cumsum([0, *(values for tiles, values in shapes for _ in range(tiles))])
        """Where each tile of each group starts in a row."""


class Euclidean(_Tilewise):
    """The weighted sum over groups of the mean Euclidean distance between corresponding tiles."""

    def __init__(self, shapes: Shapes, weights: Sequence[float], centered: bool = False) -> None:
        super().__init__(shapes, weights, centered)
        self.norm = ROOTS if len(self.bounds) == 2 else None

    def arrange(self, groups: Sequence[Array]) -> Array:
        return weighed_by_tile(groups, self.weights)

    def prepare(self, columns: Array) -> Array:
        return pack(columns)

    def table(self, rows: Array, prepared: Array) -> Array:
        return pair_table(rows, prepared, self.bounds, ROOTS)

    def explain(self, groups: Sequence[Array]) -> Array:
        ours, theirs = self.arrange(groups).astype(np.float64)
        return share_lengths(ours - theirs, self.bounds)


class Cosine(_Tilewise):
    """The weighted sum over groups of the mean of 1 - cosine between corresponding tiles.

    That is half the squared distance between unit vectors. A zero vector stays zero, and counts as
    opposite to any other. A row of nothing but zeros lies just beyond all rows, and beyond its like
    too, unless values are centered.
    """

    norm = SQUARES

    def __init__(self, shapes: Shapes, weights: Sequence[float], centered: bool = False) -> None:
        super().__init__(shapes, weights, centered)
        shares = [weight / tiles for (tiles, _), weight in zip(shapes, weights, strict=True)]
        self.lengths = np.sqrt(np.repeat(shares, [tiles for tiles, _ in shapes]) / 2)
        farthest = 2.0 * sum(weights)
        self.horizon, beyond = farthest * (1 + _MARGIN / 2), farthest * (1 + _MARGIN)
        # A vector's squared distance is length**2 from zero, and 4 times that from its opposite.
        bounds, penalties = frozen(self.bounds, np.int64), frozen(3 * self.lengths**2, np.float64)
        self.blanks = Blanks(bounds, penalties, beyond, 0.0 if centered else beyond)

    def arrange(self, groups: Sequence[Array]) -> Array:
        return self.settle(side_by_side(groups))

    def settle(self, rows: Array) -> Array:
        parts = zip(np.split(rows, self.bounds[1:-1], axis=1), self.lengths, strict=True)
        return side_by_side([unit(part, length) for part, length in parts])

    def prepare(self, columns: Array) -> tuple[Array, Array]:
        return pack(columns), self._marks(columns)

    def table(self, rows: Array, prepared: tuple[Array, Array]) -> Array:
        packed, their_marks = prepared
        table = pair_table(rows, packed, np.array([0, self.width]), SQUARES)
        if (our_marks := self._marks(rows)).any() or their_marks.any():
            correct_table(table, our_marks, their_marks, self.blanks)
        return table

    def explain(self, groups: Sequence[Array]) -> Array:
        rows, sizes = self.arrange(groups), np.diff(self.bounds)
        ours, theirs = self._marks(rows)
        shares = (rows[0].astype(np.float64) - rows[1]) ** 2
        shares *= np.repeat(np.where(ours != theirs, 4, 1), sizes)
        if ours.all() or theirs.all():
            shares += np.repeat((ours & theirs) * 4 * self.lengths**2 / sizes, sizes)
            shares *= self.between(rows[:1], rows[1:])[0, 0] / shares.sum()
        return np.asarray(shares)

    def _marks(self, rows: Array) -> Array:
        return find_blanks(frozen(rows), self.blanks.bounds)


def unit(vectors: Array, length: float = 1.0) -> Array:
    """Vectors along the last axis, scaled to this length unless they are zero."""
    lengths = np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=-1, keepdims=True))
    scaled: Array = vectors * (length / np.where(lengths > 0, lengths, 1))
    return scaled.astype(np.float32)

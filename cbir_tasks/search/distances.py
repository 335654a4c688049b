"""The one interface to distances, for query, evaluation, duplicates and re-ranking.

A distance lays scaled groups out as one float32 row for each image, with the weights folded in,
and compares rows by direct differences. Identical rows therefore tie exactly.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from . import matching
from .panels import ROOTS, SQUARES, frozen, pack, pair_table

Shapes = Sequence[tuple[int, int]]


class Euclidean:
    """The weighted sum over groups of the mean Euclidean distance between corresponding tiles."""

    mode = ROOTS
    tiles = 1
    """How many tiles of an image meet each tile of another."""

    def __init__(self, shapes: Shapes, weights: Sequence[float]) -> None:
        self.shapes, self.weights = shapes, weights
        self.bounds = np.cumsum([0, *(values for tiles, values in shapes for _ in range(tiles))])
        self.width = int(self.bounds[-1])

    @property
    def is_norm(self) -> bool:
        """Whether it orders rows as the plain Euclidean distance between them does."""
        return len(self.bounds) == 2

    def arrange(self, groups: Sequence[Array]) -> Array:
        """Rows from each group's `images x tiles x values`."""
        pairs = zip(groups, self.weights, strict=True)
        return self.settle(_side_by_side([g * np.float32(w / g.shape[1]) for g, w in pairs]))

    def settle(self, rows: Array) -> Array:
        """Give a mixture of rows the form that rows have."""
        return rows

    def prepare(self, columns: Array) -> Any:
        """A block of rows in the form that `table` takes for its columns."""
        return pack(columns), len(columns)

    def table(self, rows: Array, prepared: Any) -> Array:
        """Float32 distances, a line for each row. Columns may be padded on the right."""
        return pair_table(rows, prepared[0], self.bounds, self.mode)

    def between(self, rows: Array, columns: Array) -> Array:
        """The same for blocks that are compared once."""
        if len(rows) < len(columns):
            return self.between(columns, rows).T
        return self.table(rows, self.prepare(columns))[:, : len(columns)]


class Cosine(Euclidean):
    """The weighted sum over groups of the mean of 1 - cosine between corresponding tiles.

    That is half the squared distance between unit vectors. A zero vector stays zero.
    """

    mode = SQUARES

    def __init__(self, shapes: Shapes, weights: Sequence[float]) -> None:
        super().__init__(shapes, weights)
        self.parts, self.bounds = self.bounds, np.array([0, self.width])
        shares = [weight / tiles for (tiles, _), weight in zip(shapes, weights, strict=True)]
        self.lengths = np.sqrt(np.repeat(shares, [tiles for tiles, _ in shapes]) / 2)

    def settle(self, rows: Array) -> Array:
        parts = np.split(rows, self.parts[1:-1], axis=1)
        return _side_by_side(
            [unit(p, length) for p, length in zip(parts, self.lengths, strict=True)]
        )


class TileSets(Euclidean):
    """A distance between two images' sets of tiles, whatever their places."""

    def __init__(
        self, match: Callable[..., Array], shapes: Shapes, weights: Sequence[float]
    ) -> None:
        super().__init__(shapes, weights)
        self.match, self.tiles = match, shapes[0][0]
        self.bounds = np.cumsum([0, *(values for _, values in shapes)])

    @property
    def is_norm(self) -> bool:
        return False

    def arrange(self, groups: Sequence[Array]) -> Array:
        weighted = [group * np.float32(w) for group, w in zip(groups, self.weights, strict=True)]
        return _side_by_side([np.concatenate(weighted, axis=2)])

    def prepare(self, columns: Array) -> Any:
        by_tile = columns.reshape(len(columns), self.tiles, -1).transpose(1, 0, 2)
        return pack(by_tile.reshape(-1, by_tile.shape[2])), len(columns)

    def table(self, rows: Array, prepared: Any) -> Array:
        ground = super().table(rows.reshape(len(rows) * self.tiles, -1), prepared)
        return self.match(ground, self.tiles, prepared[1])


class ValueSets(Euclidean):
    """The Hausdorff distance between two images' values, taken as points on a line."""

    @property
    def is_norm(self) -> bool:
        return False

    def settle(self, rows: Array) -> Array:
        return np.sort(rows, axis=1)

    def prepare(self, columns: Array) -> Any:
        return frozen(columns), np.argsort(-np.diff(columns, axis=1), axis=1)

    def table(self, rows: Array, prepared: Any) -> Array:
        return matching.hausdorff_on_a_line(*self.prepare(rows), *prepared)


Distance = Euclidean
DISTANCES: dict[str, Callable[[Shapes, Sequence[float]], Distance]] = {
    "euclidean": Euclidean,
    "cosine": Cosine,
    "hausdorff": partial(TileSets, matching.hausdorff),
    "hausdorff-values": ValueSets,
    "assignment": partial(TileSets, matching.assignment),
}


def unit(vectors: Array, length: float = 1.0) -> Array:
    """Vectors along the last axis, scaled to this length unless they are zero."""
    lengths = np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=-1, keepdims=True))
    scaled: Array = vectors * (length / np.where(lengths > 0, lengths, 1))
    return scaled.astype(np.float32)


def _side_by_side(blocks: Sequence[Array]) -> Array:
    return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)

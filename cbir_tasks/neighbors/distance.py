"""What every distance does, for query, evaluation, duplicates and re-ranking."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels.arrays import Array
from .blanks import NO_BLANKS

Shapes = Sequence[tuple[int, int]]
"""The tiles and values of each group of a recipe."""
_FEW_ROWS = 64
"""Fewer do not repay preparing many columns."""


class Distance(ABC):
    """It lays scaled groups out as one float32 row for each image, with the weights folded in, and
    compares rows by direct differences. Identical rows therefore tie exactly."""

    norm: int | None = None
    """ROOTS if it is the plain Euclidean distance between rows, and SQUARES if it is the square."""
    blanks = NO_BLANKS
    """How that is corrected where a vector is all zeros."""
    horizon = np.inf
    """Only a row that has nothing to be compared by lies farther than this."""
    tiles = 1
    """How many tiles of an image meet each tile of another."""
    keeps_places = False
    """Whether each value of a row stands where its raw value does."""

    def __init__(self, shapes: Shapes, weights: Sequence[float], centered: bool = False) -> None:
        """If values are `centered`, zero stands for the collection's mean, and not for nothing."""
        self.shapes, self.weights, self.centered = shapes, weights, centered
        self.width = sum(tiles * values for tiles, values in shapes)

    @abstractmethod
    def arrange(self, groups: Sequence[Array]) -> Array:
        """Rows from each group's `images x tiles x values`."""

    def settle(self, rows: Array) -> Array:
        """Give a mixture of rows the form that rows have."""
        return rows

    @abstractmethod
    def prepare(self, columns: Array) -> Any:
        """A block of rows in the form that `table` takes for its columns."""

    @abstractmethod
    def table(self, rows: Array, prepared: Any) -> Array:
        """Float32 distances, a line for each row. Columns may be padded on the right."""

    @abstractmethod
    def explain(self, groups: Sequence[Array]) -> Array:
        """Each value's share in the distance between the two images of these groups.

        The shares stand as the first image's values do, group after group, and add up to the
        distance.
        """

    def between(self, rows: Array, columns: Array) -> Array:
        """The table for two blocks that are compared only once."""
        if len(rows) < min(len(columns), _FEW_ROWS):
            return self.between(columns, rows).T
        return self.table(rows, self.prepare(columns))[:, : len(columns)]


def side_by_side(blocks: Sequence[Array]) -> Array:
    """A row for each image, of all its values in these blocks."""
    return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)


def weighed_by_tile(groups: Sequence[Array], weights: Sequence[float]) -> Array:
    """Rows in which each group's weight is divided among its tiles."""
    pairs = zip(groups, weights, strict=True)
    return side_by_side([group * np.float32(weight / group.shape[1]) for group, weight in pairs])


def share_lengths(differences: Array, bounds: Array) -> Array:
    """The Euclidean length of each part of the last axis, shared out by squared difference."""
    lengths = np.sqrt(np.add.reduceat(differences**2, bounds[:-1], axis=-1))
    divisors = np.repeat(np.where(lengths > 0, lengths, 1), np.diff(bounds), axis=-1)
    return np.asarray(differences**2 / divisors)

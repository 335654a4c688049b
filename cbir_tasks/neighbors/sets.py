"""Distances between sets, in which the place of a tile or a value does not matter."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import Array, frozen
from ..kernels.panels import ROOTS, pack, pair_table
from . import matching
from .distance import Distance, Shapes, share_lengths, side_by_side, weighed_by_tile


class _TileSets(Distance):
    """Two tiles lie as far apart as the weighted sum of their groups' Euclidean distances."""

    def __init__(self, shapes: Shapes, weights: Sequence[float], centered: bool = False) -> None:
        super().__init__(shapes, weights, centered)
        self.tiles = shapes[0][0]
        self.bounds = np.cumsum([0, *(values for _, values in shapes)])
        """Where each group starts in a tile."""

    def arrange(self, groups: Sequence[Array]) -> Array:
        weighted = [group * np.float32(w) for group, w in zip(groups, self.weights, strict=True)]
        return side_by_side([np.concatenate(weighted, axis=2)])

    def prepare(self, columns: Array) -> tuple[Array, int]:
        by_tile = columns.reshape(len(columns), self.tiles, -1).transpose(1, 0, 2)
        return pack(by_tile.reshape(-1, by_tile.shape[2])), len(columns)

    def table(self, rows: Array, prepared: tuple[Array, int]) -> Array:
        packed, count = prepared
        ground = pair_table(rows.reshape(len(rows) * self.tiles, -1), packed, self.bounds, ROOTS)
        return self._match(ground, count)

    def explain(self, groups: Sequence[Array]) -> Array:
        ours, theirs = self.arrange(groups).astype(np.float64).reshape(2, self.tiles, -1)
        pairs = share_lengths(ours[:, None] - theirs, self.bounds)
        shares = np.einsum("ijv,ij->iv", pairs, self._pairing(pairs.sum(axis=2)))
        return np.hstack([group.ravel() for group in np.split(shares, self.bounds[1:-1], axis=1)])

    @abstractmethod
    def _match(self, ground: Array, count: int) -> Array:
        """Distances between images from those between their tiles, laid out as in `matching`."""

    @abstractmethod
    def _pairing(self, ground: Array) -> Array:
        """For two images, the weight that the distance gives to each pair of their tiles."""


class Hausdorff(_TileSets):
    """The farthest that a tile of either image lies from its nearest tile in the other."""

    def _match(self, ground: Array, count: int) -> Array:
        return matching.hausdorff(ground, self.tiles, count)

    def _pairing(self, ground: Array) -> Array:
        deciding = max(ground.min(axis=0).max(), ground.min(axis=1).max())
        weights = np.zeros_like(ground)
        weights.flat[np.argmax(ground == deciding)] = 1
        return weights


class Assignment(_TileSets):
    """The mean distance of the best one-to-one pairing of tiles."""

    def _match(self, ground: Array, count: int) -> Array:
        return matching.assignment(ground, self.tiles, count)

    def _pairing(self, ground: Array) -> Array:
        from scipy.optimize import linear_sum_assignment

        weights = np.zeros_like(ground)
        weights[linear_sum_assignment(ground)] = 1 / self.tiles
        return weights


class HausdorffOfValues(Distance):
    """The Hausdorff distance between two images' values, taken as points on a line."""

    def arrange(self, groups: Sequence[Array]) -> Array:
        return self.settle(weighed_by_tile(groups, self.weights))

    def settle(self, rows: Array) -> Array:
        return np.sort(rows, axis=1)

    def prepare(self, columns: Array) -> tuple[Array, Array]:
        return frozen(columns), np.argsort(-np.diff(columns, axis=1), axis=1)

    def table(self, rows: Array, prepared: tuple[Array, Array]) -> Array:
        return matching.hausdorff_on_a_line(*self.prepare(rows), *prepared)

    def explain(self, groups: Sequence[Array]) -> Array:
        ours, theirs = weighed_by_tile(groups, self.weights)
        gaps = np.abs(ours[:, None] - theirs)
        farthest = np.maximum(gaps.min(axis=1), gaps.min(axis=0))
        return np.where(np.arange(self.width) == farthest.argmax(), float(farthest.max()), 0)

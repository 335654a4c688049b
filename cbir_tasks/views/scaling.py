"""From raw values to the rows that a distance compares, by statistics of a whole collection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array
from ..kernels.panels import PRODUCTS, pack, pair_table
from ..neighbors.distance import Distance, Shapes
from ..neighbors.registry import DISTANCES
from ..neighbors.tilewise import unit
from ..once import cached_property
from ..recipes.model import LARGEST_VALUE, Recipe
from .projection import principal_axes
from .raw import split_groups


class Moments(NamedTuple):
    """Of each column of some rows, after the steps that need no statistics."""

    rows: int
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Scaling:
    recipe: Recipe
    shapes: Shapes
    mean: Array
    """Subtracted from a row of raw values, after powers and normalizing."""
    scale: Array
    """What it is then multiplied by."""
    axes: Array | None = None
    """The projection, if there is one: `values x dimensions`."""

    @cached_property
    def distance(self) -> Distance:
        return distance_of(self.recipe, self.shapes, self.axes)

    def rows(self, raw: Array) -> Array:
        """The view's rows for these raw values. Equal values give equal rows, bit for bit."""
        return self.distance.arrange(self._groups(self.scaled(raw)))

    def explain(self, pair: Array) -> Array:
        """Each raw value's share in the distance between two rows of raw values."""
        scaled = self.scaled(pair)
        groups = self._groups(scaled)
        shares = self.distance.explain(groups)
        if self.axes is None:
            return shares
        # A row is linear in the scaled values, but for one factor where rows are normalized. So
        # each component's share goes to the values as they add to its difference.
        lengths = np.linalg.norm(groups[0][:, 0], axis=1)
        factors = np.linalg.norm(self.distance.arrange(groups), axis=1)
        ours, theirs = scaled * (factors / np.where(lengths > 0, lengths, 1))[:, None]
        difference = ours.astype(np.float64) - theirs
        components = difference @ self.axes
        return np.asarray(difference * (self.axes @ (shares / np.where(components, components, 1))))

    def _groups(self, scaled: Array) -> list[Array]:
        """What the distance is given: the recipe's groups, or their projection as one group."""
        if not self.recipe.projection:
            return split_groups(scaled, self.shapes)
        if self.axes is not None:
            products = pair_table(
                scaled, self._packed_axes, np.array([0, len(self.axes)]), PRODUCTS
            )
            scaled = products[:, : self.axes.shape[1]]
        return [scaled[:, None]]

    def scaled(self, raw: Array) -> Array:
        values = _reshaped(self.recipe, self.shapes, raw)
        values -= self.mean.astype(np.float32)
        # An outside image's moments can lie 1e30 deviations away, whose square would overflow.
        with np.errstate(over="ignore"):
            values *= self.scale.astype(np.float32)
        return np.clip(values, -LARGEST_VALUE, LARGEST_VALUE, out=values)

    @cached_property
    def _packed_axes(self) -> Array:
        assert self.axes is not None
        return pack(self.axes.T)


def distance_of(recipe: Recipe, shapes: Shapes, axes: Array | None = None) -> Distance:
    """The distance between rows of this recipe, once they are projected on any `axes`."""
    build = DISTANCES[recipe.distance]
    if recipe.projection:
        width = sum(tiles * values for tiles, values in shapes) if axes is None else axes.shape[1]
        return build([(1, width)], [1], centered=True)
    return build(shapes, [group.weight for group in recipe.groups], is_centered(recipe))


def fit_scaling(
    recipe: Recipe, shapes: Shapes, moments: Sequence[Moments], sample: Array
) -> Scaling:
    """Statistics from the `moments` of all raw values, and a projection from a `sample` of them."""
    width = sum(tiles * values for tiles, values in shapes)
    mean, scale = np.zeros((1, width)), np.ones((1, width))
    if is_centered(recipe):
        statistics = pooled(moments)[1:]
        parts = (split_groups(values[None], shapes) for values in (*statistics, mean[0], scale[0]))
        for group, means, variances, center, factor in zip(recipe.groups, *parts, strict=True):
            # Tiles are pooled, so that any tile can be compared with any other.
            variance = variances[0].mean(axis=0) + (means[0] - means[0, 0]).var(axis=0)
            if group.standardize:
                factor[:] = np.where(variance > 1e-70, np.maximum(variance, 1e-70) ** -0.5, 0)
            if group.balance:
                factor /= np.sqrt(variance @ factor[0, 0] ** 2) or 1
            if recipe.projection:
                center[:] = means
                factor *= np.sqrt(group.weight / means.shape[1])
            elif group.standardize or group.balance:
                center[:] = means.mean(axis=1)
    scaling = Scaling(recipe, shapes, mean[0], scale[0])
    if recipe.projection:
        return replace(scaling, axes=principal_axes(scaling.scaled(sample), recipe.projection))
    return scaling


def is_centered(recipe: Recipe) -> bool:
    """Whether the recipe subtracts the collection's mean from some values."""
    return bool(recipe.projection) or any(g.standardize or g.balance for g in recipe.groups)


def _reshaped(recipe: Recipe, shapes: Shapes, raw: Array) -> Array:
    """A copy with the steps that need no statistics."""
    values = np.array(raw, np.float32)
    for group, block in zip(recipe.groups, split_groups(values, shapes), strict=True):
        if group.power != 1:
            np.copysign(np.abs(block) ** np.float32(group.power), block, out=block)
        if group.normalize:
            block[:] = unit(block)
    return values


def moments_of(recipe: Recipe, shapes: Shapes, raw: Array) -> Moments:
    values = _reshaped(recipe, shapes, raw)
    offsets = values - values[0].astype(np.float64)  # So a constant column's variance is exactly 0.
    mean = offsets.mean(axis=0)
    squares = np.einsum("ij,ij->j", offsets, offsets) / len(values)
    return Moments(len(values), values[0] + mean, np.maximum(squares - mean**2, 0))


def pooled(moments: Sequence[Moments]) -> Moments:
    """The moments of several blocks taken together."""
    counts, means, variances = map(np.array, zip(*moments, strict=True))
    shares, offsets = counts / counts.sum(), means - means[0]
    mean = shares @ offsets
    return Moments(counts.sum(), means[0] + mean, shares @ (variances + (offsets - mean) ** 2))

"""Split a distance into shares by descriptor and tile, which add up to it."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot, split_groups
from .distances import TileSets, ValueSets
from .panels import ROOTS
from .scaling import Scaling


def explain(
    snapshot: Snapshot, recipe: StoredRecipe, scaling: Scaling, query: Array, found: Array
) -> list[list[dict[str, Any]]]:
    """For each row of raw values in `found`, its shares. Tiles are the query's, from 0."""
    keys = recipe.fingerprints
    names = dict(zip(keys, snapshot.labels(recipe), strict=True))
    explanations = []
    for other in found:
        shares = _by_value(scaling, np.array([query, other]))
        explanations.append(
            [
                {"descriptor": names[key], "tile": tile, "share": share}
                for key, columns in snapshot.layout(recipe)
                for tile, share in enumerate(shares[columns].sum(axis=1).tolist())
            ]
        )
    return explanations


def _by_value(scaling: Scaling, pair: Array) -> Array:
    """The share of each raw value."""
    distance, scaled, rows = scaling.distance, scaling.scaled(pair), scaling.rows(pair)
    total = float(distance.between(rows[:1], rows[1:])[0, 0])
    difference = rows[0].astype(np.float64) - rows[1]
    if isinstance(distance, TileSets):
        return _of_tile_sets(scaling, distance, rows)
    if isinstance(distance, ValueSets):
        weighted = np.hstack(
            [
                group.reshape(2, -1) * weight / group.shape[1]
                for group, weight in zip(
                    split_groups(scaled, scaling.shapes),
                    (g.weight for g in scaling.recipe.groups),
                    strict=True,
                )
            ]
        )
        gaps = np.abs(weighted[0][:, None] - weighted[1])
        shares = np.zeros(scaled.shape[1])
        shares[np.maximum(gaps.min(axis=1), gaps.min(axis=0)).argmax()] = total
        return shares
    if scaling.axes is not None:
        # A row is linear in the scaled values, but for one factor where rows are normalized.
        lengths = np.linalg.norm(scaled @ scaling.axes, axis=1)
        factors = np.linalg.norm(rows, axis=1) / np.where(lengths > 0, lengths, 1)
        shares = (factors[0] * scaled[0] - factors[1] * scaled[1]) * (scaling.axes @ difference)
        return np.asarray(shares * total / (shares.sum() or 1))
    return _of_parts(difference, distance.bounds) if distance.mode == ROOTS else difference**2


def _of_parts(differences: Array, bounds: Array) -> Array:
    """Each part's Euclidean length, shared out by squared difference along the last axis."""
    lengths = np.sqrt(np.add.reduceat(differences**2, bounds[:-1], axis=-1))
    divisors = np.repeat(np.where(lengths > 0, lengths, 1), np.diff(bounds), axis=-1)
    return np.asarray(differences**2 / divisors)


def _of_tile_sets(scaling: Scaling, distance: TileSets, rows: Array) -> Array:
    ours, theirs = rows.astype(np.float64).reshape(2, distance.tiles, -1)
    pairs = _of_parts(ours[:, None] - theirs, distance.bounds)
    ground, shares = pairs.sum(axis=2), np.zeros_like(ours)
    if scaling.recipe.distance == "assignment":
        from scipy.optimize import linear_sum_assignment

        shares = pairs[linear_sum_assignment(ground)] / distance.tiles
    else:
        deciding = max(ground.min(axis=0).max(), ground.min(axis=1).max())
        i, j = np.argwhere(ground == deciding)[0]
        shares[i] = pairs[i, j]
    return np.hstack([group.ravel() for group in np.split(shares, distance.bounds[1:-1], axis=1)])

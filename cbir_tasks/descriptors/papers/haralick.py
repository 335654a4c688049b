"""Texture features of Haralick, Shanmugam and Dinstein (1973)."""

from functools import cache
from typing import Any

import numpy as np

from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from ..tile import Tile
from . import HARALICK
from .cooccurrence import cooccurrence
from .segmentation import prepare

_MAXIMAL = HARALICK.index("maximal-correlation")
_NEED_ENTROPY = {name for name in HARALICK if "entropy" in name or "information" in name}


def haralick(
    tile: Tile, features: tuple[str, ...], levels: int, distance: int, **preparation: Any
) -> list[Array]:
    """The named features of the tile, or of each region, averaged over four directions.

    Levels count from 0 and logarithms are natural. A flat image has correlation 1.
    """
    gray, masks = prepare(tile, **preparation)
    rows = []
    for mask in masks:
        matrices = cooccurrence(gray, mask, levels, distance)
        values = _features(matrices, not _NEED_ENTROPY.isdisjoint(features))
        if HARALICK[_MAXIMAL] in features:
            values[_MAXIMAL] = _maximal_correlation(matrices)
        rows.append(values[_positions(features)])
    return rows


@cache
def _positions(features: tuple[str, ...]) -> Array:
    return np.array([HARALICK.index(name) for name in features])


def _maximal_correlation(matrices: Array) -> float:
    """The root of the second largest eigenvalue of Haralick's Q.

    Q is similar to the square of `p / sqrt(px py)`, which is symmetric and so cheap to solve.
    """
    marginal = matrices.sum(2)
    scale = np.where(marginal > 0, marginal, 1) ** -0.5
    values = np.linalg.eigvalsh(matrices * scale[:, :, None] * scale[:, None, :])
    return float(np.sort(np.abs(values))[:, -2].mean())


@kernel
def _entropy(shares: Array) -> float:
    total = 0.0
    for share in shares.flat:
        if share > 0:
            total -= share * np.log(share)
    return total


@kernel
def _mean_and_variance(shares: Array) -> tuple[float, float]:
    mean = variance = 0.0
    for k in range(len(shares)):
        mean += k * shares[k]
    for k in range(len(shares)):
        variance += (k - mean) ** 2 * shares[k]
    return mean, variance


@kernel
def _features(matrices: Array, entropies: bool) -> Array:
    """Every feature but the maximal correlation, in the order of HARALICK."""
    levels = matrices.shape[1]
    f = np.zeros(15)
    for p in matrices:
        marginal, sums, differences = np.zeros(levels), np.zeros(2 * levels), np.zeros(levels)
        for i in range(levels):
            for j in range(levels):
                f[0] += p[i, j] ** 2
                marginal[i] += p[i, j]
                sums[i + j] += p[i, j]
                differences[abs(i - j)] += p[i, j]
        variance = _mean_and_variance(marginal)[1]
        sum_average, sum_variance = _mean_and_variance(sums)
        difference_average, difference_variance = _mean_and_variance(differences)
        contrast = difference_variance + difference_average**2
        f[1] += contrast
        f[2] += 1 - contrast / (2 * variance) if variance > 1e-12 else 1
        f[3] += variance
        f[5] += sum_average
        f[6] += sum_variance
        f[9] += difference_variance
        for k in range(levels):
            f[4] += differences[k] / (1 + k * k)
            f[14] += differences[k] / (1 + k)
        if entropies:
            joint, single = _entropy(p), _entropy(marginal)
            shared = max(2 * single - joint, 0.0)  # HXY1 and HXY2 both equal HX + HY.
            f[7] += _entropy(sums)
            f[8] += joint
            f[10] += _entropy(differences)
            f[11] -= shared / single if single > 0 else 0
            f[12] += np.sqrt(1 - np.exp(-2 * shared))
    return f / len(matrices)

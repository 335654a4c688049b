"""How edges, spots, colors and position vary together.

A region covariance (Tuzel, Porikli and Meer, 2006), whose matrix logarithm makes Euclidean
distance meaningful (Arsigny et al., 2006).
"""

from functools import lru_cache

import cv2
import numpy as np

from ...kernels.arrays import Array
from ..tile import Tile
from . import COVARIANCE_LEVELS, COVARIANCE_ORIENTATIONS
from .planes import cell_orientations, gradient, opponent_colors, reduced

_COARSEST = COVARIANCE_LEVELS - 1
# Brings colors, which run from 0 to 1, to about the spread of the other responses.
_COLOR_SCALES = np.array([8, 12, 12], np.float32).reshape(3, 1, 1)


def response_covariance(tile: Tile, floor: float) -> Array:
    """The upper triangle of `log(C + floor * I)`, for the covariance C of `responses`."""
    planes = responses(tile)
    centered = planes - planes.mean(axis=1, keepdims=True)
    covariance = (centered @ centered.T).astype(np.float64) / planes.shape[1]
    variances, axes = np.linalg.eigh(covariance)
    logarithm = (axes * np.log(np.maximum(variances, 0) + floor)) @ axes.T
    # The triangle stands for both halves of the matrix, but the diagonal occurs once.
    logarithm.flat[:: len(planes) + 1] *= np.sqrt(0.5)
    triangle: Array = logarithm[_upper_triangle(len(planes))]
    return triangle


def responses(tile: Tile) -> Array:
    """`responses x cells` on the coarsest level's grid, in the order of COVARIANCE_RESPONSES."""
    coarsest = reduced(tile, _COARSEST)
    rows, columns = coarsest.gray.shape
    energies: list[Array] = []
    for level in range(COVARIANCE_LEVELS):
        image = reduced(tile, level)
        edges = cell_orientations(*gradient(image), COVARIANCE_ORIENTATIONS, rows, columns)
        energies.extend(edges.transpose(2, 0, 1))
        laplacian = cv2.Laplacian(image.gray, cv2.CV_32F)
        dark = np.maximum(laplacian, 0)
        energies += [_pooled(dark, level), _pooled(dark - laplacian, level)]
    for chroma in opponent_colors(reduced(tile, 1))[1:]:
        across, down = cv2.Sobel(chroma, -1, 1, 0, scale=48), cv2.Sobel(chroma, -1, 0, 1, scale=48)
        energies.append(_pooled(np.abs(across) + np.abs(down), 1))
    colors = opponent_colors(coarsest) * _COLOR_SCALES
    planes = np.concatenate([np.sqrt(energies), colors, _positions(rows, columns)])
    return planes.reshape(len(planes), -1)


def _pooled(plane: Array, level: int) -> Array:
    for _ in range(level, _COARSEST):
        plane = cv2.pyrDown(plane)
    return plane


@lru_cache(maxsize=16)
def _positions(rows: int, columns: int) -> Array:
    """Height and squared distance from the center, neither of which a mirror changes."""
    y, x = np.indices((rows, columns)) + 0.5
    y, x = y / rows - 0.5, x / columns - 0.5
    return np.array([6 * y, 12 * (x * x + y * y)], np.float32)


@lru_cache(maxsize=1)
def _upper_triangle(side: int) -> tuple[Array, Array]:
    return np.triu_indices(side)

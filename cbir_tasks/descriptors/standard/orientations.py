"""Where edges of each orientation lie, and which orientations lie side by side."""

import numpy as np

from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from ..tile import Tile
from .planes import cell_orientations, gradient, reduced

# Added to a cell's gradient strength before dividing, so that a flat cell stays near 0.
_FAINT = 30.0
# A cell is 2 x 2 small cells, blurred so that an edge that moves leaves it gradually.
_WINDOW = np.array([1, 3, 3, 1]) / 8


def orientation_layout(tile: Tile, level: int, cells: int, bins: int) -> Array:
    """Contrast-normalized gradient orientations on a square grid: `cells x cells x bins`, flat."""
    small = cell_orientations(*gradient(reduced(tile, level)), bins, 2 * cells, 2 * cells)
    return _normalized_blocks(small).ravel()


def orientation_pairs(tile: Tile, level: int, bins: int, distance: int) -> Array:
    """Shares of pairs of orientations `distance` apart: downward, then to the right.

    A pair counts by the square root of its weaker gradient.
    """
    return _pairs(*gradient(reduced(tile, level)), bins, distance).ravel()


@kernel
def _normalized_blocks(small: Array) -> Array:
    side, _, bins = small.shape
    blocks = np.zeros((side // 2, side // 2, bins))
    scales = 1 / (small.sum(axis=2) + _FAINT)
    for row in range(side // 2):
        for column in range(side // 2):
            for i in range(4):
                for j in range(4):
                    y = min(max(2 * row + i - 1, 0), side - 1)
                    x = min(max(2 * column + j - 1, 0), side - 1)
                    weight = _WINDOW[i] * _WINDOW[j] * scales[y, x]
                    for b in range(bins):
                        blocks[row, column, b] += weight * small[y, x, b]
    return blocks


@kernel
def _pairs(strength: Array, turns: Array, bins: int, distance: int) -> Array:
    height, width = strength.shape
    roots = np.sqrt(strength)
    folded = (np.arange(2 * bins + 1) % bins).astype(np.uint8)
    nearest = np.empty((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            nearest[y, x] = folded[np.uint32(turns[y, x] * (2 * bins) + 0.5)]
    sums = np.zeros((2, bins, bins))
    for way, (down, right) in enumerate(((distance, 0), (0, distance))):
        for y in range(height - down):
            others, other_roots = nearest[y + down, right:], roots[y + down, right:]
            for x in range(len(others)):
                sums[way, nearest[y, x], others[x]] += min(roots[y, x], other_roots[x])
        sums[way] /= max(sums[way].sum(), 1.0)
    return sums

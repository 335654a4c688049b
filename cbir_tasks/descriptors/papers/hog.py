"""Histograms of oriented gradients (Dalal and Triggs, 2005), as Nair et al. use them."""

from functools import cache

import numpy as np
from numpy import float32, int32

from ...kernels.arrays import Array
from ...kernels.compiling import summing_kernel
from ..tile import Tile


def oriented_gradients(tile: Tile, cells: int, orientations: int) -> Array:
    """Gradient magnitude by unsigned direction in `cells x cells` cells, each of unit length.

    Cells are whole pixels in size, so the last rows and columns may be left out.
    """
    return _cell_histograms(tile.gray, cells, orientations, _direction_bins(orientations))


@cache
def _direction_bins(orientations: int) -> Array:
    """The bin of every gradient whose `dy` is not negative, at `512 * dy + dx + 255`."""
    degrees = np.rad2deg(np.arctan2(np.arange(256.0)[:, None], np.arange(-255.0, 257))) % 180
    return np.ravel(degrees // (180 / orientations)).astype(np.uint8)


@summing_kernel
def _cell_histograms(gray: Array, cells: int, orientations: int, direction_bins: Array) -> Array:
    height, width = gray.shape
    tall, wide = height // cells, width // cells
    result = np.zeros((cells, cells, orientations))
    across = np.zeros(width, np.int32)
    magnitudes, gradients = np.empty(width, np.float32), np.empty(width, np.uint32)
    for row in range(cells):
        # A histogram for each column, so that no sum waits for its neighbor's.
        columns = np.zeros((width, orientations), np.float32)
        for y in range(row * tall, (row + 1) * tall):
            above, below = (y - 1, y + 1) if 0 < y < height - 1 else (y, y)
            for x in range(width - 2):
                across[x + 1] = int32(gray[y, x + 2]) - int32(gray[y, x])
            for x in range(width):
                dx, dy = across[x], int32(int32(gray[below, x]) - int32(gray[above, x]))
                magnitudes[x] = np.sqrt(float32(int32(dx * dx + dy * dy)))
                gradients[x] = int32(int32(512 * abs(dy)) + (dx if dy >= 0 else int32(-dx))) + 255
            for x in range(cells * wide):
                columns[x, direction_bins[gradients[x]]] += magnitudes[x]
        for column in range(cells):
            cell = result[row, column]
            for x in range(column * wide, (column + 1) * wide):
                for b in range(orientations):
                    cell[b] += columns[np.uint64(x), b]
            cell /= np.sqrt((cell * cell).sum() + 1e-10 * max(tall * wide, 1) ** 2)
    return result.ravel()

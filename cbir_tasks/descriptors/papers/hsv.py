"""The HSV histogram of Nair et al."""

import numpy as np
from numpy import int16

from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from ..counting import count_bytes
from ..tile import Tile

# Upper edges of the hue bins in steps of 5 degrees. Past the last, hues are red again.
_HUE_EDGES = (4, 8, 15, 31, 38, 54, 59, 63)


def hsv_histogram(tile: Tile, cumulative: bool) -> Array:
    """The share of pixels in each of the 72 bins `9H + 3S + V`, or its running sum."""
    return _histogram(tile.rgb.reshape(-1), cumulative)


@kernel
def _histogram(rgb: Array, cumulative: bool) -> Array:
    counts = count_bytes(_bins(rgb))[:72].astype(np.float64)
    shares: Array = (counts.cumsum() if cumulative else counts) / (rgb.size // 3)
    return shares


@kernel
def _bins(rgb: Array) -> Array:
    # Each test is multiplied through by its denominator: exact, and small enough for 16 bits.
    bins = np.empty(rgb.size // 3, np.uint8)
    for i in range(bins.size):
        r, g, b = int16(rgb[3 * i]), int16(rgb[3 * i + 1]), int16(rgb[3 * i + 2])
        value = max(r, g, b)
        chroma = int16(value - min(r, g, b))
        if value == r:
            sixths = int16(g - b + (6 * chroma if g < b else 0))
        elif value == g:
            sixths = int16(2 * chroma + b - r)
        else:
            sixths = int16(4 * chroma + r - g)
        h = int16(0)
        for edge in _HUE_EDGES:
            h = int16(h + (int16(12 * sixths) > int16(edge * chroma)))
        s = int16(int16(5 * chroma) > value) + int16(int16(10 * chroma) > int16(7 * value))
        v = int16(value > 51) + int16(value > 178)
        bins[i] = 9 * (h & 7) + 3 * s + v
    return bins

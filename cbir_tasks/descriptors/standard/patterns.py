"""Local ternary patterns (Tan and Triggs, 2010)."""

import cv2
import numpy as np

from ...kernels.arrays import Array, Pixels
from ...kernels.compiling import kernel
from ..tile import Tile
from . import UNIFORM_PATTERNS
from .planes import center_weights, reduced

_BIN_OF_PATTERN = np.full(256, len(UNIFORM_PATTERNS))
_BIN_OF_PATTERN[list(UNIFORM_PATTERNS)] = range(len(UNIFORM_PATTERNS))


def ternary_patterns(tile: Tile, level: int, threshold: int, centered: bool) -> Array:
    """Shares of the patterns of neighbors brighter by over `threshold`, then of those darker.

    Bits run clockwise from the upper left neighbor. Patterns of several arcs share the last bin.
    """
    gray = reduced(tile, level).gray
    padded = np.asarray(cv2.copyMakeBorder(gray, 1, 1, 1, 1, cv2.BORDER_REPLICATE), np.uint8)
    weights = center_weights(*gray.shape) if centered else np.ones(gray.shape, np.float32)
    # Darker neighbors are the brighter ones of the negative.
    patterns = _brighter(padded, threshold), _brighter(~padded, threshold)
    return _shares(*patterns, weights, _BIN_OF_PATTERN).ravel()


@kernel
def _brighter(padded: Pixels, threshold: int) -> Pixels:
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    patterns = np.empty((height, width), np.uint8)
    for y in range(height):
        above, middle, below, line = padded[y], padded[y + 1], padded[y + 2], patterns[y]
        for x in range(width):
            # Staying within a byte lets one instruction compare 32 pixels.
            bar = np.uint8(min(middle[x + 1], np.uint8(255 - threshold)) + threshold)
            line[x] = (
                (above[x] > bar)
                | (above[x + 1] > bar) << 1
                | (above[x + 2] > bar) << 2
                | (middle[x + 2] > bar) << 3
                | (below[x + 2] > bar) << 4
                | (below[x + 1] > bar) << 5
                | (below[x] > bar) << 6
                | (middle[x] > bar) << 7
            )
    return patterns


@kernel
def _shares(brighter: Pixels, darker: Pixels, weights: Array, bin_of_pattern: Array) -> Array:
    sums = np.zeros((2, 256))
    for y in range(weights.shape[0]):
        for x in range(weights.shape[1]):
            sums[0, brighter[y, x]] += weights[y, x]
            sums[1, darker[y, x]] += weights[y, x]
    shares = np.zeros((2, bin_of_pattern.max() + 1))
    for side in range(2):
        for pattern in range(256):
            shares[side, bin_of_pattern[pattern]] += sums[side, pattern]
    shares /= sums[0].sum()
    return shares

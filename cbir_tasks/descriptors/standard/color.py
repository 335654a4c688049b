"""Which colors a tile holds, and how they clump."""

import cv2
import numpy as np

from ...kernels.arrays import Array, Pixels
from ...kernels.compiling import kernel
from ..tile import Tile
from . import CORRELOGRAM_BINS
from .planes import center_weights, gradient, opponent_colors, reduced

_HUES, _SATURATIONS, _VALUES = CORRELOGRAM_BINS
_COLORS = _HUES * _SATURATIONS * _VALUES


def soft_colors(tile: Tile, luma_bins: int, chroma_bins: int, weighting: str) -> Array:
    """Shares of opponent colors at half size, each pixel split among its 8 nearest bins."""
    half = reduced(tile, 1)
    if weighting == "center":
        weights = center_weights(*half.gray.shape)
    elif weighting == "edges":
        # The 1 gives a flat tile its color.
        weights = gradient(half).strength + np.float32(1)
    else:
        weights = np.ones(half.gray.shape, np.float32)
    colors = opponent_colors(half).reshape(3, -1)
    sums = _trilinear_histogram(colors, weights.ravel(), luma_bins, chroma_bins)
    shares: Array = sums / sums.sum()
    return shares


def color_correlogram(tile: Tile, distances: tuple[int, ...]) -> Array:
    """For each distance and color, the chance that a pixel so far right or down has that color too.

    Huang et al., "Image indexing using color correlograms", 1997; on HSV bins at half size.
    """
    hsv = np.asarray(cv2.cvtColor(reduced(tile, 1).rgb, cv2.COLOR_RGB2HSV), np.uint8)
    colors = _hsv_bins(hsv.reshape(-1)).reshape(hsv.shape[:2])
    return _correlogram(colors, np.array(distances)).ravel()


@kernel
def _trilinear_histogram(colors: Array, weights: Array, luma_bins: int, chroma_bins: int) -> Array:
    sums = np.zeros(luma_bins * chroma_bins * chroma_bins, np.float32)
    luma_step, red_step = np.uint64(chroma_bins * chroma_bins), np.uint64(chroma_bins)
    for i in range(len(weights)):
        luma, brighter = _between(colors[0, i], luma_bins)
        red, redder = _between(colors[1, i], chroma_bins)
        yellow, yellower = _between(colors[2, i], chroma_bins)
        first = luma * luma_step + red * red_step + yellow
        bright = weights[i] * brighter
        for plane, share in ((first, weights[i] - bright), (first + luma_step, bright)):
            for line, part in ((plane, share - share * redder), (plane + red_step, share * redder)):
                sums[line] += part - part * yellower
                sums[line + np.uint64(1)] += part * yellower
    return sums


@kernel
def _between(value: np.float32, bins: int) -> tuple[np.uint64, np.float32]:
    """The bin below a value from 0 to 1, and how far the value is toward the next."""
    place = min(value, np.float32(1)) * np.float32(bins - 1)
    below = min(int(place), bins - 2)
    return np.uint64(below), place - np.float32(below)


@kernel
def _hsv_bins(hsv: Pixels) -> Pixels:
    bins = np.empty(len(hsv) // 3, np.uint8)
    # Rounding puts red, where OpenCV's 180 hues wrap, in the middle of a bin.
    hues = (np.arange(256) * _HUES + 90) // 180 % _HUES
    for i in range(len(bins)):
        saturation, value = hsv[3 * i + 1] * _SATURATIONS >> 8, hsv[3 * i + 2] * _VALUES >> 8
        bins[i] = (hues[hsv[3 * i]] * _SATURATIONS + saturation) * _VALUES + value
    return bins


@kernel
def _correlogram(colors: Pixels, distances: Array) -> Array:
    # The 20 keeps a color seen in a few pixels from having a large and random chance.
    pairs = np.full(_COLORS, 20)
    for color in colors.ravel():
        pairs[color] += 2
    matches = np.zeros((len(distances), _COLORS), np.int64)
    for d, distance in enumerate(distances):
        for y in range(len(colors)):
            _count_matches(colors[y], colors[y, distance:], matches[d])
            if y + distance < len(colors):
                _count_matches(colors[y], colors[y + distance], matches[d])
    chances: Array = matches / pairs
    return chances


@kernel
def _count_matches(colors: Pixels, others: Pixels, matches: Array) -> None:
    for x in range(len(others)):
        matches[colors[x]] += colors[x] == others[x]

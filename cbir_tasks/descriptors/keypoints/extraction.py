"""The keypoints of a picture."""

import cv2
import numpy as np

from ...kernels.arrays import Array, Pixels
from ..tile import Tile
from .coding import encode
from .detection import blobs, octaves
from .layout import OCTAVE, Keypoints
from .patches import directions, histograms

QUERY_ZOOM = 2
"""A query's working image is this many times as wide as a stored image's."""
_MOST_ENLARGED = 2
_GRID = 6
_ROOTS = np.sqrt(np.arange(256, dtype=np.float32) + 8)
_LIFTED = 255 * (_ROOTS - _ROOTS[0]) / np.ptp(_ROOTS)
"""Gray levels with the shadows lifted, so that what lies in them gets keypoints too."""
_RIVAL = 0.75
"""A blob's second direction gives a second keypoint if it is nearly as strong as the first."""


def keypoints(tile: Tile, points: int, pixels: int) -> Array:
    """`points + 1` rows of bytes, as `layout.POINT` describes them."""
    return extract(tile.gray, points, pixels).pack(points)


def query_keypoints(tile: Tile, points: int, pixels: int) -> Array:
    """More and finer ones than a store keeps, since the thing may fill little of a query."""
    return keypoints(tile, 3 * points, 2 * pixels)


def extract(gray: Pixels, points: int, pixels: int) -> Keypoints:
    """At most so many keypoints, found with the picture resized to an area of about `pixels`."""
    gray = _resized(gray, pixels)
    side = max(gray.shape)
    stacks = list(octaves(cv2.LUT(gray, _LIFTED)))
    found = [blobs(levels) for levels in stacks]
    octave = np.repeat(np.arange(len(found)), [len(rows) for rows in found])
    rows = np.concatenate([np.empty((0, 5), np.float32), *found])
    places, sigmas = (rows[:, :2] * 2 ** octave[:, None] + 0.5) / side, rows[:, 2] * 2**octave
    # Large blobs survive distance and blur, and so count for more.
    strengths = _spread(rows[:, 4] * sigmas**1.5, places)
    best = np.argsort(-strengths, kind="stable")[:points]

    turns = np.empty((len(best), 2), np.float32)
    for number, levels in enumerate(stacks):
        here = octave[best] == number
        turns[here] = directions(levels, rows[best[here]], _RIVAL)
    ranks, second = np.nonzero(~np.isnan(turns))
    order = np.argsort(-strengths[best[ranks]] / (1 + second), kind="stable")[:points]
    best, turns = best[ranks[order]], turns[ranks[order], second[order]]

    codes = np.empty((len(best), 2), np.uint64)
    for number, levels in enumerate(stacks):
        here = octave[best] == number
        codes[here] = encode(histograms(levels, rows[best[here]], turns[here]))
    sizes = np.clip(np.rint(256 + OCTAVE * np.log2(sigmas[best] / side)), 1, 255).astype(np.uint8)
    turns = (np.rint(256 * turns) % 256).astype(np.uint8)
    return Keypoints(codes, places[best], sizes, turns, np.array(gray.shape[::-1]) / side)


def _spread(strengths: Array, places: Array) -> Array:
    """Weaken each blob by its rank in its part of the picture, so that every part gets some."""
    cells = (places * _GRID).astype(np.uint8) @ np.array([1, _GRID + 1], np.uint8)
    order = np.lexsort((-strengths, cells))
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return np.asarray(strengths / (ranks + 5) ** 1.5)


def _resized(gray: Pixels, pixels: int) -> Array:
    height, width = gray.shape
    scale = min((pixels / gray.size) ** 0.5, _MOST_ENLARGED)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # The first blur follows at once, and does the smoothing that a slight reduction needs.
    return cv2.resize(gray, size, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_CUBIC)

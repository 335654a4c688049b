"""The picture itself at a very small size, by which copies are known."""

import cv2
import numpy as np

from ...arrays import Array
from ...jit import summing_kernel
from ..tile import Tile
from . import MINIATURE_SIDE, OUTLINE_SIDES


def miniature(tile: Tile) -> Array:
    """Gray values on a square grid, whatever the tile's aspect."""
    return tile.shared(_small)[..., 0].ravel()


def outline(tile: Tile) -> Array:
    """Coarse gray values less their mean, then coarser red and blue differences, then a constant.

    Under cosine distance it hardly changes with a light crop.
    """
    small = tile.shared(_small)
    gray, color = (
        cv2.resize(small, (side, side), interpolation=cv2.INTER_AREA) for side in OUTLINE_SIDES
    )
    shades = gray[..., 0].ravel()
    # The constant gives a flat picture a direction that noise cannot turn.
    return np.concatenate([shades - shades.mean(), 3 * (color[..., 1:].ravel() - 0.5), [20]])


def _small(tile: Tile) -> Array:
    side, (height, width) = 2 * MINIATURE_SIDE, tile.rgb.shape[:2]
    bands = _average_rows(tile.rgb.reshape(height, -1), side).reshape(side, width, 3)
    turned = _average_rows(cv2.transpose(bands).reshape(width, -1), side).reshape(side, side, 3)
    # The last halving blurs, so that the result can be shifted by parts of a pixel.
    return np.asarray(cv2.cvtColor(cv2.transpose(cv2.pyrDown(turned)), cv2.COLOR_RGB2YCrCb))


@summing_kernel
def _average_rows(rows: Array, count: int) -> Array:
    """Means over `count` equal bands. OpenCV does this fast only for a factor of two."""
    means, step = np.zeros((count, rows.shape[1]), np.float32), len(rows) / count
    for band in range(count):
        top, bottom = band * step, (band + 1) * step
        for y in range(int(top), min(int(bottom) + 1, len(rows))):
            share = np.float32((min(y + 1, bottom) - max(y, top)) / step)
            for x in range(rows.shape[1]):
                means[band, x] += share * np.float32(rows[y, x])
    return means

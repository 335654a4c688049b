"""The picture itself at a very small size, by which copies are known."""

import cv2
import numpy as np

from ...kernels.arrays import Array
from ..resizing import area_means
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
    # The last halving blurs, so that the result can be shifted by parts of a pixel.
    small = cv2.pyrDown(area_means(tile.rgb, 2 * MINIATURE_SIDE, 2 * MINIATURE_SIDE))
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb))

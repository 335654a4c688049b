"""The picture itself at a very small size, by which copies are known."""

from typing import Any

import cv2
import numpy as np

from ...arrays import Array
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
    # Area resampling is fast only by whole factors, so interpolate to a multiple first.
    side = 2 * MINIATURE_SIDE
    down, across = (side * max(1, round(length / side)) for length in tile.rgb.shape[:2])
    rgb: Any = cv2.resize(tile.rgb, (across, down), interpolation=cv2.INTER_LINEAR)
    rgb = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
    # The last halving blurs, so that the result can be shifted by parts of a pixel.
    rgb = cv2.pyrDown(rgb.astype(np.float32))
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))

"""What the standard descriptors share: a pyramid, and planes derived from each of its levels."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ...kernels.arrays import Array, Pixels
from ...kernels.compiling import kernel, summing_kernel
from ..tile import Tile


class Gradient(NamedTuple):
    """Sobel's gradient of the gray plane, in float32."""

    strength: Array
    turns: Array
    """Direction in whole turns, from 0 (brighter to the right) through 1/4 (brighter below)."""


def reduced(tile: Tile, level: int) -> Tile:
    """The tile blurred and halved `level` times. Sides round up, so none reaches 0."""
    return reduced(tile, level - 1).shared(_halved) if level else tile


def gradient(tile: Tile) -> Gradient:
    return tile.shared(_gradient)


def opponent_colors(tile: Tile) -> Array:
    """Luma, red against green and yellow against blue: `3 x rows x columns`, from 0 to 1."""
    return tile.shared(_opponent_colors)


@lru_cache(maxsize=16)
def center_weights(rows: int, columns: int) -> Array:
    """A squared Hann window, which is above 0 everywhere."""
    down, across = (np.hanning(side + 2)[1:-1] ** 2 for side in (rows, columns))
    return np.outer(down, across).astype(np.float32)


@kernel
def cell_orientations(strength: Array, turns: Array, bins: int, rows: int, columns: int) -> Array:
    """Mean gradient strength by cell and orientation: `rows x columns x bins`.

    Opposite directions count alike, and a pixel is shared between its two nearest bins.
    """
    height, width = strength.shape
    # A whole turn and two bins to spare keep a division out of the loop over pixels.
    span = 2 * bins + 2
    sums = np.zeros((rows, columns * span), np.float32)
    cell_of_row, cell_of_column = (
        np.arange(height) * rows // height,
        np.arange(width) * columns // width,
    )
    starts = (cell_of_column * span).astype(np.uint32)
    for y in range(height):
        line, strengths, directions = sums[cell_of_row[y]], strength[y], turns[y]
        for x in range(width):
            place = directions[x] * np.float32(2 * bins)
            below = np.uint32(place)
            upper_share = strengths[x] * (place - np.float32(below))
            line[starts[x] + below] += strengths[x] - upper_share
            line[starts[x] + below + np.uint32(1)] += upper_share
    heights, widths = np.bincount(cell_of_row), np.bincount(cell_of_column)
    means = np.zeros((rows, columns, bins), np.float32)
    folded = np.arange(span) % bins
    for row in range(len(heights)):
        for column in range(len(widths)):
            scale = np.float32(1 / max(heights[row] * widths[column], 1))
            for direction in range(span):
                means[row, column, folded[direction]] += (
                    sums[row, column * span + direction] * scale
                )
    return means


def _halved(tile: Tile) -> Tile:
    return Tile(np.asarray(cv2.pyrDown(tile.rgb), np.uint8))


def _gradient(tile: Tile) -> Gradient:
    across, down = cv2.spatialGradient(tile.gray, borderType=cv2.BORDER_REPLICATE)
    strength, radians = cv2.cartToPolar(across.astype(np.float32), down.astype(np.float32))
    return Gradient(strength, radians * np.float32(0.5 / np.pi))


def _opponent_colors(tile: Tile) -> Array:
    return _opponents(tile.rgb.reshape(-1)).reshape(3, *tile.rgb.shape[:2])


@summing_kernel
def _opponents(rgb: Pixels) -> Array:
    planes = np.empty((3, len(rgb) // 3), np.float32)
    luma, reds, yellows = planes[0], planes[1], planes[2]
    half = np.float32(0.5)
    for i in range(len(luma)):
        red, green = np.float32(rgb[3 * i]), np.float32(rgb[3 * i + 1])
        blue = np.float32(rgb[3 * i + 2])
        # Ratios to brightness outlast shading; the 30 keeps noise in the dark from being a color.
        total = red + green + blue + np.float32(30)
        a, b = red - green, half * (red + green) - blue
        luma[i] = (
            np.float32(0.299) * red + np.float32(0.587) * green + np.float32(0.114) * blue
        ) / np.float32(255)
        # x / (|x| + c) spends most of the range on the faint colors that photographs are made of.
        reds[i] = half + half * a / (abs(a) + np.float32(0.12) * total)
        yellows[i] = half + half * b / (abs(b) + np.float32(0.15) * total)
    return planes

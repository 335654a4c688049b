"""Resize by averaging over each new pixel's area."""

from typing import Any

import cv2
import numpy as np

from ..kernels.arrays import Array, Pixels
from ..kernels.compiling import summing_kernel


def resize(rgb: Pixels, width: int, height: int) -> Pixels:
    """OpenCV's INTER_AREA, up to rounding. OpenCV itself reduces fast only by a factor of two."""
    rows, columns = rgb.shape[:2]
    resized: Any
    if width > columns or height > rows or (2 * height, 2 * width) == (rows, columns):
        resized = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    else:
        resized = cv2.convertScaleAbs(area_means(rgb, width, height))
    return np.asarray(resized)


def area_means(rgb: Pixels, width: int, height: int) -> Array:
    """The same in float32, unrounded."""
    rows, columns = rgb.shape[:2]
    bands = _average_rows(rgb.reshape(rows, -1), height).reshape(height, columns, 3)
    turned = _average_rows(cv2.transpose(bands).reshape(columns, -1), width)
    return np.asarray(cv2.transpose(turned.reshape(width, height, 3)))


@summing_kernel
def _average_rows(rows: Array, count: int) -> Array:
    """Means over `count` equal bands."""
    means, step = np.zeros((count, rows.shape[1]), np.float32), len(rows) / count
    for band in range(count):
        top, bottom = band * step, (band + 1) * step
        for y in range(int(top), min(int(bottom) + 1, len(rows))):
            share = np.float32((min(y + 1, bottom) - max(y, top)) / step)
            for x in range(rows.shape[1]):
                means[band, x] += share * np.float32(rows[y, x])
    return means

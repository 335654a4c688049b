"""Resize by averaging over each new pixel's area."""

from typing import Any

import cv2
import numpy as np

from ..kernels.arrays import Array, Pixels
from ..kernels.compiling import fusing_kernel, summing_kernel


def resize(rgb: Pixels, width: int, height: int) -> Pixels:
    """OpenCV's INTER_AREA, up to rounding. OpenCV itself reduces fast only by a factor of two."""
    rows, columns = rgb.shape[:2]
    resized: Any
    if width > columns or height > rows or (2 * height, 2 * width) == (rows, columns):
        resized = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    else:
        resized = cv2.convertScaleAbs(area_means(rgb, width, height))
    return np.asarray(resized)


@fusing_kernel
def area_means(rgb: Pixels, width: int, height: int) -> Array:
    """The same in float32, unrounded. It makes one new row at a time, which stays in the cache."""
    rows = rgb.reshape(len(rgb), -1)
    (tops, down), (lefts, across) = _shares(len(rgb), height), _shares(rgb.shape[1], width)
    means = np.empty((height, width, 3), np.float32)
    band = np.empty(rows.shape[1], np.float32)
    for y in range(height):
        band[:] = 0
        for n in range(down.shape[1]):
            share, row = down[y, n], rows[tops[y] + n]
            if share > 0:
                for x in range(len(band)):
                    band[x] += share * np.float32(row[x])
        _average_pixels(band, lefts, across, means[y])
    return means


@fusing_kernel
def _average_pixels(row: Array, lefts: Array, shares: Array, means: Array) -> None:
    for x in range(len(means)):
        red = green = blue = np.float32(0)
        for n in range(shares.shape[1]):
            share, first = shares[x, n], 3 * (lefts[x] + n)
            # Unsigned indices spare the test for negative ones.
            red += share * row[np.uint32(first)]
            green += share * row[np.uint32(first + 1)]
            blue += share * row[np.uint32(first + 2)]
        means[x, 0], means[x, 1], means[x, 2] = red, green, blue


@summing_kernel
def _shares(length: int, count: int) -> tuple[Array, Array]:
    """For `count` equal spans of some pixels: each one's first, and the shares from there on.

    Each has as many shares as the longest needs, since a loop of one length is faster.
    """
    step = length / count
    most = min(int(np.ceil(step)) + 1, length)
    firsts, shares = np.empty(count, np.int64), np.empty((count, most), np.float32)
    for span in range(count):
        start, stop = span * step, (span + 1) * step
        firsts[span] = min(int(start), length - most)
        for n in range(most):
            pixel = firsts[span] + n
            shares[span, n] = max(min(pixel + 1, stop) - max(pixel, start), 0) / step
    return firsts, shares

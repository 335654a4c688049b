"""Whether two aligned pictures differ by more than their compression and resizing explain."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..kernels.arrays import Array
from ..kernels.compiling import summing_kernel
from .alignment import inverse

SMOOTH, SHARP = -Image.Resampling.BICUBIC, -Image.Resampling.LANCZOS
"""Beside OpenCV's methods of interpolation: Pillow's, which are as wide as the reduction."""
_AROUND = np.ones((5, 5), np.uint8)
_CELL, _FLAT, _STEEP = 8, 6, 48
_SPREAD = 0.2
"""Compression leaves most spots far below their limit. The grain of another shot does not."""


class Difference(NamedTuple):
    excess: float
    """The largest difference as a share of what is allowed. Above 1, the pictures differ."""
    noise: float
    """The typical difference in levels, away from flat areas and from edges that may be clipped."""


def resampled(
    plane: Array, window: Array, shape: tuple[int, ...], method: int | None = None
) -> Array:
    """A window of a plane at the size `shape`.

    Given no interpolation `method`, it is first blurred as far as a reduction needs.
    """
    (height, width), (rows, columns) = plane.shape, shape
    left, right, top, bottom = window.tolist()
    across, down = (right - left) * width / columns, (bottom - top) * height / rows
    x, y = left * width, top * height
    if max(abs(across - 1), abs(down - 1), abs(x - round(x)), abs(y - round(y))) < 1e-6:
        part = plane[max(round(y), 0) : round(y) + rows, max(round(x), 0) : round(x) + columns]
        if part.shape == shape:
            return part
    if method is not None and method < 0:
        if min(left, top) >= 0 and max(right, bottom) <= 1:
            box = x, y, right * width, bottom * height
            return np.asarray(Image.fromarray(plane).resize((columns, rows), -method, box))
        method = None
    if method is None and (factor := int(min(across, down) / 2)) > 1:
        size = max(width // factor, 1), max(height // factor, 1)
        return resampled(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), window, shape)
    if method is None and across > 1.25:
        blur = 0.33 * (across**2 - 1) ** 0.5
        plane = cv2.GaussianBlur(plane, (2 * int(2 * blur + 0.9) + 1,) * 2, blur)
    matrix = np.array([[across, 0, x + across / 2 - 0.5], [0, down, y + down / 2 - 0.5]])
    flags = (cv2.INTER_LINEAR if method is None else method) | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(plane, matrix, (columns, rows), None, flags, cv2.BORDER_REPLICATE)
    )


def overlap(
    ours: Array, theirs: Array, window: Array, method: int | None = None
) -> tuple[Array, Array]:
    """What both planes show, on the grid of theirs."""
    sides = np.repeat(theirs.shape[::-1], 2)
    edges = np.clip(np.round(inverse(window) * sides), 0, sides)
    left, right, top, bottom = edges.astype(int).tolist()
    shown = resampled(ours, window, theirs.shape, method)
    return shown[top:bottom, left:right], theirs[top:bottom, left:right]


def difference(
    ours: Array, theirs: Array, step: float, slack: float, excused: Array | None = None
) -> Difference:
    """Compare two planes of one size at every spot, in every cell, and as a whole.

    `step` is how coarsely they were compressed. `slack` is the share of the contrast around a spot
    by which two ways of resampling may disagree there. `excused` is levels that do not count.
    """
    gaps: Array = cv2.GaussianBlur(cv2.subtract(ours, theirs, dtype=cv2.CV_32F), (5, 5), 0)
    if excused is not None:
        gaps -= np.clip(gaps, -excused, excused)
    # The lesser of the two contrasts, so that a mark on one picture cannot excuse itself.
    contrast = cv2.min(*(cv2.morphologyEx(p, cv2.MORPH_GRADIENT, _AROUND) for p in (ours, theirs)))
    # Ringing is clipped at black and white, which shifts the mean beside steep edges.
    ringing = 0 if slack else 0.4 * step
    allowed = np.array([2.5 + 0.75 * step, 1.2 + 0.25 * step, slack, ringing], np.float32)
    return Difference(*_measure(gaps, contrast, allowed))


@summing_kernel
def _measure(gaps: Array, contrast: Array, allowed: Array) -> tuple[float, float]:
    (rows, columns), (at_spot, in_cell, slack, ringing) = gaps.shape, allowed
    worst, shares, sums, limits = np.zeros((4, columns), np.float32)
    cell = sizes = squares = busy = 0.0
    for row in range(rows):
        for x in range(columns):
            play = slack * np.float32(contrast[row, x])
            rings = ringing * np.float32(contrast[row, x] >= _STEEP)
            share = abs(gaps[row, x]) / (at_spot + play + rings)
            worst[x] = share if share > worst[x] else worst[x]
            shares[x] += share * share
            sums[x] += gaps[row, x]
            limits[x] += in_cell + rings + play * np.float32(0.25)
        if row % _CELL == _CELL - 1:
            for left in range(0, columns - _CELL + 1, _CELL):
                total = limit = 0.0
                for x in range(left, left + _CELL):
                    total, limit = total + sums[x], limit + limits[x]
                cell = max(cell, abs(total) / limit)
            sums[:], limits[:] = 0, 0
        for x in range(columns if row % 4 == 0 else 0):
            counts = np.float32(_FLAT < contrast[row, x] < _STEEP)
            sizes, busy = sizes + counts * abs(gaps[row, x]), busy + float(counts)
            squares += counts * gaps[row, x] ** 2
    spread = (shares.sum() / gaps.size) ** 0.5 / _SPREAD
    # The mean size caps the root mean square, which a few clipped colors would drive up.
    noise = min((squares / max(busy, 1)) ** 0.5, 1.35 * sizes / max(busy, 1))
    return max(float(worst.max()), cell, float(spread)), noise

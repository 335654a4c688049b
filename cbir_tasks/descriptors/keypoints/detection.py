"""Find blobs at every scale: the peaks of the Hessian's determinant (Lindeberg, 1998)."""

from collections.abc import Iterator

import cv2
import numpy as np

from ...kernels.arrays import Array
from ...kernels.compiling import kernel, summing_kernel

_STEPS = 3
"""Levels in which the blur doubles."""
_SIGMAS = 1.3 * 2 ** (np.arange(_STEPS + 2) / _STEPS)
_CAMERA_SIGMA = 0.5
_MARGIN = 4
_FAINTEST = 0.5
"""The least response, in squared gray levels. Below it lies the noise of JPEG."""


def octaves(gray: Array) -> Iterator[Array]:
    """Float32 stacks of `levels x rows x columns`, each half as wide as the one before."""
    first = _blur(gray, _CAMERA_SIGMA, _SIGMAS[0])
    while min(first.shape) > 3 * _MARGIN:
        levels = np.empty((len(_SIGMAS), *first.shape), np.float32)
        levels[0] = first
        for level in range(1, len(levels)):
            _blur(levels[level - 1], _SIGMAS[level - 1], _SIGMAS[level], levels[level])
        yield levels
        first = levels[_STEPS, ::2, ::2]


def _blur(pixels: Array, have: float, want: float, out: Array | None = None) -> Array:
    sigma = (want**2 - have**2) ** 0.5
    side = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(pixels, (side, side), sigma, dst=out)


@kernel
def blobs(levels: Array) -> Array:
    """Rows of x, y, sigma, level and response, in the octave's own pixels."""
    responses = _responses(levels)
    _, height, width = levels.shape
    found, count = np.empty((_STEPS * height * width // 4, 5), np.float32), 0
    peaks = np.zeros(width, np.bool_)
    for level in range(1, _STEPS + 1):
        plane = responses[level]
        for y in range(_MARGIN, height - _MARGIN):
            _mark_peaks(plane[y - 1], plane[y], plane[y + 1], peaks)
            for x in range(_MARGIN, width - _MARGIN):
                if peaks[x] and _tops_other_levels(responses, level, y, x):
                    peak = plane[y, x]
                    finer, coarser = responses[level - 1, y, x], responses[level + 1, y, x]
                    found[count, 0] = x + vertex(plane[y, x - 1], peak, plane[y, x + 1])
                    found[count, 1] = y + vertex(plane[y - 1, x], peak, plane[y + 1, x])
                    found[count, 2] = _SIGMAS[level] * 2 ** (vertex(finer, peak, coarser) / _STEPS)
                    found[count, 3], found[count, 4] = level, peak
                    count += 1
    return found[:count].copy()


@summing_kernel
def _responses(levels: Array) -> Array:
    """sigma^4 (Lxx Lyy - Lxy^2), which does not change when a picture is enlarged."""
    responses = np.zeros_like(levels)
    for level in range(len(levels)):
        weight = np.float32(_SIGMAS[level] ** 4)
        for y in range(1, levels.shape[1] - 1):
            above, row, below = levels[level, y - 1], levels[level, y], levels[level, y + 1]
            out = responses[level, y]
            for x in range(len(row) - 2):
                twice = row[x + 1] + row[x + 1]
                xx, yy = row[x] + row[x + 2] - twice, above[x + 1] + below[x + 1] - twice
                xy = (above[x] + below[x + 2] - above[x + 2] - below[x]) * np.float32(0.25)
                out[x + 1] = weight * (xx * yy - xy * xy)
    return responses


@kernel
def _mark_peaks(above: Array, row: Array, below: Array, peaks: Array) -> None:
    """It has no branch, so that it compiles to vector code."""
    for x in range(len(row) - 2):
        value = row[x + 1]
        peaks[x + 1] = (
            (value > np.float32(_FAINTEST))
            & ((value > above[x]) & (value > above[x + 1]) & (value > above[x + 2]))
            & ((value > row[x]) & (value >= row[x + 2]))
            & ((value >= below[x]) & (value >= below[x + 1]) & (value >= below[x + 2]))
        )


@kernel
def _tops_other_levels(responses: Array, level: int, y: int, x: int) -> bool:
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            rival = max(responses[level - 1, row, column], responses[level + 1, row, column])
            if rival >= responses[level, y, x]:
                return False
    return True


@kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three evenly spaced values tops, from -0.5 to 0.5."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-12)

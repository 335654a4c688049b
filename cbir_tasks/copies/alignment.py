"""Whether one miniature is a lightly cropped copy of another."""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel, summing_kernel

_STEPS = 8
_MOST_CUT = 0.22
"""The share of a side that a crop may take from one edge."""
_NOISE = 0.25
"""The variance of gray values that compression alone may add."""


@kernel
def mismatches(miniatures: Array, lefts: Array, rights: Array) -> Array:
    """For each pair, what differs once they are aligned: 0 for copies, about 1 for strangers."""
    results = np.empty(len(lefts))
    for n in range(len(lefts)):
        a, b = miniatures[lefts[n]], miniatures[rights[n]]
        results[n] = min(_mismatch(a, b), _mismatch(b, a))
    return results


@summing_kernel
def _mismatch(whole: Array, part: Array) -> float:
    """Move the four edges of a window on `whole` by Gauss-Newton until it shows `part`."""
    side = len(whole)
    edges = np.array([0.0, side, 0.0, side])
    shown, slopes = np.empty((side, side)), np.empty((4, side, side))
    normal = np.empty((4, 5))
    for _ in range(_STEPS):
        _sample(whole, edges, shown, slopes)
        for i in range(4):
            for j in range(i + 1):
                normal[i, j] = normal[j, i] = _dot(slopes[i], slopes[j])
            normal[i, i] += 10.0
            normal[i, 4] = _dot(slopes[i], part) - _dot(slopes[i], shown)
        for i in range(4):  # Gauss-Jordan, which a positive definite matrix allows without pivots.
            for j in range(4):
                factor = normal[j, i] / normal[i, i] if j != i else 0.0
                for column in range(5):
                    normal[j, column] -= factor * normal[i, column]
        for i in range(4):
            start = side * (i % 2)
            moved = edges[i] + normal[i, 4] / normal[i, i] - start
            edges[i] = start + min(max(moved, -_MOST_CUT * side), _MOST_CUT * side)
    _sample(whole, edges, shown, slopes)

    # Differences between blocks of 2 x 2 weigh detail, in which like pictures still differ.
    error = total = shift = 0.0
    for y in range(side - 3):
        for x in range(side - 3):
            for dy, dx in ((0, 2), (2, 0)):
                ours = _block(shown, y + dy, x + dx) - _block(shown, y, x)
                theirs = _block(part, y + dy, x + dx) - _block(part, y, x)
                error += (ours - theirs) ** 2
                total += ours**2 + theirs**2 + 2 * _NOISE
            shift += (shown[y, x] - part[y, x]) / (side - 3) ** 2
    return error / total + (shift / 255) ** 2


@summing_kernel
def _sample(image: Array, edges: Array, shown: Array, slopes: Array) -> None:
    """The window by bilinear interpolation, and how it changes with each edge."""
    side = len(image)
    for row in range(side):
        v = (row + 0.5) / side
        y = min(max(edges[2] + v * (edges[3] - edges[2]) - 0.5, 0), side - 1)
        top = min(int(y), side - 2)
        for column in range(side):
            u = (column + 0.5) / side
            x = min(max(edges[0] + u * (edges[1] - edges[0]) - 0.5, 0), side - 1)
            left = min(int(x), side - 2)
            a, b = image[top, left], image[top, left + 1]
            c, d = image[top + 1, left], image[top + 1, left + 1]
            upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
            across, down = b - a + (y - top) * (d - c - b + a), lower - upper
            shown[row, column] = upper + (y - top) * down
            slopes[0, row, column], slopes[1, row, column] = across * (1 - u), across * u
            slopes[2, row, column], slopes[3, row, column] = down * (1 - v), down * v


@summing_kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a.flat[i] * b.flat[i]
    return total


@summing_kernel
def _block(image: Array, y: int, x: int) -> float:
    return float(image[y, x] + image[y, x + 1] + image[y + 1, x] + image[y + 1, x + 1]) / 4

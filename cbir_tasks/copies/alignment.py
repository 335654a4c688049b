"""Find the window of one picture that another shows.

A window is its left, right, top and bottom edge, as fractions of the picture that it lies on.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel, summing_kernel

_MOST_CUT = 0.22
"""The share of a side that a crop may take from one edge."""
_NOISE = 0.25
"""The variance of gray values that compression alone may add."""
STRANGE = 0.25
"""Pictures whose miniatures mismatch by more are not worth a closer look."""
_PATIENCE = 4
_SETTLED = 0.03
"""The move of an edge, in pixels, at which fitting stops."""


@kernel
def whole_window() -> Array:
    return np.array([0.0, 1.0, 0.0, 1.0])


@kernel
def inverse(window: Array) -> Array:
    """Where the picture lies in its window."""
    left, right, top, bottom = window
    wide, tall = right - left, bottom - top
    return np.array([-left / wide, (1 - left) / wide, -top / tall, (1 - top) / tall])


@kernel
def mismatches(
    lefts: Array, left_rows: Array, orders: Array, turns: Array, rights: Array, right_rows: Array
) -> Array:
    """For pairs of flattened miniatures, of which the left is turned, what `align` finds.

    A left row's pairs come together, the likeliest first. After a few strangers in a row, the rest
    are passed over and get infinity.
    """
    results, side, strangers = np.full(len(turns), np.inf), round(lefts.shape[1] ** 0.5), 0
    for n in range(len(turns)):
        if n and left_rows[n] != left_rows[n - 1]:
            strangers = 0
        if strangers < _PATIENCE:
            ours, theirs = lefts[left_rows[n]][orders[turns[n]]], rights[right_rows[n]]
            results[n] = align(ours.reshape(side, side), theirs.reshape(side, side))[0]
            strangers = strangers + 1 if results[n] > STRANGE else 0
    return results


@kernel
def align(ours: Array, theirs: Array) -> tuple[float, Array]:
    """The mismatch of two miniatures, and the window on ours that theirs shows.

    The mismatch is 0 for copies, and about 1 for strangers.
    """
    window = fit_window(ours, theirs, whole_window(), 3, 2)
    mismatch = _mismatch(ours, theirs, window)
    if mismatch > 2 * STRANGE:
        return mismatch, window
    window = fit_window(ours, theirs, window, 5, 2)
    mismatch = _mismatch(ours, theirs, window)
    if (window[1] - window[0]) * (window[3] - window[2]) > 1:
        # What lies outside a picture is unknown, so the fit is better from the other side.
        window = fit_window(theirs, ours, inverse(window), 4, 1)
        return _mismatch(theirs, ours, window), inverse(window)
    return mismatch, window


@summing_kernel
def fit_window(whole: Array, part: Array, start: Array, steps: int, stride: int) -> Array:
    """Move the edges of a window on `whole` by Gauss-Newton until it shows `part`.

    Both are gray, and at least 2 x 2. One in `stride` pixels of `part` is looked at.
    """
    window, (rows, columns), (height, width) = start.copy(), part.shape, whole.shape
    normal, slopes = np.empty((4, 5)), np.empty((5, columns), np.float32)
    for _ in range(steps):
        normal[:] = 0
        for row in range(rows):
            v, count = (row + 0.5) / rows, 0
            y = (window[2] + v * (window[3] - window[2])) * height - 0.5
            for column in range(row * 7 % stride, columns, stride):
                u = (column + 0.5) / columns
                x = (window[0] + u * (window[1] - window[0])) * width - 0.5
                if -0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5:
                    shown, across, down = _sample(whole, x, y)
                    slopes[0, count], slopes[1, count] = across * (1 - u), across * u
                    slopes[2, count], slopes[3, count] = down * (1 - v), down * v
                    slopes[4, count] = part[row, column] - shown
                    count += 1
            for n in range(count):
                for i in range(4):
                    for j in range(5):
                        normal[i, j] += slopes[i, n] * slopes[j, n]
        for i in range(4):
            normal[i, i] += 10.0
        for i in range(4):  # Gauss-Jordan, which a positive definite matrix allows without pivots.
            for j in range(4):
                factor = normal[j, i] / normal[i, i] if j != i else 0.0
                for column in range(5):
                    normal[j, column] -= factor * normal[i, column]
        most = 0.0
        for i in range(4):
            pixels = normal[i, 4] / normal[i, i]
            moved = window[i] + pixels / (width if i < 2 else height) - i % 2
            window[i], most = i % 2 + min(max(moved, -_MOST_CUT), _MOST_CUT), max(most, abs(pixels))
        if most < _SETTLED:
            break
    return window


@summing_kernel
def _mismatch(whole: Array, part: Array, window: Array) -> float:
    side = len(part)
    shown = np.empty((side, side), np.float32)
    for row in range(side):
        y = (window[2] + (row + 0.5) / side * (window[3] - window[2])) * side - 0.5
        for column in range(side):
            x = (window[0] + (column + 0.5) / side * (window[1] - window[0])) * side - 0.5
            shown[row, column] = _sample(whole, x, y)[0]
    # Differences between blocks of 2 x 2 weigh detail, in which like pictures still differ.
    ours, theirs = _blocks(shown), _blocks(part)
    error = total = shift = 0.0
    for row in range(side - 3):
        for column in range(side - 3):
            for down, across in ((0, 2), (2, 0)):
                a = ours[row + down, column + across] - ours[row, column]
                b = theirs[row + down, column + across] - theirs[row, column]
                error += (a - b) ** 2
                total += a**2 + b**2 + 2 * _NOISE
            shift += shown[row, column] - part[row, column]
    return error / total + (shift / (side - 3) ** 2 / 255) ** 2


@summing_kernel
def _sample(image: Array, x: float, y: float) -> tuple[float, np.floating, np.floating]:
    """The value by bilinear interpolation, and its slopes across and down."""
    height, width = image.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    left, top = min(int(x), width - 2), min(int(y), height - 2)
    a, b = np.float32(image[top, left]), np.float32(image[top, left + 1])
    c, d = np.float32(image[top + 1, left]), np.float32(image[top + 1, left + 1])
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return upper + (y - top) * (lower - upper), b - a + (y - top) * (d - c - b + a), lower - upper


@summing_kernel
def _blocks(image: Array) -> Array:
    blocks = np.empty((len(image) - 1, len(image) - 1), np.float32)
    for y in range(len(blocks)):
        for x in range(len(blocks)):
            blocks[y, x] = (
                image[y, x] + image[y, x + 1] + image[y + 1, x] + image[y + 1, x + 1]
            ) / 4
    return blocks

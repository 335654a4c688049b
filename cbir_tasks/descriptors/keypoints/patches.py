"""The directions of a blob, and the gradients around it, as in SIFT (Lowe, 2004).

Both are taken from a small patch that is sampled at the blob's scale, so that a large blob costs
no more than a small one.
"""

import numpy as np

from ...kernels.arrays import Array
from ...kernels.compiling import summing_kernel
from .detection import vertex

CELLS, DIRECTIONS = 4, 8

_SIDE = 20
"""Gradients along a patch: four for each cell, and half a cell beyond each edge."""
_STEP = 0.9
"""Sigmas between two samples."""
_OFFSETS = np.arange(_SIDE) - (_SIDE - 1) / 2
_CENTERS = 4 * (np.arange(CELLS) - (CELLS - 1) / 2)
_TENTS = np.maximum(0, 1 - abs(_OFFSETS - _CENTERS[:, None]) / 4)
_SHARES = (_TENTS * np.exp(-(_OFFSETS**2) / 200)).astype(np.float32)
"""The share of each row or column of gradients in each row or column of cells."""

_CORE, _BINS = 12, 36
_BELL = np.exp(-((np.arange(_CORE) - (_CORE - 1) / 2) ** 2) / (2 * 2.4**2))
_CORE_WEIGHTS = np.outer(_BELL, _BELL).astype(np.float32).ravel()


@summing_kernel
def directions(levels: Array, blobs: Array, rival: float) -> Array:
    """Each blob's main gradient direction in turns, and its second: NaN unless it reaches `rival`
    times the strength of the first."""
    turns = np.full((len(blobs), 2), np.nan, np.float32)
    patch, polar = np.empty((_CORE + 2, _CORE + 2), np.float32), np.empty((2, _CORE**2), np.float32)
    votes, smooth = np.empty(_BINS + 6, np.float32), np.empty(_BINS + 2, np.float32)
    for number in range(len(blobs)):
        _gradients(levels, blobs[number], 0.0, patch, polar)
        votes[:] = 0
        for i in range(_CORE**2):
            place, weight = polar[1, i] * _BINS, polar[0, i] * _CORE_WEIGHTS[i]
            low = int(place)
            votes[3 + low % _BINS] += weight * (low + 1 - place)
            votes[3 + (low + 1) % _BINS] += weight * (place - low)
        for i in range(3):
            votes[i], votes[_BINS + 3 + i] = votes[_BINS + i], votes[3 + i]
        for i in range(_BINS + 2):
            near, far = votes[i + 1] + votes[i + 3], votes[i] + votes[i + 4]
            smooth[i] = 6 * votes[i + 2] + 4 * near + far
        top, second = smooth[1:-1].max(), 0.0
        for i in range(_BINS):
            before, peak, after = smooth[i], smooth[i + 1], smooth[i + 2]
            if before < peak >= after:
                turn = (i + vertex(before, peak, after)) / _BINS % 1
                if peak == top and np.isnan(turns[number, 0]):
                    turns[number, 0] = turn
                elif peak > max(second, rival * top):
                    turns[number, 1], second = turn, peak
    return turns


@summing_kernel
def histograms(levels: Array, blobs: Array, turns: Array) -> Array:
    """Gradients by `blobs x CELLS x CELLS x DIRECTIONS`, with each patch turned upright."""
    found = np.zeros((len(blobs), CELLS, CELLS * DIRECTIONS), np.float32)
    patch, polar = np.empty((_SIDE + 2, _SIDE + 2), np.float32), np.empty((2, _SIDE**2), np.float32)
    split = np.empty((_SIDE, _SIDE * DIRECTIONS), np.float32)
    band = np.empty(_SIDE * DIRECTIONS, np.float32)
    flat = split.reshape(-1)
    for number in range(len(blobs)):
        _gradients(levels, blobs[number], turns[number], patch, polar)
        flat[:] = 0
        for i in range(_SIDE**2):
            place = polar[1, i] * np.float32(DIRECTIONS)
            low = np.int32(place)
            upper = polar[0, i] * (place - np.float32(low))
            flat[i * DIRECTIONS + low % DIRECTIONS] = polar[0, i] - upper
            flat[i * DIRECTIONS + (low + 1) % DIRECTIONS] = upper
        for row in range(CELLS):
            band[:] = 0
            for y in range(4 * row, 4 * row + 8):
                share, line = _SHARES[row, y], split[y]
                for i in range(len(band)):
                    band[i] += share * line[i]
            for column in range(CELLS):
                for direction in range(DIRECTIONS):
                    total = np.float32(0)
                    for x in range(4 * column, 4 * column + 8):
                        total += _SHARES[column, x] * band[x * DIRECTIONS + direction]
                    found[number, row, column * DIRECTIONS + direction] = total
    return found.reshape(len(blobs), CELLS, CELLS, DIRECTIONS)


@summing_kernel
def _gradients(levels: Array, blob: Array, turn: float, patch: Array, polar: Array) -> None:
    """Fill `patch` with samples around the blob, and `polar` with lengths and turns of slopes."""
    pixels, side = levels[int(blob[3])], len(patch)
    right, bottom = np.float32(pixels.shape[1] - 1.001), np.float32(pixels.shape[0] - 1.001)
    cos = np.float32(_STEP * blob[2] * np.cos(2 * np.pi * turn))
    sin = np.float32(_STEP * blob[2] * np.sin(2 * np.pi * turn))
    middle, zero, one = np.float32((side - 1) / 2), np.float32(0), np.uint32(1)
    for row in range(side):
        for column in range(side):
            u, v = np.float32(column) - middle, np.float32(row) - middle
            x = min(max(blob[0] + cos * u - sin * v, zero), right)
            y = min(max(blob[1] + sin * u + cos * v, zero), bottom)
            i, j = np.uint32(y), np.uint32(x)
            down, across = y - np.float32(i), x - np.float32(j)
            above = pixels[i, j] + across * (pixels[i, j + one] - pixels[i, j])
            below = pixels[i + one, j] + across * (pixels[i + one, j + one] - pixels[i + one, j])
            patch[row, column] = above + down * (below - above)
    inner, lengths, turns = side - 2, polar[0], polar[1]
    for row in range(inner):
        for column in range(inner):
            lengths[row * inner + column] = patch[row + 1, column + 2] - patch[row + 1, column]
            turns[row * inner + column] = patch[row + 2, column + 1] - patch[row, column + 1]
    for k in range(len(lengths)):
        dx, dy = lengths[k], turns[k]
        lengths[k], turns[k] = np.sqrt(dx * dx + dy * dy), _turn(dx, dy)


@summing_kernel
def _turn(dx: float, dy: float) -> float:
    """atan2 in turns from 0 to 1, within a third of a degree. The library's is not vector code."""
    ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(1e-12))
    turn = ratio * (np.float32(0.125) + np.float32(0.0435) * (np.float32(1) - ratio))
    turn = np.float32(0.25) - turn if abs(dy) > abs(dx) else turn
    turn = np.float32(0.5) - turn if dx < 0 else turn
    return float(np.float32(1) - turn if dy < 0 else turn)

"""Gray-level co-occurrence matrices."""

import numpy as np
from numpy import uint16, uint64

from ...kernels.arrays import Array
from ...kernels.compiling import kernel

_CHUNK, _FEW_LEVELS = 1024, 20


@kernel
def cooccurrence(gray: Array, mask: Array | None, levels: int, distance: int) -> Array:
    """Symmetric shares of level pairs at 0, 45, 90 and 135 degrees: `4 x levels x levels`.

    With a mask, both pixels of a pair must lie in it. A direction with no pair is all zero.
    """
    # One more level stands for "outside". With a border of it, the image is one long row.
    side, stride = levels + 1, gray.shape[1] + distance
    length = len(gray) * stride
    padded = np.full(length + distance * (stride + 1), levels, np.uint16)
    for y in range(len(gray)):
        for x in range(gray.shape[1]):
            level = uint16(gray[y, x] * uint16(levels)) >> 8
            padded[uint64(y * stride + x)] = level if mask is None or mask[y, x] else levels

    # With few levels, one count of a pixel and two neighbors serves two directions.
    depth = side if side <= _FEW_LEVELS else 1
    shifts = distance * np.array([1, stride + 1, stride, stride - 1])
    pairs = np.zeros((4, side, side), np.int32)
    for d in range(0, 4, 1 if depth == 1 else 2):
        other = d if depth == 1 else d + 1
        counts = _triples(padded, length, shifts[d], shifts[other], side, depth)
        for i in range(levels):
            for j in range(side):
                for k in range(depth):
                    count = counts[uint64((i * side + j) * depth + k)]
                    pairs[d, i, j] += count
                    pairs[other, i, k] += count if depth > 1 else 0

    shares = np.empty((4, levels, levels))
    for d in range(4):
        scale = 1 / max(2 * float(pairs[d, :levels, :levels].sum()), 1)
        for i in range(levels):
            for j in range(levels):
                shares[d, i, j] = (pairs[d, i, j] + pairs[d, j, i]) * scale
    return shares


@kernel
def _triples(row: Array, length: int, first: int, second: int, side: int, depth: int) -> Array:
    """Flat `side x side x depth` counts of a level with those `first` and `second` places on."""
    # Two tables in turn, so that equal neighbors do not wait for each other.
    size = side * side * depth
    counts, cells = np.zeros(2 * size, np.int32), np.empty(_CHUNK, np.uint32)
    turns = (np.arange(_CHUNK) % 2 * size).astype(np.uint32)
    for start in range(0, length, _CHUNK):
        a, b, c = row[start:], row[start + first :], row[start + second :]
        count = min(_CHUNK, length - start)
        for i in range(count):
            cells[i] = turns[i] + (a[i] * side + b[i]) * depth + (c[i] if depth > 1 else 0)
        for i in range(count):
            counts[cells[i]] += 1
    for i in range(size):
        counts[i] += counts[uint64(size + i)]
    return counts

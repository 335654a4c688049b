"""Gray-level co-occurrence matrices."""

import numpy as np
from numpy import uint32

from ...arrays import Array
from ...jit import kernel


@kernel
def cooccurrence(gray: Array, mask: Array | None, levels: int, distance: int) -> Array:
    """Symmetric shares of level pairs at 0, 45, 90 and 135 degrees: `4 x levels x levels`.

    With a mask, both pixels of a pair must lie in it. A direction with no pair is all zero.
    """
    height, width = gray.shape
    # One more level stands for "outside": a border of it spares the loop all edge cases.
    side, stride = levels + 1, width + distance
    padded = np.full((height + distance + 1) * stride + 2, levels, np.uint16)
    for y in range(height):
        source, target = gray[y], padded[y * stride :]
        for x in range(width):
            target[x] = np.uint16(source[x] * levels) >> 8
        if mask is not None:
            for x in range(width):
                target[x] = target[x] if mask[y, x] else levels

    shifts = (distance, distance * (stride + 1), distance * stride, distance * (stride - 1))
    # Even and odd pixels count apart, so that equal neighbors do not wait for each other.
    counts = np.zeros(8 * side * side, np.int32)
    even = (width + 1) // 2 * 2
    cells = np.empty((4, even), np.uint32)
    offsets = (np.arange(even) % 2 * side * side).astype(np.uint32)
    for y in range(height):
        here = padded[y * stride :]
        for d in range(4):
            there, row, base = here[shifts[d] :], cells[d], 2 * d * side * side
            for x in range(even):
                row[x] = uint32(base + offsets[x] + here[x] * side + there[x])
        for x in range(even):
            for d in range(4):
                counts[cells[d, x]] += 1

    pairs = counts.reshape(4, 2, side, side)
    shares = np.zeros((4, levels, levels))
    for d in range(4):
        for i in range(levels):
            for j in range(levels):
                shares[d, i, j] = (
                    pairs[d, 0, i, j] + pairs[d, 1, i, j] + pairs[d, 0, j, i] + pairs[d, 1, j, i]
                )
        shares[d] /= max(shares[d].sum(), 1)
    return shares

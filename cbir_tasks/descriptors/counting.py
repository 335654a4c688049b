"""Histograms of bytes."""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel


@kernel
def count_bytes(values: Array) -> Array:
    """How often each of the 256 values occurs in a flat uint8 array."""
    # Neighbors are often equal; four tables keep each increment from waiting for the last.
    counts = np.zeros((4, 256), np.int32)
    for i in range(values.size // 4):
        for lane in range(4):
            counts[lane, values[4 * i + lane]] += 1
    for value in values[values.size // 4 * 4 :]:
        counts[0, value] += 1
    total: Array = counts[0] + counts[1] + counts[2] + counts[3]
    return total

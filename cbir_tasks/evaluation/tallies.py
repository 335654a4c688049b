"""Loops over the ranks of relevant images.

Query `q` found its relevant images at `ranks[offsets[q] : offsets[q + 1]]`, ascending from 1.
`found[q]` is how many of them a sum takes in.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel, summing_kernel


@kernel
def count_within(offsets: Array, ranks: Array, cutoffs: Array) -> Array:
    """How many ranks of each query are at most its cutoff."""
    found = np.zeros(len(cutoffs), np.int64)
    for q in range(len(cutoffs)):
        low, high = offsets[q], min(offsets[q + 1], offsets[q] + cutoffs[q])
        while low < high:
            middle = (low + high) >> 1
            if ranks[middle] <= cutoffs[q]:
                low = middle + 1
            else:
                high = middle
        found[q] = low - offsets[q]
    return found


@summing_kernel
def sum_precisions(offsets: Array, ranks: Array, found: Array) -> Array:
    """The sum of the precisions at the relevant images."""
    sums = np.zeros(len(found))
    for q in range(len(found)):
        hits = ranks[offsets[q] : offsets[q] + found[q]]
        total = 0.0
        for j in range(len(hits)):
            total += np.int32(j + 1) / hits[j]
        sums[q] = total
    return sums


@summing_kernel
def sum_trapezoids(offsets: Array, ranks: Array) -> Array:
    """The sum of the means of the precisions just before and at each relevant image."""
    sums = np.zeros(len(offsets) - 1)
    for q in range(len(sums)):
        for j, rank in enumerate(ranks[offsets[q] : offsets[q + 1]]):
            sums[q] += ((j / (rank - 1) if rank > 1 else 1.0) + (j + 1) / rank) / 2
    return sums


@kernel
def sum_ranks(offsets: Array, ranks: Array, found: Array) -> Array:
    """The sum of the ranks."""
    sums = np.zeros(len(found), np.int64)
    for q in range(len(found)):
        for j in range(offsets[q], offsets[q] + found[q]):
            sums[q] += ranks[j]
    return sums


@kernel
def sum_discounted(offsets: Array, ranks: Array, gains: Array | None, found: Array) -> Array:
    """The sum of gain / log2(rank + 1). Without gains, each is 1."""
    sums = np.zeros(len(found))
    for q in range(len(found)):
        for j in range(offsets[q], offsets[q] + found[q]):
            sums[q] += (1.0 if gains is None else gains[j]) / np.log2(ranks[j] + 1.0)
    return sums


@kernel
def sum_curves(offsets: Array, ranks: Array, levels: int, depth: int) -> tuple[Array, Array]:
    """Over all queries: interpolated precision at each level of recall, and hits at each rank."""
    precisions, hits_at = np.zeros(levels), np.zeros(depth)
    for q in range(len(offsets) - 1):
        hits = ranks[offsets[q] : offsets[q + 1]]
        for j in range(len(hits)):
            if hits[j] > depth:
                break
            hits_at[hits[j] - 1] += 1
        best, j = np.int64(0), len(hits)
        for level in range(levels - 1, -1, -1):
            # trec_eval's way of rounding a level up to a number of images.
            needed = max(1, int(level / (levels - 1) * len(hits) + 0.9))
            # The bits of positive floats order as they do, and integers' maxima use SIMD.
            for n in range(np.uint64(needed), np.uint64(j + 1)):
                precision = np.float64(np.int32(n) / hits[n - np.uint64(1)])
                best = np.maximum(best, precision.view(np.int64))
            j = min(j, needed - 1)
            precisions[level] += np.int64(best).view(np.float64)
    return precisions, hits_at

"""Keys that put images in their one true order, and heaps of the nearest.

A key is the bits of a float32 distance, then the image's place among ties. Distances are never
negative, so their bits order as they do.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel
from ..kernels.simd import MASK_BITS, mask_below, trailing_zeros
from .index import Neighbors

NOBODY = 2**31 - 1
"""In place of a tie: a key that only marks a distance."""


def make_keys(distances: Array, ties: Array | int) -> Array:
    keys: Array = distances.view(np.int32).astype(np.int64) << 32 | ties
    return keys


def as_float32(limit: float) -> np.float32:
    return np.float32(abs(limit) if limit < 1e38 else np.inf)


def empty_heaps(count: int, k: int, limit: float | Array = np.inf) -> Array:
    """Heaps that will admit distances up to `limit`, which may be float32 with one for each."""
    limits = limit if isinstance(limit, np.ndarray) else np.array([as_float32(limit)])
    return np.full((count, k), make_keys(limits, NOBODY)[:, None])


def order_ties(hashes: Array) -> tuple[Array, Array]:
    """Each row's place in the order of its 32-bit hash, and the row at each place."""
    keys = np.empty((len(hashes), 2), "<u4")
    keys[:, 0], keys[:, 1] = np.arange(len(hashes), dtype=np.uint32), hashes
    keys.view("<u8").sort(axis=0)  # Sorting values is several times as fast as `argsort`.
    by_tie, ties = keys[:, 0].astype(np.int32), np.empty(len(hashes), np.int32)
    ties[by_tie] = np.arange(len(hashes), dtype=np.int32)
    return ties, by_tie


def read_keys(keys: Array, by_tie: Array) -> Neighbors:
    ties = keys & NOBODY
    rows = np.where(ties == NOBODY, -1, by_tie[np.minimum(ties, len(by_tie) - 1)])
    return Neighbors(rows, (keys >> 32).astype(np.int32).view(np.float32))


@kernel
def push(heap: Array, key: int) -> None:
    """Let a key that is less than the heap's greatest replace it."""
    parent, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap):
            child += heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


@kernel
def offer_line(bits: Array, ties: Array, heap: Array) -> None:
    """Push a line of distances, as int32, onto a heap."""
    address, whole = np.int64(bits.ctypes.data), len(ties) // MASK_BITS * MASK_BITS
    for start in range(0, len(ties), MASK_BITS):
        if start < whole:
            mask = mask_below(address + 4 * start, np.int32((heap[0] >> 32) + 1))[0]
        else:
            mask = ~(-1 << len(ties) - start)
        while mask:
            column, mask = start + trailing_zeros(mask), mask & (mask - 1)
            key = np.int64(bits[column]) << 32 | ties[column]
            if key < heap[0]:
                push(heap, key)


@kernel
def offer(table: Array, ties: Array, heaps: Array) -> None:
    """Push each line of a table onto its heap."""
    for q in range(len(heaps)):
        offer_line(table[q], ties, heaps[q])

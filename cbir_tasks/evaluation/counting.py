"""The exact ranks of a few marked images of each query, with no ranking ever made.

A marked image's rank is a count of the gallery's keys up to its own, and counts add across
blocks of the gallery.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from ..kernels.arrays import Array
from ..kernels.compiling import kernel
from ..kernels.simd import MASK_BITS, WINDOW, count_below, mask_below, trailing_zeros

LAST = np.iinfo(np.int64).max
"""A key beyond all others."""
_BATCH = 8 * MASK_BITS


class Counter(NamedTuple):
    """Query q has the places from `starts[q]` on: one for each marked image, and WINDOW spare."""

    starts: Array
    keys: Array
    """Those of the marked images in ascending order, and then LAST."""
    tallies: Array
    """How many images lie beyond the key before, up to this one."""
    firsts: Array
    """A query's marked distances span as many even cells as there are of them, from `lows` on.
    For each cell, this is how many of the keys lie in earlier ones."""
    lows: Array
    scales: Array


def new_counter(sizes: Array) -> Counter:
    """Room for so many marked images of each query. Fill in the keys, and then `divide` them."""
    starts = np.concatenate([[0], np.cumsum(sizes + WINDOW)])
    places = np.full(starts[-1], LAST), *np.zeros((2, starts[-1]), np.uint32)
    return Counter(starts, *places, *np.zeros((2, len(sizes)), np.float32))


@kernel
def join_keys(distances: Array, ties: Array, keys: Array) -> None:
    """Write the keys of a table of distances, as int32, into the first columns of `keys`."""
    for line in range(len(keys)):
        for column in range(len(ties)):
            keys[line, column] = np.int64(distances[line, column]) << 32 | ties[column]


@kernel
def _distance(key: int) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@kernel
def _cell(distance: np.float32, low: np.float32, scale: np.float32, cells: int) -> np.int32:
    # Float32 counts no further than 2**24. NaN, which stands for out of reach, goes last.
    place, top = (distance - low) * scale, np.float32(min(cells, 2**24) - 1)
    place = place if place < top else top
    return np.int32(place if place > 0 else np.float32(0))


@kernel
def divide(counter: Counter) -> None:
    """Lay out each query's cells, which shorten a search among its keys to a single step."""
    for q in range(len(counter.lows)):
        start, stop = counter.starts[q], counter.starts[q + 1] - WINDOW
        keys, firsts, count = counter.keys[start:stop], counter.firsts[start:], stop - start
        if not count:
            continue
        # Near copies would stretch the cells over distances where nothing else lies.
        counter.lows[q] = low = _distance(keys[count // 256])
        counter.scales[q] = scale = np.float32(count / max(_distance(keys[-1]) - low, 1e-25))
        cells = np.empty(count, np.uint32)
        for n in range(count):
            cells[n] = _cell(_distance(keys[n]), low, scale, count) + 1
        for n in range(count):
            firsts[cells[n]] = n + 1
        before = np.uint32(0)
        for cell in range(count):
            firsts[cell] = before = max(before, firsts[cell])


@kernel
def count_table(counter: Counter, table: Array, ties: Array, first: int) -> None:
    """Tally a table of distances, as int32, whose lines are the queries from `first` on."""
    near, places = np.empty(_BATCH, np.int64), np.empty(_BATCH, np.uint32)
    for line in range(len(table)):
        q = first + line
        start, count = counter.starts[q], counter.starts[q + 1] - counter.starts[q] - WINDOW
        if not count:
            continue
        keys, tally, firsts = counter.keys[start:], counter.tallies[start:], counter.firsts[start:]
        low, scale, address = counter.lows[q], counter.scales[q], uint64(keys.ctypes.data)
        beyond, bits = np.int32((keys[count - 1] >> 32) + 1), table[line, : len(ties)]
        for batch in range(0, len(ties), _BATCH):
            found = _keys_below(bits, ties, batch, beyond, near)
            # In separate passes, no load waits for another's miss of the cache.
            for n in range(found):
                places[n] = _cell(_distance(near[n]), low, scale, count)
            for n in range(found):
                place = uint64(firsts[places[n]])
                passed = count_below(address + uint64(8) * place, near[n])
                places[n] = place + passed
                if passed == WINDOW:
                    places[n] = _gallop(keys, count, place + passed - uint64(1), near[n])
            for n in range(found):
                tally[places[n]] += 1


@kernel
def _keys_below(bits: Array, ties: Array, start: int, beyond: np.int32, keys: Array) -> np.uint64:
    """Write a batch's keys with distances below `beyond`, or all where that is quicker."""
    count, address = min(_BATCH, len(bits) - start), np.int64(bits.ctypes.data)
    below = count
    if count == _BATCH:
        below = 0
        for stretch in range(start, start + _BATCH, MASK_BITS):
            below += mask_below(address + 4 * stretch, beyond)[1]
    if 2 * below > count:
        for n in range(uint64(count)):
            keys[n] = np.int64(bits[uint64(start) + n]) << 32 | ties[uint64(start) + n]
        return uint64(count)
    found = uint64(0)
    for stretch in range(start, start + _BATCH * (below > 0), MASK_BITS):
        mask = mask_below(address + 4 * stretch, beyond)[0]
        while mask:
            column = uint64(stretch + trailing_zeros(mask))
            keys[found] = np.int64(bits[column]) << 32 | ties[column]
            found, mask = found + uint64(1), mask & (mask - 1)
    return found


@kernel
def _gallop(keys: Array, count: int, below: int, key: int) -> int:
    """The first of the keys that is not less than `key`. It is usually just after `below`."""
    low, step = np.int64(below), 1
    while low + step < count and keys[low + step] < key:
        low, step = low + step, 2 * step
    while step > 1:
        step >>= 1
        low += step if low + step < count and keys[low + step] < key else 0
    return int(low + 1)


@kernel
def read_ranks(counter: Counter, offsets: Array, inverted: Array) -> Array:
    """Each query's ranks from its offset on: the marked ones or, if `inverted`, all the others."""
    ranks = np.empty(offsets[-1], np.int32)
    for q in range(len(inverted)):
        ours, rank, written = ranks[offsets[q] : offsets[q + 1]], np.int32(0), 0
        tallies = counter.tallies[counter.starts[q] : counter.starts[q + 1] - WINDOW]
        if not inverted[q]:
            for n in range(len(tallies)):
                ours[n] = rank = np.int32(rank + tallies[n])
            continue
        for passed in range(len(tallies) + 1):
            gap = tallies[passed] - 1 if passed < len(tallies) else len(ours) - written
            for n in range(uint64(written), uint64(written + gap)):
                ours[n] = np.int32(n) + np.int32(passed + 1)
            written += gap
    return ranks

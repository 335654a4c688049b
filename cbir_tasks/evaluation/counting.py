"""The exact ranks of a few marked images of each query, with no ranking ever made.

A marked image's rank is a count of the gallery's keys up to its own, and counts add across
blocks of the gallery.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from ..kernels.arrays import Array
from ..kernels.compiling import kernel
from ..kernels.panels import fetch_span
from ..kernels.simd import MASK_BITS, WINDOW, count_below, mask_below, trailing_zeros
from ..neighbors.keys import offer_line, push

_LAST = np.iinfo(np.int64).max
_BATCH = 16 * MASK_BITS


class Counter(NamedTuple):
    """Query q has the places from `starts[q]` on: one for each marked image, and WINDOW spare."""

    starts: Array
    keys: Array
    """Those of the marked images in ascending order."""
    bits: Array
    """The keys' distances alone, which take half the room in the processor's cache."""
    tallies: Array
    """How many images lie beyond the key before, up to this one."""
    firsts: Array
    """A query's marked distances span as many even cells as there are of them, from `lows` on.
    For each cell, this is how many of the keys lie in earlier ones."""
    lows: Array
    scales: Array

    def keys_of(self, query: int) -> Array:
        return self.keys[self.starts[query] : self.starts[query + 1] - WINDOW]


def new_counter(counts: Array) -> Counter:
    """Room for these marked images of each query. Write their keys, and then `divide` them."""
    starts = np.concatenate([[0], np.cumsum(counts + WINDOW)])
    keys, bits = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32)
    tallies, firsts = np.empty((2, starts[-1]), np.uint32)
    lows, scales = np.zeros((2, len(counts)), np.float32)
    return Counter(starts, keys, bits, tallies, firsts, lows, scales)


@kernel
def write_keys(
    table: Array, ties: Array, rows: Array, own: Array, keys: Array, ends: Array
) -> None:
    """Write each line's keys at its place in `ends`, and move that on. A query skips its own row.

    The table has distances as int32, and its columns are these ascending `rows`.
    """
    for line in range(len(table)):
        skipped = np.searchsorted(rows, own[line])
        resumed = skipped + (skipped < len(rows) and rows[skipped] == own[line])
        for start, stop in (0, skipped), (resumed, len(rows)):
            ours, bits, their_ties = keys[ends[line] :], table[line, start:], ties[start:]
            for n in range(uint64(stop - start)):
                ours[n] = np.int64(bits[n]) << 32 | their_ties[n]
            ends[line] += stop - start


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
        ours = slice(counter.starts[q], counter.starts[q + 1])
        keys, bits, firsts = counter.keys[ours], counter.bits[ours], counter.firsts[ours]
        count = len(keys) - WINDOW
        tallies, keys[count:] = counter.tallies[ours], _LAST
        for n in range(len(keys)):
            bits[n], firsts[n], tallies[n] = keys[n] >> 32, 0, 0
        if not count:
            continue
        distances, cells = bits[:count].view(np.float32), np.empty(count, np.uint32)
        # Near copies would stretch the cells over distances where nothing else lies.
        counter.lows[q] = low = distances[count // 512]
        counter.scales[q] = scale = np.float32(count / max(distances[-1] - low, 1e-25))
        for n in range(uint64(count)):
            cells[n] = _cell(distances[n], low, scale, count) + 1
        for n in range(uint64(count)):
            firsts[cells[n]] = n + uint64(1)
        before = np.uint32(0)
        for cell in range(uint64(count)):
            firsts[cell] = before = max(before, firsts[cell])


@kernel
def count_marked(counter: Counter, heaps: Array) -> None:
    """Do what `count_table` would for the marked images themselves."""
    for q in range(len(heaps)):
        start, stop = counter.starts[q], counter.starts[q + 1] - WINDOW
        counter.tallies[start:stop] = 1
        for place in range(start, min(stop, start + heaps.shape[1])):
            push(heaps[q], counter.keys[place])


@kernel
def count_table(counter: Counter, table: Array, ties: Array, first: int, heaps: Array) -> None:
    """Tally a table of distances, as int32, and keep each line's nearest on its query's heap.

    The lines are the queries from `first` on.
    """
    near, near_ties = np.empty(_BATCH, np.int32), np.empty(_BATCH, np.int32)
    places, margins = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.int32)
    distances = near.view(np.float32)
    for q in range(first, first + len(table)):
        line = table[q - first, : len(ties)]
        offer_line(line, ties, heaps[q])
        start, count = counter.starts[q], counter.starts[q + 1] - counter.starts[q] - WINDOW
        if not count:
            continue
        keys, bits, tally = counter.keys[start:], counter.bits[start:], counter.tallies[start:]
        firsts, low, scale = counter.firsts[start:], counter.lows[q], counter.scales[q]
        address, beyond = uint64(bits.ctypes.data), np.int32(bits[count - 1] + 1)
        column = 0
        while column < len(line):
            # The next query's places follow, and are fetched a share at a time.
            ahead = count + count * column // len(line)
            column, found = _gather(line, ties, column, beyond, near, near_ties)
            share = count + count * column // len(line) - ahead
            for words in (address, tally.ctypes.data, firsts.ctypes.data):
                fetch_span(np.int64(words) + 4 * ahead, 4 * share)
            # In separate passes, no step waits for another.
            for n in range(found):
                places[n] = _cell(distances[n], low, scale, count)
            for n in range(found):
                place = uint64(firsts[places[n]])
                places[n] = place = place + count_below(address + uint64(4) * place, near[n])
                margins[n] = bits[place] - near[n]
            # Without a margin, it ties with a marked image or has more than WINDOW to pass.
            for stretch in range(0, np.int64(found), MASK_BITS):
                mask = mask_below(np.int64(margins.ctypes.data) + 4 * stretch, np.int32(1))[0]
                while mask:
                    at, mask = uint64(stretch + trailing_zeros(mask)), mask & (mask - 1)
                    key = np.int64(near[at]) << 32 | near_ties[at]
                    if at < found and keys[places[at]] < key:
                        places[at] = _gallop(keys, count, places[at], key)
            for n in range(found):
                tally[places[n]] += 1


@kernel
def _gather(
    line: Array, ties: Array, start: int, beyond: np.int32, near: Array, near_ties: Array
) -> tuple[int, np.uint64]:
    """Copy a batch of the distances below `beyond` with their ties, and others if that is quicker.

    Returns where to go on, and how many there are.
    """
    address, found = np.int64(line.ctypes.data), uint64(0)
    while start < len(line) and found <= uint64(_BATCH - MASK_BITS):
        if len(line) - start < MASK_BITS:
            mask, below = ~(-1 << len(line) - start), 0
        else:
            mask, below = mask_below(address + 4 * start, beyond)
        if 2 * below > MASK_BITS:
            for n in range(uint64(MASK_BITS)):
                near[found + n] = line[uint64(start) + n]
            for n in range(uint64(MASK_BITS)):
                near_ties[found + n] = ties[uint64(start) + n]
            found, mask = found + uint64(MASK_BITS), 0
        while mask:
            column = uint64(start + trailing_zeros(mask))
            near[found], near_ties[found] = line[column], ties[column]
            found, mask = found + uint64(1), mask & (mask - 1)
        start += MASK_BITS
    return start, found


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

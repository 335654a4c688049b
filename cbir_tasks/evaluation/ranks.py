"""The exact rank of every relevant image, with no ranking ever made.

A relevant image's rank is a count of the gallery's keys up to its own, and counts add across
blocks of the gallery.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint64

from ..kernels.arrays import Array
from ..kernels.compiling import kernel
from ..neighbors.exact import ExactIndex
from ..neighbors.index import Neighbors, row_blocks
from ..neighbors.keys import STRIDE, empty_heaps, make_keys, minima, offer, read_keys
from .relevance import Relevance

_CELLS_PER_KEY, _STEPS = 4, 3
_LAST = np.iinfo(np.int64).max


class Found(NamedTuple):
    """Query i's relevant images stand at `ranks[offsets[i] : offsets[i + 1]]`, ascending."""

    offsets: Array
    ranks: Array
    gains: Array


def runs(relevance: Relevance, block: slice) -> list[tuple[slice, Array, Array]]:
    """The stretches of a block whose queries share their relevant rows, with those and gains."""
    sets = relevance.sets[block]
    edges = [0, *(np.flatnonzero(np.diff(sets)) + 1).tolist(), len(sets)]
    return [(slice(a, b), *relevance.relevant(sets[a])) for a, b in pairwise(edges)]


def full_ranks(
    index: ExactIndex,
    queries: Array,
    relevance: Relevance,
    block: slice,
    depth: int,
    head: Neighbors | None = None,
) -> tuple[Found, Neighbors]:
    """All relevant images' ranks, and each query's `depth` nearest.

    With a `head` that an approximate search found, that comes first and all others follow it.
    """
    sizes, own = relevance.sizes[block], relevance.own[block]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    keys, gains = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], np.float32)
    for which, rows, grades in runs(relevance, block):
        parts = [
            make_keys(index.distance.between(queries[which], index.take(part)), index.ties[part])
            for part in row_blocks(rows, index.distance.width)
        ]
        table = np.ascontiguousarray(np.hstack(parts))
        table[rows == own[which, None]] = _LAST
        kept = np.arange(len(rows)) < sizes[which, None]
        span = slice(offsets[which.start], offsets[which.stop])
        if relevance.gains is not None:
            gains[span] = grades[np.argsort(table, axis=1)][kept]
        table.sort(axis=1)
        keys[span] = table[kept]

    grid = _grid(keys, offsets)
    counts, heaps = np.zeros(offsets[-1], np.int32), empty_heaps(len(queries), depth)
    for which, bits, ties in index.sweep(queries, np.flatnonzero(relevance.gallery), own):
        _count(bits, ties, which.start, keys, offsets, grid, counts)
        offer(bits, ties, heaps[which])
    _accumulate(counts, offsets)
    if head is not None:
        _put_first(head, index.ties, keys, Found(offsets, counts, gains))
        return Found(offsets, counts, gains), head
    return Found(offsets, counts, gains), read_keys(np.sort(heaps, axis=1), index.by_tie)


def _put_first(head: Neighbors, ties: Array, keys: Array, found: Found) -> None:
    """Change the exact ranks of the relevant images with these keys to those after a head."""
    for line, (start, stop) in enumerate(pairwise(found.offsets)):
        listed = head.rows[line] >= 0
        firsts = make_keys(head.distances[line, listed], ties[head.rows[line, listed]])
        ahead = np.searchsorted(firsts, keys[start:stop])
        missed = len(firsts) + found.ranks[start:stop] - ahead
        ranks = np.where(np.isin(keys[start:stop], firsts), ahead + 1, missed)
        order = np.argsort(ranks)
        found.ranks[start:stop], found.gains[start:stop] = (
            ranks[order],
            found.gains[start:stop][order],
        )


def listed_ranks(nearest: Array, relevance: Relevance, block: slice) -> Found:
    """The ranks of the relevant images among these `queries x depth` rows."""
    table = np.zeros(nearest.shape, np.float32)
    for which, rows, grades in runs(relevance, block):
        places = np.minimum(np.searchsorted(rows, nearest[which]), len(rows) - 1)
        table[which] = np.where(rows[places] == nearest[which], grades[places], 0)
    queries, places = np.nonzero(table)
    offsets = np.searchsorted(queries, np.arange(len(nearest) + 1))
    return Found(offsets, (places + 1).astype(np.int32), table[queries, places])


def with_head(whole: Found, head: Found) -> Found:
    """Full ranks after the head of each ranking was put in another order."""
    lengths = np.diff(head.offsets)
    places = np.repeat(whole.offsets[:-1] - head.offsets[:-1], lengths) + np.arange(len(head.ranks))
    whole.ranks[places], whole.gains[places] = head.ranks, head.gains
    return whole


class _Grid(NamedTuple):
    """Even cells over each query's relevant distances, which shorten a search to a step or two."""

    lows: Array
    scales: Array
    firsts: Array
    """For each cell, how many of the query's keys lie in earlier cells."""


@kernel
def _cell(distance: np.float32, low: np.float32, scale: np.float32, cells: int) -> int:
    return np.int32(min(max((distance - low) * scale, np.float32(0)), np.float32(cells - 1)))  # type: ignore


@kernel
def _grid(keys: Array, offsets: Array) -> _Grid:
    count = len(offsets) - 1
    lows, scales = np.empty(count, np.float32), np.empty(count, np.float32)
    firsts = np.zeros(_CELLS_PER_KEY * offsets[-1] + count, np.int32)
    for q in range(count):
        distances = (keys[offsets[q] : offsets[q + 1]] >> 32).astype(np.int32).view(np.float32)
        cells, own = _cell_count(len(distances)), firsts[_CELLS_PER_KEY * offsets[q] + q :]
        # Near copies would stretch the grid over distances where nothing else lies.
        lows[q] = distances[len(distances) // 256]
        scales[q] = cells / max(distances[-1] - lows[q], 1e-25)
        for distance in distances:
            own[_cell(distance, lows[q], scales[q], cells) + 1] += 1
        for cell in range(cells):
            own[cell + 1] += own[cell]
    return _Grid(lows, scales, firsts)


@kernel
def _cell_count(keys: int) -> int:
    return min(_CELLS_PER_KEY * keys, 2**24)  # Float32 counts no further.


@kernel
def _count(
    table: Array, ties: Array, first: int, keys: Array, offsets: Array, grid: _Grid, counts: Array
) -> None:
    """Count each gallery image for the first relevant key that is not less than its own."""
    near = np.empty(len(ties) + 1, np.int64)
    places = np.empty(len(ties), np.uint32)
    for line in range(len(table)):
        q, found = first + line, uint64(0)
        ours, tally = keys[offsets[q] : offsets[q + 1]], counts[offsets[q] : offsets[q + 1]]
        firsts, cells = grid.firsts[_CELLS_PER_KEY * offsets[q] + q :], _cell_count(len(ours))
        low, scale, last, bits = grid.lows[q], grid.scales[q], ours[-1], table[line, : len(ties)]
        for stretch, least in enumerate(minima(bits)):
            if least <= last >> 32:
                start = stretch * STRIDE
                for i in range(uint64(start), uint64(min(start + STRIDE, len(ties)))):
                    near[found] = key = np.int64(bits[i]) << 32 | ties[i]
                    found += uint64(key <= last)
        # In separate passes, no load waits for another's miss of the cache.
        for n in range(found):
            places[n] = _cell(np.int32(near[n] >> 32).view(np.float32), low, scale, cells)
        for n in range(found):
            places[n] = firsts[places[n]]
        for _ in range(_STEPS):
            for n in range(found):
                places[n] += ours[places[n]] < near[n]
        for n in range(found):
            if ours[places[n]] < near[n]:
                places[n] = _gallop(ours, places[n], near[n])
            tally[places[n]] += 1


@kernel
def _gallop(keys: Array, below: int, key: int) -> int:
    """The first of the keys that is not less than `key`. It is usually just after `below`."""
    low, step = np.int64(below), 1
    while low + step < len(keys) and keys[low + step] < key:
        low, step = low + step, 2 * step
    while step > 1:
        step >>= 1
        low += step if low + step < len(keys) and keys[low + step] < key else 0
    return int(low + 1)


@kernel
def _accumulate(counts: Array, offsets: Array) -> None:
    for q in range(len(offsets) - 1):
        total = 0
        for i in range(offsets[q], offsets[q + 1]):
            total += counts[i]
            counts[i] = total

"""The exact rank of every relevant image, with no ranking ever made.

A relevant image's rank is a count of the gallery's keys up to its own, and counts add across
blocks of the gallery.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit import kernel
from ..search.keys import STRIDE, any_within, empty_heaps, make_keys, offer
from ..search.nearest import sweep
from ..search.view import View, row_blocks
from .relevance import Relevance

_CELLS_PER_KEY = 2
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
    view: View, queries: Array, relevance: Relevance, block: slice, depth: int
) -> tuple[Found, Array]:
    """All relevant images' ranks, and the ascending keys of each query's `depth` nearest."""
    sizes, own = relevance.sizes[block], relevance.own[block]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    keys, gains = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], np.float32)
    for which, rows, grades in runs(relevance, block):
        parts = [
            make_keys(view.distance.between(queries[which], view.take(part)), view.ties[part])
            for part in row_blocks(rows, view.distance.width)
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
    for which, bits, ties in sweep(view, queries, np.flatnonzero(relevance.gallery), own):
        _count(bits, ties, which.start, keys, offsets, grid, counts)
        offer(bits, ties, heaps[which])
    _accumulate(counts, offsets)
    return Found(offsets, counts, gains), np.sort(heaps, axis=1)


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
def _cell(distance: float, low: float, scale: float, cells: int) -> int:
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
    cell_of, near = np.empty(STRIDE, np.uint32), np.empty(STRIDE + 1, np.uint32)
    for line in range(len(table)):
        q = first + line
        ours, tally = keys[offsets[q] :], counts[offsets[q] : offsets[q + 1]]
        firsts, cells = grid.firsts[_CELLS_PER_KEY * offsets[q] + q :], _cell_count(len(tally))
        low, scale, last = grid.lows[q], grid.scales[q], ours[len(tally) - 1]
        bits = table[line, : len(ties)]
        distances = bits.view(np.float32)
        for start in range(0, len(ties), STRIDE):
            if not any_within(bits, start, last >> 32):
                continue
            found = np.uint64(0)
            for i in range(min(STRIDE, len(ties) - start)):
                at = np.uint64(start + i)
                cell_of[i] = _cell(distances[at], low, scale, cells)
            for i in range(min(STRIDE, len(ties) - start)):
                at = np.uint64(start + i)
                near[found] = i
                found += np.uint64((np.int64(bits[at]) << 32 | ties[at]) <= last)
            for n in range(found):
                at, cell = np.uint64(start + near[n]), cell_of[near[n]]
                key, place = np.int64(bits[at]) << 32 | ties[at], np.uint64(firsts[cell])
                for _ in range(2):
                    place += np.uint64(ours[place] < key)
                if ours[place] < key:
                    high = np.uint64(firsts[cell + 1])
                    while place < high:
                        middle = (place + high) >> np.uint64(1)
                        if ours[middle] < key:
                            place = middle + np.uint64(1)
                        else:
                            high = middle
                tally[place] += 1


@kernel
def _accumulate(counts: Array, offsets: Array) -> None:
    for q in range(len(offsets) - 1):
        total = 0
        for i in range(offsets[q], offsets[q + 1]):
            total += counts[i]
            counts[i] = total

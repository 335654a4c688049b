"""Where each query's relevant images stand, from a sweep of the gallery or from a list."""

from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array
from ..kernels.simd import WINDOW
from ..neighbors.exact import ExactIndex
from ..neighbors.index import Neighbors, row_blocks
from ..neighbors.keys import empty_heaps, make_keys, read_keys
from ..neighbors.weightings import Weightings
from .counting import (
    Counter,
    count_marked,
    count_table,
    divide,
    new_counter,
    read_ranks,
    write_keys,
)
from .relevance import Relevance

_JUNK = -1.0
"""The gain of an image that is ranked like a relevant one, so that it can then be taken out."""


class Found(NamedTuple):
    """Query i's relevant images stand at `ranks[offsets[i] : offsets[i + 1]]`, ascending."""

    offsets: Array
    ranks: Array
    gains: Array | None
    """None where all are 1."""


class _Run(NamedTuple):
    """A stretch of a block's queries, and the ascending gallery rows that they all look for."""

    queries: slice
    rows: Array
    gains: Array


def _runs(relevance: Relevance, block: slice) -> Iterator[_Run]:
    sets = relevance.sets[block]
    if relevance.junk is None:
        edges = [0, *(np.flatnonzero(np.diff(sets)) + 1).tolist(), len(sets)]
        yield from (_Run(slice(a, b), *relevance.relevant(sets[a])) for a, b in pairwise(edges))
        return
    for line, set_id in enumerate(sets):
        (rows, gains), junk = relevance.relevant(set_id), relevance.junk[block.start + line]
        places = np.searchsorted(rows, junk)
        judged = np.insert(rows, places, junk), np.insert(gains, places, _JUNK)
        yield _Run(slice(line, line + 1), *judged)


def full_ranks(
    index: ExactIndex,
    queries: Array,
    relevance: Relevance,
    block: slice,
    depth: int,
    head: Neighbors | None = None,
    weightings: Weightings | None = None,
) -> list[tuple[Found, Neighbors]]:
    """All relevant images' ranks and each query's `depth` nearest: once, or for each weighting.

    With a `head` that an approximate search found, that comes first and all others follow it.
    """
    sizes, own = relevance.sizes[block], relevance.own[block]
    if relevance.junk is not None:
        sizes = sizes + relevance.junk.sizes()[block]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    others = relevance.counts["gallery"] - sizes - (own >= 0)
    graded = relevance.gains is not None or relevance.junk is not None
    # Where most images are relevant, it is less work to rank the rest.
    inverted, runs = np.zeros(len(sizes), bool), []
    for run in _runs(relevance, block):
        if not graded and head is None and 2 * len(run.rows) > relevance.counts["gallery"]:
            (rest := relevance.gallery.copy())[run.rows] = False
            inverted[run.queries], run = True, run._replace(rows=np.flatnonzero(rest))
        runs.append(run)
    ways = range(len(weightings) if weightings else 1)
    counters = [new_counter(np.where(inverted, others, sizes)) for _ in ways]
    for run in runs:
        _mark(index, queries, own, run, counters, weightings)
    grades = [run.gains[run.rows != row] for run in runs for row in own[run.queries] if graded]
    gains = [_sort(counter, grades if graded else None) for counter in counters]

    heaps = [empty_heaps(len(queries), depth) for _ in ways]
    gallery = relevance.gallery.copy()
    if len(runs) == 1 and 32 * len(runs[0].rows) > len(gallery):  # These need no second look.
        gallery[runs[0].rows] = False
        for counter, nearest in zip(counters, heaps, strict=True):
            count_marked(counter, nearest)
    swept = index.sweep(queries, np.flatnonzero(gallery), own, weightings)
    for way, (which, bits, ties) in zip(cycle(ways), swept):
        count_table(counters[way], bits, ties, which.start, heaps[way])
    results = []
    for way in ways:
        found = Found(offsets, read_ranks(counters[way], offsets, inverted), gains[way])
        if head is not None:
            _put_first(head, index.ties, counters[way], found)
        results.append((found, head or read_keys(np.sort(heaps[way], axis=1), index.by_tie)))
    return results


def _mark(
    index: ExactIndex,
    queries: Array,
    own: Array,
    run: _Run,
    counters: list[Counter],
    weightings: Weightings | None,
) -> None:
    """Write the keys of a run's rows into each weighting's counter, in the order of the rows."""
    distance, queries, own = index.distance, queries[run.queries], own[run.queries]
    ends = [counter.starts[run.queries].copy() for counter in counters]
    for rows in row_blocks(run.rows, distance.width):
        columns, ties = index.take(rows), index.ties[rows]
        if weightings:
            tables = weightings.tables(queries, distance.prepare(columns))
        else:
            tables = iter([np.ascontiguousarray(distance.between(queries, columns))])
        for table, counter, written in zip(tables, counters, ends, strict=True):
            write_keys(table.view(np.int32), ties, rows, own, counter.keys, written)


def _sort(counter: Counter, gains: list[Array] | None) -> Array | None:
    """Put each query's keys in order, and return its gains in the same order."""
    if gains is not None:
        gains = [ours[np.argsort(counter.keys_of(line))] for line, ours in enumerate(gains)]
    starts, widths = counter.starts, np.diff(counter.starts)
    edges = [0, *(np.flatnonzero(np.diff(widths)) + 1).tolist(), len(widths)]
    for first, last in pairwise(edges):  # Queries with as many keys are sorted in one call.
        counter.keys[starts[first] : starts[last]].reshape(last - first, -1)[:, :-WINDOW].sort()
    divide(counter)
    return None if gains is None else np.concatenate(gains)


def _put_first(head: Neighbors, ties: Array, counter: Counter, found: Found) -> None:
    """Change the exact ranks of the relevant images to those after a head."""
    for line, (start, stop) in enumerate(pairwise(found.offsets)):
        keys = counter.keys_of(line)
        listed = head.rows[line] >= 0
        firsts = make_keys(head.distances[line, listed], ties[head.rows[line, listed]])
        ahead = np.searchsorted(firsts, keys)
        missed = len(firsts) + found.ranks[start:stop] - ahead
        ranks = np.where(np.isin(keys, firsts), ahead + 1, missed)
        order = np.argsort(ranks)
        found.ranks[start:stop] = ranks[order]
        if found.gains is not None:
            found.gains[start:stop] = found.gains[start:stop][order]


def listed_ranks(nearest: Array, relevance: Relevance, block: slice) -> Found:
    """The ranks of the relevant images among these `queries x depth` rows."""
    table = np.zeros(nearest.shape, np.float32)
    for which, rows, grades in _runs(relevance, block):
        places = np.minimum(np.searchsorted(rows, nearest[which]), len(rows) - 1)
        table[which] = np.where(rows[places] == nearest[which], grades[places], 0)
    queries, places = np.nonzero(table)
    offsets = np.searchsorted(queries, np.arange(len(nearest) + 1))
    return Found(offsets, (places + 1).astype(np.int32), table[queries, places])


def with_head(whole: Found, head: Found) -> Found:
    """Full ranks after the head of each ranking was put in another order."""
    lengths = np.diff(head.offsets)
    places = np.repeat(whole.offsets[:-1] - head.offsets[:-1], lengths) + np.arange(len(head.ranks))
    whole.ranks[places] = head.ranks
    if whole.gains is not None:
        whole.gains[places] = head.gains
    return whole


def without_junk(found: Found, nearest: Array) -> tuple[Found, Array]:
    """Full ranks and each query's nearest rows, as if its junk had not been in the gallery."""
    assert found.gains is not None
    junk, lengths = found.gains == _JUNK, np.diff(found.offsets)
    earlier = np.concatenate([[0], np.cumsum(junk)])
    ahead = earlier[:-1] - np.repeat(earlier[found.offsets[:-1]], lengths)
    ranks = (found.ranks - ahead).astype(np.int32)

    listed, dropped = junk & (found.ranks <= nearest.shape[1]), np.zeros(nearest.shape, bool)
    dropped[np.repeat(np.arange(len(lengths)), lengths)[listed], found.ranks[listed] - 1] = True
    order = np.argsort(dropped, axis=1, kind="stable")
    kept = Found(found.offsets - earlier[found.offsets], ranks[~junk], found.gains[~junk])
    return kept, np.take_along_axis(np.where(dropped, -1, nearest), order, axis=1)

"""Where each query's relevant images stand, from a sweep of the gallery or from a list."""

from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array
from ..kernels.simd import WINDOW
from ..neighbors.exact import ExactIndex
from ..neighbors.index import Neighbors, row_blocks
from ..neighbors.keys import empty_heaps, make_keys, offer, read_keys
from ..neighbors.weightings import Weightings
from .counting import LAST, Counter, count_table, divide, join_keys, new_counter, read_ranks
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
    offsets, others = np.concatenate([[0], np.cumsum(sizes)]), relevance.counts["gallery"] - sizes
    graded, others = relevance.gains is not None or relevance.junk is not None, others - (own >= 0)
    # Where most images are relevant, it is less work to rank the rest.
    inverted, runs = np.zeros(len(sizes), bool), []
    for run in _runs(relevance, block):
        if not graded and head is None and 2 * len(run.rows) > relevance.counts["gallery"]:
            (rest := relevance.gallery.copy())[run.rows] = False
            inverted[run.queries], run = True, run._replace(rows=np.flatnonzero(rest))
        runs.append(run)
    ways = range(len(weightings) if weightings else 1)
    counters = [new_counter(np.where(inverted, others, sizes)) for _ in ways]
    gains = [np.empty(offsets[-1], np.float32) if graded else None for _ in ways]
    for run in filter(lambda run: len(run.rows), runs):
        tables = _keys(index, queries[run.queries], run.rows, own[run.queries], weightings)
        for keys, counter, graded_as in zip(tables, counters, gains, strict=True):
            _mark(run, keys, counter, offsets, graded_as)
    for counter in counters:
        divide(counter)

    heaps = [empty_heaps(len(queries), depth) for _ in ways]
    swept = index.sweep(queries, np.flatnonzero(relevance.gallery), own, weightings)
    for way, (which, bits, ties) in zip(cycle(ways), swept):
        count_table(counters[way], bits, ties, which.start)
        offer(bits, ties, heaps[way][which])
    results = []
    for way in ways:
        found = Found(offsets, read_ranks(counters[way], offsets, inverted), gains[way])
        if head is not None:
            _put_first(head, index.ties, counters[way], found)
        results.append((found, head or read_keys(np.sort(heaps[way], axis=1), index.by_tie)))
    return results


def _keys(
    index: ExactIndex, queries: Array, rows: Array, own: Array, weightings: Weightings | None
) -> Array:
    """`weightings x queries x rows`, with LAST for a query's own row."""
    distance, start = index.distance, 0
    keys = np.empty((len(weightings) if weightings else 1, len(queries), len(rows)), np.int64)
    for part in row_blocks(rows, distance.width):
        columns, ties = index.take(part), index.ties[part]
        if weightings:
            tables = weightings.tables(queries, distance.prepare(columns))
        else:
            tables = iter([distance.between(queries, columns)])
        for way, table in enumerate(tables):
            join_keys(table.view(np.int32), ties, keys[way, :, start:])
        start += len(part)
    places = np.minimum(np.searchsorted(rows, own), len(rows) - 1)
    selves = np.flatnonzero(rows[places] == own)
    keys[:, selves, places[selves]] = LAST
    return keys


def _mark(run: _Run, keys: Array, counter: Counter, offsets: Array, gains: Array | None) -> None:
    """Give the counter a run's keys in order, and put their gains in the same order."""
    lines = range(run.queries.start, run.queries.stop)
    if gains is not None:
        for line, order in zip(lines, np.argsort(keys, axis=1), strict=True):
            ours = gains[offsets[line] : offsets[line + 1]]
            ours[:] = run.gains[order[: len(ours)]]
    keys.sort(axis=1)
    for start, ordered in zip(counter.starts[run.queries].tolist(), keys, strict=True):
        counter.keys[start : start + len(ordered)] = ordered


def _put_first(head: Neighbors, ties: Array, counter: Counter, found: Found) -> None:
    """Change the exact ranks of the relevant images to those after a head."""
    for line, (start, stop) in enumerate(pairwise(found.offsets)):
        keys = counter.keys[counter.starts[line] : counter.starts[line + 1] - WINDOW]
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

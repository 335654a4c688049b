"""Join images that lie within a distance of each other, however many do.

A clump of n images has n * n pairs. They are never held: each is merged, as it is found, into a
forest in which every image points toward the first of its group.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel
from ..neighbors.keys import as_float32
from ..runtime.cluster import Cluster
from ..views.view import View

_QUERIES_AT_ONCE = 1024


def clump_leaders(view: View, rows: Array, limit: float, cluster: Cluster) -> Array:
    """For each of these ascending rows, the first that a chain of pairs within `limit` reaches."""
    if not len(rows):
        return rows
    parents, starts = np.arange(len(rows)), range(0, len(rows), _QUERIES_AT_ONCE)
    here = cluster.stays_here(view.is_small(len(rows)))
    with cluster.monitor.progress("Joining clumps", len(rows)) as advance:
        for start, links in cluster.map(_links, (view, rows, limit), starts, here=here):
            join_all(parents, *links)
            advance(min(_QUERIES_AT_ONCE, len(rows) - start))
    return np.asarray(rows[roots(parents)])


def _links(shared: tuple[View, Array, float], start: int) -> tuple[Array, Array]:
    """As few links as join what the pairs of one block with all later rows do, by their places."""
    view, rows, limit = shared
    index, block = view.index, rows[start : start + _QUERIES_AT_ONCE]
    parents, most = np.arange(len(rows)), as_float32(limit).view(np.int32)
    for lines, bits, ties in index.sweep(index.take(block), rows[start:], block):
        if not lines.start:
            columns = np.searchsorted(rows, index.by_tie[ties])
        _join_table(parents, bits, columns, start + lines.start, most)
    linked = np.flatnonzero(parents != np.arange(len(rows)))
    return linked, parents[linked]


@kernel
def _join_table(
    parents: Array, bits: Array, columns: Array, first_line: int, most: np.int32
) -> None:
    for line in range(len(bits)):
        for column in range(len(columns)):
            if bits[line, column] <= most:
                _join(parents, first_line + line, columns[column])


@kernel
def join_all(parents: Array, lefts: Array, rights: Array) -> None:
    for link in range(len(lefts)):
        _join(parents, lefts[link], rights[link])


@kernel
def _join(parents: Array, left: int, right: int) -> None:
    left, right = _root(parents, left), _root(parents, right)
    parents[max(left, right)] = min(left, right)


@kernel
def _root(parents: Array, place: int) -> int:
    while parents[place] != place:
        parents[place] = parents[parents[place]]  # Halving the path shortens the next search.
        place = parents[place]
    return place


@kernel
def roots(parents: Array) -> Array:
    return np.array([_root(parents, place) for place in range(len(parents))])

"""Bring a neighbor graph up to date, at a cost that follows what has changed."""

from collections.abc import Iterator

import numpy as np

from ..files.columns import pick
from ..kernels.arrays import Array
from ..once import cached_property
from ..runtime.cluster import Cluster
from ..views.view import View
from .diffusion import NEIGHBORS
from .graph import all_nearest, all_pairs_recall
from .graph_files import GONE, Graph, Lines

_ADMIRERS = 4 * NEIGHBORS
"""In a large store, only this many of a new image's nearest may take it among theirs."""
_BLOCK = 2**16

Edges = tuple[Array, Array, Array]
"""Rows, a new neighbor for each, and its distance."""


class GraphUpdate:
    """The lines that make a graph of earlier images, or an empty one, that of the view's."""

    def __init__(self, view: View, graph: Graph, cluster: Cluster) -> None:
        self._view, self._graph, self._cluster = view, graph, cluster
        self._horizon, self._versions = view.scaling.distance.horizon, view.versions
        members, covered = graph.members(), view.raw.covered()
        self._rows = np.full(max(members.max(initial=0), self._versions.max()) + 1, -1, np.int32)
        self._rows[self._versions[covered]] = np.flatnonzero(covered)
        self._gone, self._new = members[self._rows[members] < 0], covered.copy()
        self._new[self._known_rows(members)] = False
        # An image that has lost a neighbor must look for another.
        self._searching = self._new.copy()
        self._searching[self._known_rows(graph.pointing_at(self._gone))] = True
        self._settled = covered & ~self._searching

    def lines(self) -> Iterator[Lines]:
        yield Lines.blank(self._gone, GONE)
        view, adopting = self._view, self._settled.any() and self._new.any()
        widely = adopting and all_pairs_recall(view) is not None
        edges: list[Edges] = []
        k, searching = _ADMIRERS if widely else NEIGHBORS, np.flatnonzero(self._searching)
        for rows, found in all_nearest(view, k, self._cluster, self._horizon, rows=searching):
            yield self._lines(rows, found.rows[:, :NEIGHBORS], found.distances[:, :NEIGHBORS])
            if widely:
                lines, places = np.nonzero(
                    self._new[rows, None] & self._settled[found.rows] & (found.rows >= 0)
                )
                edges.append(
                    self._within_reach(
                        found.rows[lines, places], rows[lines], found.distances[lines, places]
                    )
                )
        if adopting:
            rows, news, distances = map(np.concatenate, zip(*edges or self._sought(), strict=True))
            adopters = np.unique(rows)
            for start in range(0, len(adopters), _BLOCK):
                ours = np.isin(rows, block := adopters[start : start + _BLOCK])
                yield self._adopt(block, (rows[ours], news[ours], distances[ours]))

    def _known_rows(self, versions: Array) -> Array:
        rows = self._rows[versions]
        return np.asarray(rows[rows >= 0])

    def _reach(self, rows: Array) -> Array:
        """How far a new image may lie to become a neighbor of each."""
        last = self._graph.lines(self._versions[rows]).distances[:, -1]
        return np.asarray(np.minimum(last, np.float32(self._horizon)))

    def _within_reach(self, rows: Array, news: Array, distances: Array) -> Edges:
        kept = distances <= self._reach(rows)
        return rows[kept], news[kept], distances[kept]

    def _sought(self) -> Iterator[Edges]:
        """Every settled image's search among the new ones."""
        settled, limits = np.flatnonzero(self._settled), np.zeros(len(self._new), np.float32)
        limits[settled] = self._reach(settled)
        for rows, found in all_nearest(
            self._view, NEIGHBORS, self._cluster, limits, self._new, settled
        ):
            lines, places = np.nonzero(found.rows >= 0)
            yield rows[lines], found.rows[lines, places], found.distances[lines, places]

    def _adopt(self, rows: Array, edges: Edges) -> Lines:
        """The lines of these ascending rows, of the nearest among their old and new neighbors."""
        old = self._graph.lines(self._versions[rows])
        owners = np.concatenate([np.repeat(rows, NEIGHBORS), edges[0]])
        others = np.concatenate([pick(self._rows, old.neighbors.ravel(), -1), edges[1]])
        distances = np.concatenate([old.distances.ravel(), edges[2]])
        order = np.lexsort((others, self._ties[others], distances, owners))
        nearest = order[np.searchsorted(owners[order], rows)[:, None] + np.arange(NEIGHBORS)]
        return self._lines(rows, others[nearest], distances[nearest])

    @cached_property
    def _ties(self) -> Array:
        return self._view.snapshot.numbers("tie")

    def _lines(self, rows: Array, neighbors: Array, distances: Array) -> Lines:
        found = neighbors >= 0
        return Lines(
            self._versions[rows],
            np.where(found, self._versions[neighbors], -1),
            np.where(found, distances, np.float32(np.inf)),
        )

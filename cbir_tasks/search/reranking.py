"""The step after the nearest are found, which queries and evaluations share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import Array, frozen
from ..neighbors.index import Neighbors
from ..once import cached_property
from ..runtime.cluster import Cluster
from ..views.view import View
from .diffusion import SHORTLIST, diffuse, edge_weights
from .examples import Example
from .graph_files import Graph
from .own_graph import own_graph


class Ranked(NamedTuple):
    """`Neighbors` in their last order."""

    rows: Array
    distances: Array
    scores: Array | None = None
    matches: Array | None = None
    """Set where keypoints were compared: a `Match`, or None in a place that was not checked."""


class Reranker:
    """It gives the head of each ranking a new order. This one leaves them by distance."""

    depth = 0
    """How many of a query's nearest it needs."""
    keypoints: View | None = None
    """The view under which it needs the examples' keypoints."""

    def reorder(self, found: Neighbors, asked: Sequence[Sequence[Example]] = ()) -> Ranked:
        """`asked` has the examples of each query."""
        return Ranked(*found)


class Diffusion(Reranker):
    """Only the first SHORTLIST of a ranking move. The rest score below them, by distance."""

    depth = SHORTLIST

    def __init__(self, view: View, graph: Graph | None = None) -> None:
        """Without a graph it takes the store's, which then need not travel to workers."""
        self._view, self._own = view, graph

    def __reduce__(self) -> tuple[Any, ...]:
        return Diffusion, (self._view, self._own)

    def reorder(self, found: Neighbors, asked: Sequence[Sequence[Example]] = ()) -> Ranked:
        rows, distances, _ = found
        # Images beyond the horizon have nothing to be compared by, and stay last.
        compared = (rows >= 0) & (distances <= self._view.scaling.distance.horizon)
        compared[:, SHORTLIST:] = False
        members, numbers = np.unique(rows[compared], return_inverse=True)
        neighbors, weights = self._subgraph(members)
        scores, start = np.full(rows.shape, -np.inf), 0
        for line, count in enumerate(np.count_nonzero(rows >= 0, axis=1)):
            head, lowest = int(compared[line].sum()), 0
            if head:
                near = (
                    frozen(numbers[start : start + head], np.int64),
                    frozen(distances[line, :head]),
                )
                scores[line, :head] = diffuse(neighbors, weights, *near)
                lowest, start = scores[line, :head].min(), start + head
            scores[line, head:count] = lowest - 1 - distances[line, head:count]
        order = np.argsort(-scores, axis=1, kind="stable")
        return Ranked(*(np.take_along_axis(a, order, 1) for a in (rows, distances, scores)))

    @cached_property
    def _graph(self) -> Graph:
        stored = self._view.stored
        return self._own or Graph(self._view.shelf, stored.graph if stored else ())

    def _subgraph(self, rows: Array) -> tuple[Array, Array]:
        """The neighbors of these rows, by their places among them, and the weights of the edges."""
        lines = self._graph.lines(versions := self._view.versions[rows])
        # Zeros take no memory until they are written, so this costs little in a large store.
        places = np.zeros(
            max(versions.max(initial=0), lines.neighbors.max(initial=0)) + 2, np.int32
        )
        places[versions] = np.arange(1, len(rows) + 1)
        neighbors = frozen(places[lines.neighbors] - 1, np.int32)
        return neighbors, frozen(edge_weights(neighbors, frozen(lines.distances)))


def open_diffusion(view: View, cluster: Cluster) -> Diffusion:
    """Diffusion over the view's neighbor graph: the store's, or one of the local cache."""
    return Diffusion(view, None if view.stored and view.stored.graph else own_graph(view, cluster))

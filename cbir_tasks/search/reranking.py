"""A view's neighbor graph, and rankings re-ordered by diffusion over it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..cache import cached
from ..cluster import Cluster
from .diffusion import NEIGHBORS, SHORTLIST, diffuse, edge_weights
from .graph import ViewOrder, all_nearest
from .panels import frozen


class Graph(NamedTuple):
    neighbors: Array
    weights: Array


def open_graph(order: ViewOrder, cluster: Cluster) -> Graph:
    def write(folder: Path) -> None:
        shape = order.snapshot.manifest.images, NEIGHBORS
        neighbors, distances = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        for rows, found, lengths in all_nearest(order, NEIGHBORS, cluster):
            neighbors[rows], distances[rows] = found, lengths
        np.save(folder / "neighbors.npy", neighbors)
        np.save(folder / "weights.npy", edge_weights(neighbors, distances))

    folder = cached(f"graph-{order.key}", write)
    return Graph(*(np.asarray(np.load(folder / f"{name}.npy", "r")) for name in Graph._fields))


def rerank(graph: Graph, rows: Array, distances: Array) -> tuple[Array, Array, Array]:
    """Rows, distances and scores in their new order, from `queries x depth` nearest rows.

    Only the first SHORTLIST of each line move; the rest score below them, in order of distance.
    """
    neighbors, weights = frozen(graph.neighbors, np.int32), frozen(graph.weights)
    scores = np.full(rows.shape, -np.inf)
    for line, count in enumerate(np.count_nonzero(rows >= 0, axis=1)):
        if head := min(count, SHORTLIST):
            near = frozen(rows[line, :head], np.int64), frozen(distances[line, :head])
            scores[line, :head] = diffuse(neighbors, weights, *near)
            scores[line, head:count] = scores[line, :head].min() - 1 - distances[line, head:count]
    order = np.argsort(-scores, axis=1, kind="stable")
    return tuple(np.take_along_axis(each, order, 1) for each in (rows, distances, scores))  # type: ignore[return-value]

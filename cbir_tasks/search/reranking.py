"""The step after the nearest are found, which queries and evaluations share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..files.cache import open_cached, save_array
from ..kernels.arrays import Array, frozen
from ..neighbors.index import Neighbors
from ..runtime.cluster import Cluster
from ..views.scaling import distance_of
from ..views.view import View
from .diffusion import NEIGHBORS, SHORTLIST, diffuse, edge_weights
from .graph import all_nearest


class Reranker:
    """It gives the head of each ranking a new order. This one leaves them by distance."""

    depth = 0
    """How many of a query's nearest it needs."""

    def reorder(self, found: Neighbors) -> Neighbors:
        return found


@dataclass(frozen=True)
class Diffusion(Reranker):
    """Only the first SHORTLIST of a ranking move. The rest score below them, by distance."""

    neighbors: Array
    weights: Array
    horizon: float
    """Images beyond it have nothing to be compared by. They take no part, and stay last."""
    depth = SHORTLIST

    def reorder(self, found: Neighbors) -> Neighbors:
        rows, distances, _ = found
        neighbors, weights = frozen(self.neighbors, np.int32), frozen(self.weights)
        scores = np.full(rows.shape, -np.inf)
        for line, count in enumerate(np.count_nonzero(rows >= 0, axis=1)):
            compared = np.count_nonzero(distances[line, :count] <= self.horizon)
            head, lowest = min(compared, SHORTLIST), 0
            if head:
                near = frozen(rows[line, :head], np.int64), frozen(distances[line, :head])
                scores[line, :head] = diffuse(neighbors, weights, *near)
                lowest = scores[line, :head].min()
            scores[line, head:count] = lowest - 1 - distances[line, head:count]
        order = np.argsort(-scores, axis=1, kind="stable")
        return Neighbors(*(np.take_along_axis(a, order, 1) for a in (rows, distances, scores)))


def open_diffusion(view: View, cluster: Cluster) -> Diffusion:
    """Diffusion over the view's neighbor graph, which is built unless the cache has it."""

    horizon = distance_of(view.recipe.recipe, view.raw.shapes).horizon

    def write(folder: Path) -> None:
        shape = view.snapshot.manifest.images, NEIGHBORS
        neighbors, distances = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        for rows, found in all_nearest(view, NEIGHBORS, cluster, horizon):
            neighbors[rows], distances[rows] = found.rows, found.distances
        save_array(folder / "neighbors.npy", neighbors)
        save_array(folder / "weights.npy", edge_weights(neighbors, distances))

    def read(folder: Path) -> Diffusion:
        names = "neighbors.npy", "weights.npy"
        neighbors, weights = (np.asarray(np.load(folder / name, "r")) for name in names)
        return Diffusion(neighbors, weights, horizon)

    return open_cached(f"graph-{view.key}", write, read)

"""Every image's nearest neighbors, computed block by block wherever the cluster runs."""

from collections.abc import Iterator

import numpy as np

from ..kernels.arrays import Array
from ..neighbors.index import Neighbors
from ..runtime.cluster import Cluster
from ..views.view import View


def all_nearest(
    view: View, k: int, cluster: Cluster, limit: float = np.inf, allowed: Array | None = None
) -> Iterator[tuple[Array, Neighbors]]:
    """Blocks of the allowed rows, each with its neighbors among those."""
    if allowed is None:
        allowed = view.raw.covered()
    rows = np.flatnonzero(allowed)
    step = int(np.clip(len(rows) // 16, 64, 1024))
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    here = cluster.stays_here(view.is_small(len(rows)))
    with cluster.monitor.progress("Finding neighbors", len(rows)) as advance:
        for block, found in cluster.map(_search, (view, k, limit, allowed), blocks, here=here):
            advance(len(block))
            yield block, found


def _search(shared: tuple[View, int, float, Array], rows: Array) -> Neighbors:
    view, k, limit, allowed = shared
    return view.index.nearest(view.index.take(rows), k, allowed, rows, limit=limit)

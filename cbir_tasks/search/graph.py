"""Every image's nearest neighbors, computed block by block wherever the cluster runs."""

from collections.abc import Iterator

import numpy as np

from ..kernels.arrays import Array
from ..neighbors.index import Neighbors
from ..runtime.cluster import Cluster
from ..views.keys import MOST_EXACT_IMAGES
from ..views.view import View

ALL_PAIRS_RECALL = 0.97


def all_pairs_recall(view: View) -> float | None:
    """The recall at which every image's neighbors are searched; None if that is done exactly."""
    return ALL_PAIRS_RECALL if view.snapshot.manifest.images > MOST_EXACT_IMAGES else None


def all_nearest(
    view: View,
    k: int,
    cluster: Cluster,
    limit: float | Array = np.inf,
    allowed: Array | None = None,
    rows: Array | None = None,
) -> Iterator[tuple[Array, Neighbors]]:
    """Blocks of the rows, by default the allowed ones, each with its neighbors among the allowed.

    A limit may be float32 with one for each image of the view.
    """
    if rows is None:
        rows = np.flatnonzero(view.raw.covered() if allowed is None else allowed)
    recall, most = all_pairs_recall(view), 1024
    here = cluster.stays_here(recall is not None or view.is_small(len(rows)))
    if not len(rows):
        return
    if not cluster.remote:  # Built once, here, and not by each thread.
        index = view.index_for(recall)
        if recall:  # Queries of one list visit the same lists, which are then read once for all.
            rows, most = rows[np.argsort(index.slots[rows], kind="stable")], 4096
    step = int(np.clip(len(rows) // 16, 64, most))
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    tasks = ((block, limit[block] if isinstance(limit, np.ndarray) else limit) for block in blocks)
    packed = None if allowed is None else np.packbits(allowed)
    with cluster.monitor.progress("Finding neighbors", len(rows)) as advance:
        for (block, _), found in cluster.map(_search, (view, k, packed), tasks, here=here):
            advance(len(block))
            yield block, found


def _search(shared: tuple[View, int, Array | None], task: tuple[Array, float | Array]) -> Neighbors:
    (view, k, packed), (rows, limit) = shared, task
    index = view.index_for(all_pairs_recall(view))
    allowed = index.covered
    if packed is not None:
        allowed = np.unpackbits(packed, count=len(allowed)).view(bool)
    return index.nearest(index.take(rows), k, allowed, rows, limit=limit)

"""Every image's nearest neighbors, computed block by block wherever the cluster runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Array
from ..cluster import Cluster
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from .keys import read_keys
from .nearest import nearest
from .view import View, view_key

_SMALL_PRODUCTS = 2e12
"""About a minute of one core. Below it, threads finish before worker processes pay off."""


class ViewOrder:
    """A view by name, which travels to a worker and is built there from the store."""

    def __init__(self, snapshot: Snapshot, recipe: StoredRecipe) -> None:
        self.snapshot, self.recipe, self.key = snapshot, recipe, view_key(snapshot, recipe)

        self._view: View | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ViewOrder, (self.snapshot, self.recipe)

    def open(self) -> View:
        if self._view is None:
            self._view = _recent.get(self.key) or View(self.snapshot, self.recipe)
            _recent.clear()
            _recent[self.key] = self._view
        return self._view

    def is_small(self, queries: int) -> bool:
        width = sum(tiles * values for tiles, values in self.snapshot.shapes(self.recipe))
        if projection := self.recipe.recipe.projection:
            width = min(width, projection.dimensions)
        return queries * self.snapshot.manifest.images * width < _SMALL_PRODUCTS


_recent: dict[str, View] = {}
"""The last view opened, which a worker's next task will want too."""


def all_nearest(
    order: ViewOrder, k: int, cluster: Cluster, limit: float = np.inf, allowed: Array | None = None
) -> Iterator[tuple[Array, Array, Array]]:
    """Blocks of rows, with the `rows x k` neighbors (-1 for none) and distances of each."""
    if allowed is None:
        allowed = order.snapshot.covered(order.recipe)
    rows = np.flatnonzero(allowed)
    step = int(np.clip(len(rows) // 16, 64, 1024))
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    here = cluster.stays_here(order.is_small(len(rows)))
    with cluster.monitor.progress("Finding neighbors", len(rows)) as advance:
        for block, found in cluster.map(_search, (order, k, limit, allowed), blocks, here=here):
            advance(len(block))
            yield block, *found


def _search(shared: tuple[ViewOrder, int, float, Array], rows: Array) -> tuple[Array, Array]:
    order, k, limit, allowed = shared
    view = order.open()
    return read_keys(nearest(view, view.take(rows), k, allowed, rows, limit=limit), view.by_tie)

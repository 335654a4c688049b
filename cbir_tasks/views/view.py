"""A view: one recipe's rows for one snapshot, as they are searched."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import CbirError
from ..files.cache import cached
from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.approximate import ApproximateIndex
from ..neighbors.exact import ExactIndex
from ..neighbors.keys import order_ties
from ..once import cached_property
from ..runtime.cluster import Cluster
from ..runtime.threads import prefetch, threads
from ..store.manifest import StoredRecipe, StoredView
from ..store.snapshot import Snapshot
from .building import Builder, Subset
from .fitting import Fit
from .keys import FEWEST_LISTED, stored_view, view_digest
from .listing import read_lists
from .own_lists import own_lists
from .parts import StoredPart, slots_of
from .raw import RawValues
from .scaling import Scaling
from .shelves import Shelf, on_cached_shelf

if TYPE_CHECKING:
    from ..neighbors.keypoints.index import KeypointIndex

_SMALL_PRODUCTS = 2e12
"""About a minute of one core. Below it, threads finish before worker processes pay off."""
_FEW_KEYPOINT_QUERIES = 1000
_RESIDENT_BYTES = 512 * 1024**2


class View:
    """It is the store's, or else it is built in the local cache on first use.

    Its rows are numbered as the snapshot's images are. Only its name travels to a worker. A view
    of a `subset` is never the store's.
    """

    def __init__(
        self, snapshot: Snapshot, recipe: StoredRecipe, subset: Subset | None = None
    ) -> None:
        self.snapshot, self.recipe, self.raw = snapshot, recipe, RawValues(snapshot, recipe)
        self.subset = subset
        self.stored = None if subset else stored_view(snapshot.manifest, recipe)
        self.digest = view_digest(snapshot.manifest, recipe) + (subset.digest if subset else "")
        self.family = self.stored.family if self.stored else self.digest
        """The cache keeps all that is made under one fit together, under this name."""
        self.key = f"{self.digest}-{self.family}"
        """Equal only for views that give the same answers."""
        self._last_approximate: ApproximateIndex | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.snapshot, self.recipe, self.subset)

    @property
    def scaling(self) -> Scaling:
        return self.fit.scaling

    @cached_property
    def fit(self) -> Fit:
        if self.recipe.recipe.has_keypoints:
            raise CbirError(f"This needs vectors, and {self.recipe.name} has keypoints.")
        return Fit.read(self.raw, self.shelf, self._opened[1].fit)

    @property
    def shelf(self) -> Shelf:
        return self._opened[0]

    @cached_property
    def versions(self) -> Array:
        """What each image is known by in the view's parts and in its graph."""
        if self.stored:
            return self.snapshot.numbers("version").view(np.int32)
        return np.arange(self.snapshot.manifest.images, dtype=np.int32)

    @cached_property
    def index(self) -> ExactIndex:
        shelf, record = self._opened
        # Sorting the ties frees the GIL, and takes as long as the rest.
        ties = threads().submit(lambda: order_ties(self.snapshot.numbers("tie")))
        large = sum(part.rows.size for part in record.parts) > _RESIDENT_BYTES
        opening = partial(StoredPart, shelf, one_of_many=large)
        parts = list(prefetch(opening, record.parts, 8, lambda part: 0))
        slots = slots_of(parts, self.versions)
        return ExactIndex(self.scaling.distance, parts, self.fit.center, slots, *ties.result())

    @cached_property
    def keypoints(self) -> KeypointIndex:
        """What a recipe with keypoints has in place of `index`."""
        from .keypoints import open_keypoints

        return open_keypoints(*self._opened, self.versions)

    @cached_property
    def by_tie(self) -> Array:
        """The rows in the order that images take when nothing tells them apart."""
        return order_ties(self.snapshot.numbers("tie"))[1]

    def index_for(self, recall: float | None) -> ExactIndex:
        """An index that finds at least this share of the nearest. With None, it is exact."""
        if recall is None or recall >= 1 or self.index.size <= FEWEST_LISTED:
            return self.index
        if (index := self._last_approximate) is None or index.recall != recall:
            index = self._last_approximate = (index or self._approximate).at(recall)
        return index

    def is_small(self, queries: int) -> bool:
        """Whether so many queries are too little work to repay a cluster."""
        if self.recipe.recipe.has_keypoints:
            return queries < _FEW_KEYPOINT_QUERIES
        projection = self.recipe.recipe.projection
        width = min(self.raw.width, projection.dimensions) if projection else self.raw.width
        return queries * self.snapshot.manifest.images * width < _SMALL_PRODUCTS

    @cached_property
    def _opened(self) -> tuple[Shelf, StoredView]:
        if self.stored:
            cached(f"view-{self.family}", lambda _: None)  # It marks the family as in use.
            return Shelf(self.snapshot.reader, self.family), self.stored

        def build(files: Files) -> StoredView:
            builder = builder_for(self.raw, self.versions, files, Cluster(workers=0))
            return replace(builder, subset=self.subset).build(False)

        return on_cached_shelf(f"view-{self.family}", StoredView, build)

    @cached_property
    def _approximate(self) -> ApproximateIndex:
        (shelf, record), exact = self._opened, self.index
        if record.lists:
            lists, parts, slots = read_lists(shelf, record.lists), exact.parts, exact.slots
        else:
            lists, parts = own_lists(exact, self.fit, record, self.versions, self.family)
            slots = slots_of(parts, self.versions)
        layout = exact.center, slots, exact.ties, exact.by_tie
        return ApproximateIndex(lists, exact.distance, parts, *layout)


def builder_for(raw: RawValues, versions: Array, files: Files, cluster: Cluster) -> Builder:
    if not raw.recipe.recipe.has_keypoints:
        return Builder(raw, versions, files, cluster)
    from .keypoints import KeypointBuilder

    return KeypointBuilder(raw, versions, files, cluster)


_recent: dict[str, View] = {}
"""The last view that a worker was sent, which its next task will want too."""


def _on_worker(snapshot: Snapshot, recipe: StoredRecipe, subset: Subset | None) -> View:
    view = View(snapshot, recipe, subset)
    # The same answers may come from other files, as after a compaction.
    key = repr([view.key, snapshot.files.location, snapshot.manifest.catalog, view.stored, recipe])
    if (known := _recent.get(key)) is None:
        _recent.clear()
    return known or _recent.setdefault(key, view)

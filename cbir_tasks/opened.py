"""An open store: the object that users query and read tables from."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .cluster import Cluster
from .errors import CbirError
from .images.crops import Box, as_box
from .locations import Place
from .progress import Monitor
from .recipes.loading import RecipeLike
from .search.examples import gather, listed
from .store.snapshot import Snapshot, existing_manifest

if TYPE_CHECKING:
    from .reports.gallery import Page
    from .search.graph import ViewOrder
    from .search.reranking import Graph

Texts = str | Sequence[str]


def open_store(
    store: Place, snapshot: int | None = None, *, monitor: Monitor | None = None
) -> "Store":
    """Open a store for reading, at its latest snapshot or the one with this number."""
    return Store(Snapshot.open(store, snapshot), monitor)


class Store:
    """One snapshot of a store. It may be used from many threads."""

    def __init__(self, contents: Snapshot, monitor: Monitor | None = None) -> None:
        self.contents, self._monitor = contents, monitor
        self._orders: dict[str | None, ViewOrder] = {}
        self._graphs: dict[str, Graph] = {}

    def __len__(self) -> int:
        return self.contents.manifest.images

    def __repr__(self) -> str:
        place, names = self.contents.files.location, ", ".join(self.recipes)
        return f"<Store {place}: snapshot {self.snapshot}, {len(self):,} images, {names}>"

    @property
    def snapshot(self) -> int:
        return self.contents.manifest.snapshot

    @property
    def recipes(self) -> list[str]:
        return [recipe.name for recipe in self.contents.manifest.recipes]

    def latest(self) -> "Store":
        """This object if its snapshot is still the newest, and else the newest."""
        files = self.contents.files
        manifest = existing_manifest(files)
        if manifest.writer == self.contents.manifest.writer:
            return self
        return Store(Snapshot(files, manifest), self._monitor)

    def info(self) -> dict[str, Any]:
        """What `cbir info --json` prints."""
        manifest = self.contents.manifest
        features = manifest.features.values()
        return {
            "images": len(self),
            "recipes": self.recipes,
            "snapshot": self.snapshot,
            "skipped": len(self.contents.catalog(["retry"])) - len(self),
            "source": manifest.source,
            "format": manifest.format,
            "columns": list(self.contents.table_columns()),
            "segments": sum(len(feature.segments) for feature in features),
            "feature_bytes": sum(s.rows * f.row_bytes for f in features for s in f.segments),
            "snapshots": [
                e.model_dump(mode="json", exclude={"superseded"}) for e in manifest.history
            ],
        }

    def skipped(self) -> pa.Table:
        """The `path` and `reason` of each listed file that is not indexed."""
        return self.contents.catalog(["path", "reason"]).drop_null()

    def table(self) -> pa.Table:
        """A row for each image, in the order of paths, with any columns that were attached."""
        names = self.contents.table_columns()
        table = self.contents.columns(*names.values()).rename_columns(list(names))
        return table.replace_schema_metadata({"cbir.snapshot": str(self.snapshot)})

    def features(self, recipe: RecipeLike | None = None, *, scaled: bool = False) -> Any:
        """A lazy Dask array of `images x values`, aligned with `table()`.

        Values are raw, or with `scaled` as the recipe compares them. An image that has none,
        as after a partial import, has NaN.
        """
        from .search.exporting import Features

        return Features(self.order(recipe), scaled).lazy()

    def feature_names(self, recipe: RecipeLike | None = None, *, scaled: bool = False) -> list[str]:
        """A name for each column of `features`."""
        from .search.exporting import Features

        return Features(self.order(recipe), scaled).names()

    def export(
        self, target: Place, recipes: Sequence[RecipeLike] = (), *, scaled: bool = False
    ) -> None:
        """Write the table and the features, by default of all recipes, as .parquet or .zarr."""
        from .search.exporting import Features, export

        orders = map(self.order, listed(recipes) or self.recipes)
        export(self.table(), {o.recipe.name: Features(o, scaled) for o in orders}, target)

    def query(
        self,
        images: Any = None,
        k: int = 10,
        *,
        id: Texts = (),
        vector: Any = None,
        recipe: RecipeLike | None = None,
        rerank: bool = False,
        combine: bool = False,
        unlike: Any = None,
        unlike_id: Texts = (),
        crop: Box | str | None = None,
        max_distance: float | None = None,
        folder: Texts = (),
        glob: Texts = (),
        where: Texts = (),
        explain: bool = False,
    ) -> pa.Table:
        """The k nearest images of each query, exactly: `query`, `rank`, `path` and `distance`.

        images: a file, URL, bytes, open file, array or PIL image, or a list of them.
        id: stored paths, which are left out of their own results.
        vector: raw values, one vector or a matrix of them.
        rerank: order by diffusion, which adds the column `score`.
        combine: make one query of all the examples. `unlike` and `unlike_id` add negative ones.
        crop: left, top, right and bottom as fractions: of each query, or of the first example.
        folder, glob, where: filters, such as `where="size > 2MB"`, applied before ranking.
        explain: add `explanation`, the distance's shares by descriptor and tile.
        """
        from .search.filters import select
        from .search.querying import Search

        if k < 1:
            raise CbirError(f"k must be 1 or more, not {k}.")
        if max_distance is not None and not max_distance >= 0:
            raise CbirError(f"The greatest distance must be 0 or more, not {max_distance}.")
        order = self.order(recipe)
        like = gather(self.contents, images, id, vector)
        against = gather(self.contents, unlike, unlike_id)
        if not like:
            raise CbirError("Give a query: an image, a stored path (--id), or a vector.")
        combine = combine or bool(against)
        for example in like[:1] if combine else like:
            example.crop = as_box(crop)
        filters = [listed(each) for each in (folder, glob, where)]
        allowed = select(self.contents, *filters) if any(filters) else None
        graph = partial(self._graph, order) if rerank else None
        search = Search(order, min(k, max(len(self), 1)), allowed, max_distance, graph)
        if not combine:
            return search.each(like, explain)
        if explain:
            raise CbirError("Only the distance from a single example can be explained.")
        return search.together(like, against)

    def duplicates(
        self,
        recipe: RecipeLike | None = None,
        *,
        max_distance: float | None = None,
        scheduler: str | None = None,
        workers: int | None = None,
        client: Any = None,
    ) -> pa.Table:
        """Groups of exact and near copies. Nothing is deleted.

        A row has `group`, `path`, `kind` and `distance`. Each group starts with its largest
        picture, of kind "original"; the others are "exact" or "near".
        """
        from .search.duplicates import find_duplicates

        with Cluster(scheduler, workers, client, self._monitor) as cluster:
            return find_duplicates(self.contents, recipe, max_distance, cluster)

    def thumbnail(self, path: str, side: int = 160) -> bytes | None:
        """A JPEG of an indexed image, or None if its source is offline."""
        from .images.thumbnails import thumbnail

        stored = self.contents.paths[self.contents.row_of(path)].as_py()
        return thumbnail(self.contents.manifest.source, stored, side)

    def show(self, results: pa.Table) -> "Page":
        """Results of `query` or `duplicates` as thumbnails, for a notebook or to `.save(file)`."""
        from .reports.gallery import gallery

        return gallery(results, self.contents)

    def order(self, recipe: RecipeLike | None) -> "ViewOrder":
        """The view of a recipe, by default the first, not yet built."""
        from .search.graph import ViewOrder

        if recipe is not None and recipe not in self.recipes:
            return ViewOrder(self.contents, self.contents.recipe(recipe))
        name = str(recipe) if recipe else None
        if name not in self._orders:
            self._orders[name] = ViewOrder(self.contents, self.contents.recipe(name))
        return self._orders[name]

    def _graph(self, order: "ViewOrder") -> "Graph":
        from .search.reranking import open_graph

        if order.key not in self._graphs:
            self._graphs[order.key] = open_graph(order, Cluster(workers=0, monitor=self._monitor))
        return self._graphs[order.key]

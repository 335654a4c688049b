"""An open store: the object that users query and read tables from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import CbirError, a_share, at_least
from ..files.locations import Place
from ..once import cached_property
from ..runtime.progress import Monitor
from .options import Several, several

if TYPE_CHECKING:
    import pyarrow as pa

    from ..files.tables import TableLike
    from ..images.crops import Box
    from ..kernels.arrays import Array
    from ..recipes.loading import RecipeLike
    from ..reports.sheets import Sheet
    from ..search.reranking import Reranker
    from ..store.snapshot import Snapshot
    from ..views.view import View


def open_store(
    store: Place, snapshot: int | None = None, *, monitor: Monitor | None = None
) -> Store:
    """Open a store for reading. Nothing is written to it, so read-only access is enough.

    Args:
        snapshot: Use this snapshot, not the latest.

    Example:
        >>> store = cbir.open_store("photos.cbir")
        >>> len(store), store.snapshot, store.recipes
        (168, 1, ['standard'])
    """
    return Store(snapshot_of(store, snapshot), monitor)


def snapshot_of(store: Store | Place, number: int | None = None) -> Snapshot:
    """A snapshot of an open store, by default the one that it is on; or of a store at a place."""
    from ..store.snapshot import Snapshot

    if not isinstance(store, Store):
        return Snapshot.open(store, number)
    own = store._snapshot
    return own if number is None else Snapshot.open(own.files.location, number)


class Store:
    """One snapshot of a store, as `open_store` returns it. It may be used from many threads.

    `len(store)` is the number of its images. They are numbered in the order of their paths, alike
    in `table`, `features`, `select` and `find`.
    """

    def __init__(self, snapshot: Snapshot, monitor: Monitor | None = None) -> None:
        self._snapshot, self._manifest = snapshot, snapshot.manifest
        self._monitor = monitor or Monitor()
        self._views: dict[tuple[str, str], View] = {}
        self._named_views: dict[tuple[str | None, bool], View] = {}
        self._rerankers: dict[str, Reranker] = {}

    def __len__(self) -> int:
        return self._manifest.images

    def __repr__(self) -> str:
        names = ", ".join(self.recipes)
        return f"<Store {self.location}: snapshot {self.snapshot}, {len(self):,} images, {names}>"

    @property
    def location(self) -> str:
        """The store's folder or URL, without credentials."""
        return str(self._snapshot.files.location)

    @property
    def source(self) -> str | None:
        """The folder or URL of its first source, or None if it has only imported vectors."""
        return next(iter(self.sources), None)

    @property
    def sources(self) -> list[str]:
        """All of its sources, as they were given to `index`."""
        return [root.place for root in self._manifest.sources]

    @property
    def snapshot(self) -> int:
        """The number of the snapshot that this object stays on."""
        return self._manifest.snapshot

    @property
    def recipes(self) -> list[str]:
        """The names of its recipes. The first is the default."""
        return [recipe.name for recipe in self._manifest.recipes]

    @property
    def columns(self) -> list[str]:
        """The names of the columns of `table`, attached ones included."""
        return list(self._snapshot.table_columns())

    def latest(self) -> Store:
        """This object if its snapshot is still the newest, and else the newest.

        Example:
            >>> store.latest() is store
            True
        """
        from ..store.snapshot import Snapshot

        newest = Snapshot.open(self._snapshot.files.location)
        same = newest.manifest.writer == self._manifest.writer
        return self if same else Store(newest, self._monitor)

    def info(self) -> dict[str, Any]:
        """What `cbir info --json` prints: counts, sizes in bytes, `fits` and kept `snapshots`.

        Example:
            >>> [(each["snapshot"], each["action"]) for each in store.info()["snapshots"]]
            [(1, 'index')]
        """
        from ..files.names import to_text
        from ..store.catalog import is_damaged
        from ..views.keys import describe_fit

        rows = self._snapshot.catalog.read(["content", "reason"])
        damaged = int(is_damaged(rows).sum())
        manifest, features = self._manifest, self._manifest.features.values()
        return {
            "images": len(self),
            "recipes": self.recipes,
            "snapshot": self.snapshot,
            "skipped": len(rows) - len(self) - damaged,
            "damaged": damaged,
            "missing": manifest.missing,
            "source": self.source,
            "sources": [
                {"source": root.place, "kind": root.kind, "folder": root.name}
                for root in manifest.sources
            ],
            "include": list(map(to_text, manifest.include)),
            "exclude": list(map(to_text, manifest.exclude)),
            "format": manifest.format,
            "columns": self.columns,
            "segments": sum(len(feature.segments) for feature in features),
            "feature_bytes": sum(s.rows * f.row_bytes for f in features for s in f.segments),
            "prepared": manifest.prepared,
            "fits": [fit for recipe in manifest.recipes if (fit := describe_fit(manifest, recipe))],
            "snapshots": [
                e.model_dump(mode="json", exclude={"superseded"}) for e in manifest.history
            ],
        }

    def describe_recipes(self) -> list[dict[str, Any]]:
        """Each recipe's `name` and `description`, whether its vectors were `imported`, whether it
        has `keypoints`, and whether it takes `text`.

        Example:
            >>> store.describe_recipes()[0]["imported"]
            False
        """
        return [
            {
                "name": each.name,
                "description": each.recipe.description,
                "imported": each.imported,
                "keypoints": each.recipe.has_keypoints,
                "text": each.name in self._worded,
            }
            for each in self._manifest.recipes
        ]

    def skipped(self) -> pa.Table:
        """The `path` and `reason` of each listed file that is not indexed.

        The reason of a file that was an image starts with "damaged".

        Example:
            >>> store.skipped().to_pylist()
            []
        """
        return self._snapshot.skipped()

    def table(
        self,
        columns: Several[str] = (),
        *,
        folder: Several[str] = (),
        glob: Several[str] = (),
        where: Several[str] = (),
    ) -> pa.Table:
        """A row for each image, or for each that passes the filters.

        It has `size` in bytes, `width` and `height` in pixels, `taken` by the camera's clock,
        `camera`, and the columns of the source and of `annotate`.

        Args:
            columns: Only these columns. They may include `content`, a hash of the file's bytes, and
                `image_id`, a number that stays with the image through moves and edits.
            folder: Only images in one of these folders, or below.
            glob: Only paths that match one of these globs.
            where: Only images that meet all these conditions, such as 'taken >= 2026-01-01'.

        Example:
            >>> store.table(["path", "width"]).slice(0, 1).to_pylist()
            [{'path': 'astronaut/00.jpg', 'width': 288}]
        """
        table = self._snapshot.table(several(columns) or self.columns)
        if any(map(several, (folder, glob, where))):
            table = table.take(self.select(folder=folder, glob=glob, where=where))
        return table.replace_schema_metadata({"cbir.snapshot": str(self.snapshot)})

    def find(self, path: str) -> int | None:
        """The number of the image that is stored under exactly this path, if there is one.

        Args:
            path: A path as `table` has it.

        Example:
            >>> store.find("astronaut/01.jpg"), store.find("dog.jpg")
            (1, None)
        """
        return self._snapshot.find(path)

    def full_paths(self, paths: Several[str]) -> list[str]:
        """Where images lie: their files' paths or URLs. One in a shard has the shard as a folder.

        Args:
            paths: Paths as `table` has them.

        Example:
            >>> store.full_paths("cat/00.jpg")[0].endswith("/photos/cat/00.jpg")
            True
        """
        snapshot = self._snapshot
        if not self._manifest.sources:
            return several(paths)
        return [snapshot.sources.full_path(path, snapshot.etag(path)) for path in several(paths)]

    def select(
        self, *, folder: Several[str] = (), glob: Several[str] = (), where: Several[str] = ()
    ) -> Array:
        """The ascending numbers of the images that pass the filters of `query`.

        Args:
            folder: Only images in one of these folders, or below.
            glob: Only paths that match one of these globs.
            where: Only images that meet all these conditions.

        Example:
            >>> store.table("path").take(store.select(folder="cat", glob="20.*")).to_pylist()
            [{'path': 'cat/20.jpg'}]
        """
        from ..search.filters import select

        return select(self._snapshot, several(folder), several(glob), several(where)).nonzero()[0]

    def folders(self, folder: str = "") -> pa.Table:
        """The `path` of each folder directly inside one, with the number of `images` under it.

        Args:
            folder: By default, the top of the source.

        Example:
            >>> store.folders().slice(0, 1).to_pylist()
            [{'path': 'astronaut', 'images': 21}]
        """
        from ..search.paths import subfolders

        return subfolders(self._snapshot, folder)

    def features(self, recipe: RecipeLike | None = None, *, scaled: bool = False) -> Any:
        """A lazy Dask array of `images x values` in float32, with NaN where an image has none.

        Args:
            recipe: A recipe's name or TOML file. By default, the store's first.
            scaled: Give the values as the recipe compares them, not raw.

        Example:
            >>> store.features(scaled=True)[:2, :3].compute().shape
            (2, 3)
        """
        from ..views.exporting import FeatureMatrix

        return FeatureMatrix(self._view(recipe), scaled).lazy()

    def feature_names(self, recipe: RecipeLike | None = None, *, scaled: bool = False) -> list[str]:
        """A name for each column of `features`.

        Args:
            recipe: As for `features`.
            scaled: As for `features`.

        Example:
            >>> store.feature_names(scaled=True)[0]
            'component0'
        """
        from ..views.exporting import FeatureMatrix

        return FeatureMatrix(self._view(recipe), scaled).names()

    def export(
        self, target: Place, recipes: Several[RecipeLike] = (), *, scaled: bool = False
    ) -> None:
        """Write the table and the features as one flat data set.

        Args:
            target: A new file or URL that ends in .parquet or .zarr.
            recipes: A recipe to write, by name or TOML file. By default, all of the store's.
            scaled: Write the values as the recipe compares them, not raw.

        Example:
            >>> store.export("photos.parquet", scaled=True)
        """
        from ..views.exporting import FeatureMatrix, export

        views = map(self._view, several(recipes) or self.recipes)
        export(self.table(), {v.recipe.name: FeatureMatrix(v, scaled) for v in views}, target)

    def query(
        self,
        images: Several[Any] = None,
        k: int = 10,
        *,
        id: Several[str] = (),
        text: Several[str] = (),
        vector: Any = None,
        recipe: RecipeLike | None = None,
        rerank: bool = False,
        keypoints: bool = False,
        recall: float | None = None,
        combine: bool = False,
        unlike: Several[Any] = None,
        unlike_id: Several[str] = (),
        unlike_text: Several[str] = (),
        crop: Box | str | None = None,
        max_distance: float | None = None,
        folder: Several[str] = (),
        glob: Several[str] = (),
        where: Several[str] = (),
        columns: Several[str] = (),
        explain: bool = False,
    ) -> pa.Table:
        """Find the nearest images of each query, by default exactly. Several queries take one scan.

        Filters apply before ranking, so `k` results come back whenever `k` images pass them.

        Args:
            images: A file, a URL, bytes, an open file, a PIL image, or an array of
                `rows x columns x 3`. A folder stands for the images in it and below it.
            k: The number of results for each query.
            id: Query by the image with this stored path, which is left out of its results.
            text: Query by words, such as 'a red bus'. Words and examples make one query together.
            vector: Query by raw values: one vector, or a matrix of `queries x values`.
            recipe: A recipe's name or TOML file. By default, the store's first, or its first that
                takes words.
            rerank: Re-order by diffusion over the neighbor graph, which adds the column `score`.
            keypoints: Move those of the first 100 results whose keypoints match the query's to the
                front. The store must have the recipe `instances`.
            recall: Search approximately, for at least this share of the nearest, such as 0.95.
                The distances stay exact.
            combine: Make one query of all the examples.
            unlike: A negative example. It implies `combine`.
            unlike_id: The stored path of a negative example.
            unlike_text: Words for what is not wanted.
            crop: Use part of each query, or of a combined query's first example: left, top, right
                and bottom as fractions, such as 0,0,0.5,1.
            max_distance: Return nothing farther than this.
            folder: Return only images in this folder or below it.
            glob: Return only paths that match this glob.
            where: Return only images that meet this condition, such as 'size > 2MB',
                'date >= 2026-01-01' or 'tag = owl'.
            columns: A column of the store to add to the results.
            explain: Split each distance by descriptor and tile, in the column `explanation`.

        Returns:
            An Arrow table of `query`, `rank` (from 1), `path` and `distance`. A column of the store
            that has the name of one of the results' own is called `user:rank`, for example. With
            `recall`, the schema's metadata has the recall that was measured, as `cbir.recall`.
            Under `instances` or with `keypoints`, there are also `matches`, `verified`, `outline`
            and `query_outline`. Under `instances`, the metadata `cbir.not_found` lists as JSON
            the queries that have no verified result. `cbir.examples` tells `show` what each query
            was made of.

        Example:
            >>> store.query("photos/cat/00.jpg", k=1, columns="width").to_pylist()
            [{'query': 'photos/cat/00.jpg', 'rank': 1, 'path': 'cat/00.jpg', 'distance': 0.0,
              'width': 288}]
            >>> len(store.query("photos/cat", k=3, folder="coffee"))
            63
        """
        from ..images.crops import as_box
        from ..search.describing import with_values
        from ..search.examples import gather
        from ..search.filters import select
        from ..search.origins import with_origins
        from ..search.querying import Search
        from ..search.reranking import Reranker

        at_least(1, k=k)
        at_least(0, max_distance=max_distance)
        a_share(recall=recall)
        snapshot, worded = self._snapshot, bool(several(text) or several(unlike_text))
        view = self._view(recipe, worded)
        like = gather(snapshot, several(images), several(id), several(text), vector)
        against = gather(snapshot, several(unlike), several(unlike_id), several(unlike_text))
        if not like:
            raise CbirError(
                "Give a query: an image, a stored path (--id), words (--text), or a vector."
            )
        pictures = [example for example in like if not example.is_words]
        combine = combine or bool(against) or (worded and bool(pictures))
        if worded and keypoints:
            raise CbirError("Words have no keypoints. Leave out --keypoints, or the words.")
        if crop and not pictures:
            raise CbirError("A crop needs a picture among the examples.")
        if combine and explain:
            raise CbirError("Only the distance from a single example can be explained.")
        for example in pictures[:1] if combine else pictures:
            example.crop = as_box(crop)
        filters = [several(each) for each in (folder, glob, where)]
        allowed = select(snapshot, *filters) if any(filters) else None
        k, options = min(k, max(len(self), 1)), (allowed, max_distance, several(columns), recall)
        if view.recipe.recipe.has_keypoints:
            from ..search.keypoints import KeypointSearch, refuse

            refuse(view, rerank=rerank, explain=explain, unlike=against, vector=vector is not None)
            search: Search = KeypointSearch(view, k, Reranker(), *options)
            like = with_values(view, like, self._monitor, view)
        else:
            checker = self._keypoint_view() if keypoints else None
            like = with_values(view, like, self._monitor, checker)
            against = with_values(view, against, self._monitor)
            search = Search(view, k, self._reranker(view, rerank, checker), *options)
        results = search.together(like, against) if combine else search.each(like, explain)
        return with_origins(results, like, against, combine)

    def prepare(
        self, recipe: RecipeLike | None = None, *, rerank: bool = False, recall: float | None = None
    ) -> None:
        """Build now what a first query would have to build, as a server does ahead of requests.

        Args:
            recipe: A recipe's name or TOML file. By default, the store's first.
            rerank: Build the neighbor graph too.
            recall: Build the approximate index too.

        Example:
            >>> store.prepare(rerank=True)
        """
        if len(self) and (covered := (view := self._view(recipe)).raw.covered()).any():
            if view.recipe.recipe.has_keypoints:
                index = view.keypoints
                index.rank(index.stored(int(covered.argmax())), 1, index.masks(covered))
                return
            path = self._snapshot.path_at(int(covered.argmax()))
            for each in {None, recall}:
                self.query(id=path, k=1, recipe=recipe, rerank=rerank, recall=each)

    def duplicates(
        self,
        recipe: RecipeLike | None = None,
        *,
        edited: bool = False,
        against: Store | Place | None = None,
        removable: bool = False,
        max_distance: float | None = None,
        scheduler: str | None = None,
        workers: int | None = None,
        client: Any = None,
    ) -> pa.Table:
        """Find groups of copies by comparing the files as they are now. Nothing is deleted.

        A file is "exact" or "near" only if removing it loses nothing that its group's "original"
        shows. The other kinds are "edited", "link" and "unconfirmed", and are never removable.

        Args:
            recipe: Group the images by their distance under this recipe, not by their miniatures.
            edited: Also find copies that were changed: recolored, captioned, tilted or cut down.
            against: Find only the groups that this store shares with another, such as a training
                set. No file of the other store is removable.
            removable: List only the files that can go.
            max_distance: How far apart the miniatures, or the values of a recipe, may lie.

        Returns:
            An Arrow table in which each `group` starts with its original. Beside `path`, `kind` and
            `distance` it has the `reason` for the kind, `width`, `height`, `size`, `modified` and
            `full_path`. `frees` is the bytes that removing the file frees, and null if it must
            stay. With `against` there is also `store`.

        Example:
            >>> import shutil
            >>> _ = shutil.copy("photos/cat/00.jpg", "photos/copy.jpg")
            >>> _ = cbir.index("photos", "photos.cbir")
            >>> store.latest().duplicates(max_distance=0).select(["path", "kind"]).to_pylist()
            [{'path': 'cat/00.jpg', 'kind': 'original'}, {'path': 'copy.jpg', 'kind': 'exact'}]
        """
        from ..copies.duplicates import find_duplicates
        from ..runtime.cluster import Cluster

        at_least(0, max_distance=max_distance)
        snapshots = [self._snapshot, *([] if against is None else [snapshot_of(against)])]
        with Cluster.of(scheduler, workers, client, self._monitor) as cluster:
            groups = find_duplicates(snapshots, recipe, max_distance, edited, cluster)
        return groups.filter(groups["frees"].is_valid()) if removable else groups

    def thumbnail(self, path: str, side: int = 160) -> bytes | None:
        """A JPEG of an indexed image, or None if its source is offline.

        Args:
            path: The image's stored path.
            side: The most pixels in either direction.

        Example:
            >>> store.thumbnail("cat/00.jpg")[6:10]
            b'JFIF'
        """
        from ..images.thumbnails import thumbnail
        from ..search.paths import row_of

        stored = self._snapshot.path_at(row_of(self._snapshot, path))
        return thumbnail(self._snapshot.read_file, stored, side)

    def show(self, results: TableLike | Several[Place], images: Several[Any] = None) -> Sheet:
        """Thumbnails of up to 2,000 images, for a notebook or to save as a file.

        Args:
            results: A pandas, Polars or Arrow table or a table file with a `path` column, or paths.
                The results of `query` are shown by query, and those of `duplicates` by group.
            images: What was given to `query` as `images`, if those are not local files.

        Example:
            >>> store.show(store.query(id="cat/00.jpg")).save("results.html")
            >>> store.show(store.table().to_pandas().head(6)).save("first.png")
        """
        from ..reports.sheets import make_sheet

        return make_sheet(results, self._snapshot, several(images))

    @cached_property
    def _worded(self) -> set[str]:
        from ..views.words import known_to_take_words

        return {r.name for r in self._manifest.recipes if known_to_take_words(self._snapshot, r)}

    def _view(self, recipe: RecipeLike | None, worded: bool = False) -> View:
        if isinstance(recipe, str | None) and (recipe, worded) in self._named_views:
            return self._named_views[recipe, worded]
        from ..views.choosing import choose_recipe
        from ..views.view import View
        from ..views.words import word_recipe

        choose = word_recipe if worded else choose_recipe
        view = View(self._snapshot, choose(self._snapshot, recipe))
        view = self._views.setdefault((view.key, view.recipe.name), view)
        if recipe is None or recipe in self.recipes:  # A file may be edited between two queries.
            self._named_views[None if recipe is None else str(recipe), worded] = view
        return view

    def _keypoint_view(self) -> View:
        from ..views.choosing import keypoint_recipe

        found = keypoint_recipe(self._snapshot)
        return self._view(found.name if found in self._manifest.recipes else found.recipe)

    def _reranker(self, view: View, wanted: bool, checker: View | None = None) -> Reranker:
        from ..runtime.cluster import Cluster
        from ..search.reranking import Reranker, open_diffusion

        if checker:
            from ..search.keypoints import KeypointCheck

            return KeypointCheck(checker, self._reranker(view, wanted))
        if not wanted:
            return Reranker()
        if view.key not in self._rerankers:
            cluster = Cluster(workers=0, monitor=self._monitor)
            self._rerankers[view.key] = open_diffusion(view, cluster)
        return self._rerankers[view.key]

"""Bring a user's own vectors into a store."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import conform, encode, gaps, integers, pick, put
from ..files.locations import Place
from ..files.paths import match_names, match_paths, spellings_of
from ..files.storage import new_name, open_files
from ..files.tables import TableLike
from ..kernels.arrays import Array
from ..recipes.model import IMPORTED, Recipe
from ..store.catalog import is_damaged, is_image
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.manifest import Finish, Manifest, Segment, StoredFeature, StoredRecipe
from ..store.revising import Revision
from ..store.segments import SEGMENT_BYTES, write_segment
from .annotating import refuse_repeats
from .succession import Succession
from .vectors import open_vectors

_METRICS = ("euclidean", "cosine")


class Import:
    """With `append`, the vectors join those that the recipe has. Otherwise they replace them."""

    def __init__(
        self,
        vectors: Place | Array,
        table: TableLike | None,
        key: str | None,
        name: str,
        metric: str | None,
        append: bool,
    ) -> None:
        if metric not in (*_METRICS, None):
            raise unknown("metric", metric, _METRICS)
        fields = {"name": name, "distance": metric or "euclidean"}
        try:
            self._recipe = Recipe.model_validate(fields | {"groups": [{"descriptors": [IMPORTED]}]})
        except ValueError:
            raise CbirError(
                f"Name the recipe with letters, digits and dashes, not {name!r}."
            ) from None
        self._values, self._paths = open_vectors(vectors, table, key)
        self._name, self._metric, self._append = name, metric, append
        self._new_key = new_name()[:16]
        self._written: dict[str, list[Segment]] = {}

    def run(self, store: Place, finish: Finish) -> dict[str, Any]:
        self._files = open_files(store)
        return until_committed(lambda: self._commit(finish))

    def _commit(self, finish: Finish) -> dict[str, Any]:
        base = latest_manifest(self._files)
        if not base.snapshot:
            check_ours(self._files)
        recipes = {stored.name: stored for stored in base.recipes}
        earlier = recipes.get(self._name)
        recipes[self._name], feature = self._target(base, earlier)
        (key,) = recipes[self._name].fingerprints
        revision, appending = Revision(self._files, base), key in base.features
        rows, new = self._find(revision, appending)

        feature = feature.extended(segments := self._segments(key))
        first, lines = feature.segments[-len(segments)].first, np.flatnonzero(rows >= 0)
        lines = lines[np.argsort(rows[lines])]
        columns = {key: pa.array(first + lines)}
        if appending:
            had = revision.take(rows[lines], [key, "version"])
            versions, replaced = integers(had["version"]), ~gaps(had, [key])
            versions[replaced] = revision.new_ids(int(replaced.sum()))
            columns["version"] = pa.array(versions)
        elif earlier:
            revision.drop_columns(earlier.fingerprints)
        revision.set_columns(rows[lines], columns)
        update = {"recipes": list(recipes.values()), "features": base.features | {key: feature}}
        manifest = base.model_copy(update=update)
        if not base.sources:
            new = put(new, key, pc.add(new["line"], first))
            _follow_vectors(revision, manifest.fingerprints(imported=True), key, new, appending)
        manifest = commit(self._files, finish(self._files, revision.finish(manifest)), "import")
        unmatched = (rows < 0) & bool(base.sources)
        return {
            "snapshot": manifest.snapshot,
            "images": manifest.images,
            "imported": int(np.sum(~unmatched)),
            "unmatched": int(np.sum(unmatched)),
            "unmatched_examples": self._paths.filter(unmatched)[:3].to_pylist(),
        }

    def _target(
        self, base: Manifest, earlier: StoredRecipe | None
    ) -> tuple[StoredRecipe, StoredFeature]:
        """The recipe and the feature that the vectors go to."""
        name, width = self._name, self._values.shape[1]
        if earlier and not earlier.imported:
            raise CbirError(f"The store computes {name!r} itself. Import under another name.")
        if not (earlier and self._append):
            stored = StoredRecipe(recipe=self._recipe, features=[[self._new_key]], imported=True)
            return stored, StoredFeature(descriptor=name, shape=(1, width))
        feature, metric = base.features[earlier.fingerprints[0]], earlier.recipe.distance
        if feature.shape[1] != width or self._metric not in (metric, None):
            raise CbirError(
                f"The vectors of {name} have {feature.shape[1]} values and the metric {metric}, so "
                f"these, of {width} values and {self._metric or metric}, cannot join them."
            )
        return earlier, feature

    def _find(self, revision: Revision, appending: bool) -> tuple[Array, pa.Table]:
        """The row of each path or -1, and the `path` and `line` of each new image.

        Only a store without a source gains images from an import.
        """
        paths, alone = self._paths, not revision.manifest.sources
        columns, numbers = ["path", "content", "reason"], None
        if appending and alone:  # Most paths are new, so it pays not to compare all.
            numbers = revision.rows_at(spellings_of(paths))
        catalog = revision.read(columns) if numbers is None else revision.take(numbers, columns)
        match = match_paths if alone else match_names  # Without files, "a" and "a.jpg" are two.
        rows = match(paths, catalog["path"], revision.manifest.prefixes())
        lines = np.flatnonzero((rows < 0) & alone)
        new = pc.replace_substring(paths.take(lines), "\\", "/").cast(pa.large_string())
        new = pc.replace_substring_regex(new, r"^(\./)+", "")
        named = rows.copy()
        named[lines] = len(catalog) + encode(new)[0]
        refuse_repeats(paths, named, catalog["path"])
        rows = np.where(pick(is_image(catalog) | is_damaged(catalog), rows, False), rows, -1)
        rows = rows if numbers is None else pick(numbers, rows, -1)
        return rows, pa.table({"path": new, "line": lines}).sort_by("path")

    def _segments(self, key: str) -> list[Segment]:
        """They are written once, however often the commit is tried."""
        if key not in self._written:
            mark(self._files)
            blocks = self._values.blocks(max(1, SEGMENT_BYTES // (4 * self._values.shape[1])))
            self._written[key] = [write_segment(self._files, key, b[:, None]) for b in blocks]
        return self._written[key]


def _follow_vectors(
    revision: Revision, imported: list[str], key: str, new: pa.Table, appending: bool
) -> None:
    """A store without a source has the images that have vectors. Others depart, and may return."""
    leaving = np.empty(0, int)
    if not appending:
        table = revision.read(imported)
        leaving = np.flatnonzero(np.all([gaps(table, [name]) for name in imported], axis=0))
    seen = conform(new, revision.schema)
    succession = Succession(revision, revision.take(leaving), seen, imported)
    succession.replace_vectors(key, seen[key])
    succession.apply()

"""Bring a user's own vectors into a store."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import conform, encode, flags, nullable, pick, put
from ..files.locations import Place
from ..files.paths import match_paths
from ..files.storage import Files, new_name, open_files
from ..files.tables import TableLike, load_array, read_paths
from ..kernels.arrays import Array
from ..recipes.model import LARGEST_VALUE, Recipe
from ..store.catalog import is_damaged, is_image
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.manifest import Segment, StoredFeature, StoredRecipe
from ..store.revising import Revision
from ..store.segments import SEGMENT_BYTES, write_segment
from .annotating import refuse_repeats
from .succession import Succession
from .surveying import gaps

_METRICS = ("euclidean", "cosine")
_MOST_VALUES = 1 << 20
_LEAST_VALUE = float(np.finfo(np.float32).smallest_subnormal)


def run_import(
    vectors: Place | Array, store: Place, table: TableLike, recipe: str, metric: str
) -> dict[str, Any]:
    if metric not in _METRICS:
        raise unknown("metric", metric, _METRICS)
    try:
        groups = [{"descriptors": ["imported"]}]
        definition = Recipe.model_validate({"name": recipe, "distance": metric, "groups": groups})
    except ValueError:
        raise CbirError(
            f"Name the recipe with letters, digits and dashes, not {recipe!r}."
        ) from None
    values, paths = _open_vectors(vectors), _read_paths(table)
    if len(values) != len(paths):
        raise CbirError(
            f"There are {len(values):,} vectors but {len(paths):,} paths. Each needs one row."
        )
    step = max(1, SEGMENT_BYTES // (4 * values.shape[1]))
    for start in range(0, len(values), step):
        _check_values(values[start : start + step], paths, start)
    files, key = open_files(store), new_name()[:16]
    segments: list[Segment] = []

    def work() -> dict[str, Any]:
        base = latest_manifest(files)
        if not base.snapshot:
            check_ours(files)
        recipes = {stored.name: stored for stored in base.recipes}
        if recipe in recipes and not recipes[recipe].imported:
            raise CbirError(f"The store computes {recipe!r} itself. Import under another name.")
        revision = Revision(files, base)
        stored, rows, new = _find(revision, paths)
        if not segments:
            segments.extend(_write(files, key, values, step))
        replaced = recipes[recipe].fingerprints if recipe in recipes else []
        revision.drop_columns(replaced)
        addresses = np.full(stored + sum(file.rows for file in revision.departed_files), -1)
        addresses[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        revision.set_columns({key: nullable(addresses)}, addresses >= 0)
        feature = StoredFeature(descriptor=recipe, shape=(1, values.shape[1])).extended(segments)
        recipes[recipe] = StoredRecipe(recipe=definition, features=[[key]], imported=True)
        update = {"recipes": list(recipes.values()), "features": base.features | {key: feature}}
        manifest = base.model_copy(update=update)
        if base.source is None:
            _follow_vectors(revision, manifest.fingerprints(imported=True), key, new)
        manifest = commit(files, revision.finish(manifest), "import")
        unmatched = (rows < 0) & (base.source is not None)
        return {
            "snapshot": manifest.snapshot,
            "images": manifest.images,
            "imported": int(np.sum(~unmatched)),
            "unmatched": int(np.sum(unmatched)),
            "unmatched_examples": paths.filter(unmatched)[:3].to_pylist(),
        }

    return until_committed(work)


def _open_vectors(vectors: Place | Array) -> Array:
    values = np.asarray(load_array(vectors) if isinstance(vectors, str | os.PathLike) else vectors)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise CbirError(
            f"Vectors must be numbers of shape images x values, not {values.dtype} {values.shape}."
        )
    if values.shape[1] > _MOST_VALUES:
        raise CbirError(f"A vector may have {_MOST_VALUES:,} values, not {values.shape[1]:,}.")
    return values


def _check_values(block: Array, paths: pa.Array, start: int) -> None:
    """Refuse the first vector of a block that float32, or its squares, cannot hold."""
    largest = np.maximum(block.max(axis=1).astype(float), -block.min(axis=1).astype(float))
    faults = {
        f"holds NaN, infinity or a value beyond {LARGEST_VALUE:g}": ~(largest <= LARGEST_VALUE),
        "is too small for float32": (largest > 0) & (largest < _LEAST_VALUE),
    }
    for fault, rows in faults.items():
        for row in start + np.flatnonzero(rows):
            raise CbirError(
                f"The vector of {paths[row].as_py()} (row {row + 1:,}) {fault}. "
                "Mend or drop that row."
            )


def _read_paths(table: TableLike) -> pa.Array:
    paths = read_paths(table)
    if paths.null_count:
        row = int(np.argmax(flags(paths.is_null())))
        raise CbirError(f"Row {row + 1:,} of the table has no path. Each vector needs one.")
    return paths


def _find(revision: Revision, paths: pa.Array) -> tuple[int, Array, pa.Table]:
    """The number of rows, the row of each path or -1, and the `path` and `line` of new images.

    Only a store without a source gains images from an import.
    """
    catalog, source = revision.read(["path", "content", "reason"]), revision.manifest.source
    rows = match_paths(paths, catalog["path"], source)
    lines = np.flatnonzero((rows < 0) & (source is None))
    new = pc.replace_substring(paths.take(lines), "\\", "/").cast(pa.large_string())
    new = pc.replace_substring_regex(new, r"^(\./)+", "")
    named = rows.copy()
    named[lines] = len(catalog) + encode(new)[0]
    refuse_repeats(paths, named, catalog["path"])
    rows = np.where(pick(is_image(catalog) | is_damaged(catalog), rows, False), rows, -1)
    return len(catalog), rows, pa.table({"path": new, "line": lines}).sort_by("path")


def _follow_vectors(revision: Revision, imported: list[str], key: str, new: pa.Table) -> None:
    """A store without a source has the images that have vectors. Others depart, and may return."""
    table = revision.read(imported)
    old = revision.take(np.flatnonzero(np.all([gaps(table, [name]) for name in imported], axis=0)))
    seen = conform(new.rename_columns({"line": key}), revision.schema)
    succession = Succession(revision, old, seen, imported)
    succession.rows = put(succession.rows, key, seen[key])
    succession.apply()


def _write(files: Files, key: str, values: Array, step: int) -> list[Segment]:
    mark(files)
    return [
        write_segment(files, key, values[s : s + step, None]) for s in range(0, len(values), step)
    ]

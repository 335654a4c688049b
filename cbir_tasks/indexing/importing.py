"""Bring a user's own vectors into a store."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import flags, nullable, pick, put
from ..files.locations import Place
from ..files.paths import match_paths
from ..files.storage import Files, new_name, open_files
from ..files.tables import TableLike, load_array, read_paths
from ..kernels.arrays import Array
from ..recipes.model import LARGEST_VALUE, Recipe
from ..store.catalog import is_image, read_catalog, with_catalog
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.manifest import Segment, StoredFeature, StoredRecipe
from ..store.reading import Reader
from ..store.segments import SEGMENT_BYTES, write_segment
from .annotating import refuse_repeats

_METRICS = ("euclidean", "cosine")
_MOST_VALUES = 1 << 20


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
        block = values[start : start + step]
        if not max(float(block.max()), -float(block.min())) <= LARGEST_VALUE:
            row = start + int(
                np.argmin((np.abs(block, dtype=np.float64) <= LARGEST_VALUE).all(axis=1))
            )
            raise CbirError(
                f"The vector of {paths[row].as_py()} (row {row + 1:,}) holds NaN, infinity or a "
                f"value beyond {LARGEST_VALUE:g}. Mend or drop that row."
            )
    files, key = open_files(store), new_name()[:16]
    segments: list[Segment] = []

    def work() -> dict[str, Any]:
        base = latest_manifest(files)
        if not base.snapshot:
            check_ours(files)
        recipes = {stored.name: stored for stored in base.recipes}
        if recipe in recipes and not recipes[recipe].imported:
            raise CbirError(f"The store computes {recipe!r} itself. Import under another name.")
        catalog, rows = _join(read_catalog(Reader(files), base), paths, base.source)
        if not segments:
            segments.extend(_write(files, key, values, step))
        addresses = np.full(len(catalog), -1)
        addresses[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        feature = StoredFeature(descriptor=recipe, shape=(1, values.shape[1])).extended(segments)
        recipes[recipe] = StoredRecipe(recipe=definition, features=[[key]], imported=True)
        update = {"recipes": list(recipes.values()), "features": base.features | {key: feature}}
        catalog = put(catalog, key, nullable(addresses))
        if base.source is None:  # Such a store has no images but those that have vectors.
            keys = [name for stored in recipes.values() for name in stored.fingerprints]
            catalog = catalog.filter(np.any([flags(catalog[k].is_valid()) for k in keys], axis=0))
        manifest = commit(
            files, with_catalog(files, base.model_copy(update=update), catalog), "import"
        )
        return {
            "snapshot": manifest.snapshot,
            "images": manifest.images,
            "imported": int(np.sum(rows >= 0)),
            "unmatched": int(np.sum(rows < 0)),
            "unmatched_examples": paths.filter(rows < 0)[:3].to_pylist(),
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


def _read_paths(table: TableLike) -> pa.Array:
    paths = read_paths(table)
    if paths.null_count:
        row = int(np.argmax(flags(paths.is_null())))
        raise CbirError(f"Row {row + 1:,} of the table has no path. Each vector needs one.")
    return paths


def _join(catalog: pa.Table, paths: pa.Array, source: str | None) -> tuple[pa.Table, Array]:
    """The catalog, grown if it has no source, and the row of each path in it or -1."""
    rows = match_paths(paths, catalog["path"], source)
    if source is None and (rows < 0).any():
        new = pc.replace_substring(paths.filter(rows < 0), "\\", "/").cast(pa.large_string())
        new = pc.replace_substring_regex(new, r"^(\./)+", "")
        distinct = new.dictionary_encode()
        rows[rows < 0] = len(catalog) + distinct.indices.to_numpy()
        added = pa.table({"path": distinct.dictionary})
        catalog = pa.concat_tables([catalog, added], promote_options="default")
        order = pc.sort_indices(catalog["path"]).to_numpy()
        catalog, rows = catalog.take(order), np.argsort(order)[rows]
    refuse_repeats(paths, rows, catalog["path"])
    return catalog, np.where(pick(is_image(catalog), rows, False), rows, -1)


def _write(files: Files, key: str, values: Array, step: int) -> list[Segment]:
    mark(files)
    return [
        write_segment(files, key, values[s : s + step, None]) for s in range(0, len(values), step)
    ]

"""Bring a user's own vectors into a store."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..columns import flags, nullable
from ..errors import CbirError, unknown
from ..locations import Location, Place, why
from ..recipes.model import LARGEST_VALUE, Recipe
from ..store.catalog import put, read_catalog, with_catalog
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.files import Files, new_name, open_files
from ..store.manifest import Segment, StoredFeature, StoredRecipe
from ..store.reading import Reader
from ..store.segments import SEGMENT_BYTES, write_segment
from ..tables import match_paths, read_table
from .annotating import refuse_repeats

_METRICS = ("euclidean", "cosine")
_MOST_VALUES = 1 << 20


def import_vectors(
    vectors: Place | Array,
    store: Place,
    table: Place | list[str],
    recipe: str,
    metric: str = "euclidean",
) -> dict[str, Any]:
    """Store vectors under a recipe's name, replacing an earlier import of that name.

    `vectors` is an `images x values` array or .npy file, and `table` a list of paths or a file
    with a `path` column, in the same order. In an indexed store, rows join the images by path.
    """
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


def load_array(file: Place) -> Array:
    """A local .npy file, mapped into memory."""
    try:
        values = np.load(Location.of(file).url, mmap_mode="r")
    except OSError as error:
        raise CbirError(f"Cannot read {Location.of(file)}: {why(error)}.") from None
    except (ValueError, EOFError):
        values = None
    if not isinstance(values, np.ndarray):
        raise CbirError(f"{file} is not a .npy file of numbers. Save it with numpy.save.")
    return values


def _open_vectors(vectors: Place | Array) -> Array:
    values = np.asarray(load_array(vectors) if isinstance(vectors, str | os.PathLike) else vectors)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise CbirError(
            f"Vectors must be numbers of shape images x values, not {values.dtype} {values.shape}."
        )
    if values.shape[1] > _MOST_VALUES:
        raise CbirError(f"A vector may have {_MOST_VALUES:,} values, not {values.shape[1]:,}.")
    return values


def _read_paths(table: Place | list[str]) -> pa.Array:
    if isinstance(table, str | os.PathLike):
        paths = read_table(table, ["path"])["path"].combine_chunks()
    else:
        paths = pa.array(map(os.fspath, table), pa.string())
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
    return catalog, np.where(np.append(flags(catalog["reason"].is_null()), False)[rows], rows, -1)


def _write(files: Files, key: str, values: Array, step: int) -> list[Segment]:
    mark(files)
    return [
        write_segment(files, key, values[s : s + step, None]) for s in range(0, len(values), step)
    ]

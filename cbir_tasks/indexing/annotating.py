"""Attach a user's own columns to a store's images, by path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CbirError, unknown
from ..files.columns import put
from ..files.locations import Place
from ..files.paths import match_paths
from ..files.storage import open_files
from ..files.tables import TableLike, read_table
from ..files.values import merged
from ..kernels.arrays import Array
from ..store.catalog import USER, read_catalog, with_catalog
from ..store.commits import commit, existing_manifest, until_committed
from ..store.reading import Reader


def run_annotation(store: Place, table: TableLike | None, drop: Sequence[str]) -> dict[str, Any]:
    """Set the table's columns for the images that its `path` column names; others keep theirs."""
    given = None if table is None else read_table(table, ["path"])
    names = [name for name in given.column_names if name != "path"] if given is not None else []
    if not names and not drop:
        raise CbirError("Nothing to attach. Give a table with `path` and other columns.")
    files = open_files(store)

    def work() -> dict[str, Any]:
        base = existing_manifest(files)
        catalog, rows = read_catalog(Reader(files), base), np.empty(0, int)
        for name in drop:
            if name not in base.annotations:
                raise unknown("column", name, base.annotations)
        catalog = catalog.drop_columns([USER + name for name in set(drop)])
        if given is not None:
            rows = match_paths(given["path"], catalog["path"], base.source)
            refuse_repeats(given["path"], rows, catalog["path"])
            lines = np.full(len(catalog), -1)
            lines[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
            for name in names:
                earlier = catalog[USER + name] if USER + name in catalog.column_names else None
                catalog = put(catalog, USER + name, merged(earlier, given[name], lines, name))
        manifest = commit(files, with_catalog(files, base, catalog), "annotate")
        return {
            "snapshot": manifest.snapshot,
            "columns": {n: str(catalog[USER + n].type) for n in manifest.annotations},
            "matched": int(np.sum(rows >= 0)),
            "unmatched": int(np.sum(rows < 0)),
            "unmatched_examples": given["path"].filter(rows < 0)[:3].to_pylist() if given else [],
        }

    return until_committed(work)


def refuse_repeats(typed: pa.Array, rows: Array, stored: pa.ChunkedArray) -> None:
    """Refuse a table that names some image twice, or none at all."""
    counts = np.bincount(rows[rows >= 0], minlength=1)
    if not counts.any():
        example = f", such as {stored[0].as_py()!r}" if len(stored) else ""
        raise CbirError(
            f"No path of the table is in the store. Write them relative to the source{example}."
        )
    if counts.max() > 1:
        first, second = np.flatnonzero(rows == counts.argmax())[:2]
        raise CbirError(
            f"The path {typed[second].as_py()} is repeated, in rows {first + 1:,} and "
            f"{second + 1:,} of the table. Keep one."
        )

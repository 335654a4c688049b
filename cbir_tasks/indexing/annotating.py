"""Attach a user's own columns to a store's images, by path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CbirError, unknown
from ..files.locations import Place
from ..files.paths import match_paths
from ..files.storage import open_files
from ..files.tables import TableLike, read_table
from ..files.values import merged, refuse_doubtful_points
from ..kernels.arrays import Array
from ..store.catalog import USER
from ..store.commits import commit, existing_manifest, until_committed
from ..store.revising import Revision


def run_annotation(store: Place, table: TableLike | None, drop: Sequence[str]) -> dict[str, Any]:
    """Set the table's columns for the images that its `path` column names; others keep theirs."""
    given = None if table is None else read_table(table, ["path"])
    names = [name for name in given.column_names if name != "path"] if given is not None else []
    if not names and not drop:
        raise CbirError("Nothing to attach. Give a table with `path` and other columns.")
    if given is not None:
        refuse_doubtful_points(given)
    files = open_files(store)

    def work() -> dict[str, Any]:
        base = existing_manifest(files)
        for name in drop:
            if name not in base.annotations:
                raise unknown("column", name, base.annotations)
        revision, rows = Revision(files, base), np.empty(0, int)
        paths = revision.read(["path"])["path"]
        if given is not None:
            rows = match_paths(given["path"], paths, base.prefixes())
            refuse_repeats(given["path"], rows, paths)
        revision.drop_columns([USER + name for name in drop])
        if given is not None:
            lines = np.full(len(paths) + sum(file.rows for file in base.departed), -1)
            lines[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
            _attach(revision, given.select(names), lines)
        manifest = commit(files, revision.finish(base), "annotate")
        return {
            "snapshot": manifest.snapshot,
            "columns": {n: str(revision.schema.field(USER + n).type) for n in manifest.annotations},
            "matched": int(np.sum(rows >= 0)),
            "unmatched": int(np.sum(rows < 0)),
            "unmatched_examples": given["path"].filter(rows < 0)[:3].to_pylist() if given else [],
        }

    return until_committed(work)


def _attach(revision: Revision, given: pa.Table, lines: Array) -> None:
    """Give each row of the catalog, departed ones too, its line of the table if it has one."""
    columns, retyped = {}, []
    for name in given.column_names:
        key, earlier = USER + name, None
        if key in revision.schema.names:
            earlier = revision.read([key], departed=True)[key]
        columns[key] = merged(earlier, given[name], lines, name)
        if earlier is not None and earlier.type != columns[key].type:
            retyped.append(key)
    revision.drop_columns(retyped)
    rows = np.flatnonzero((lines >= 0) | bool(retyped))
    revision.set_columns(rows, {key: values.take(rows) for key, values in columns.items()})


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

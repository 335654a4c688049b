"""Attach a user's own columns to a store's images, by path."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import flags, nullable, put
from ..files.locations import Place
from ..files.paths import match_paths
from ..files.storage import open_files
from ..files.tables import TableLike, read_table
from ..kernels.arrays import Array
from ..store.catalog import USER, read_catalog, with_catalog
from ..store.commits import commit, existing_manifest, until_committed
from ..store.reading import Reader

# No leading zeros and not too many digits, so that 007 and long serial numbers stay text.
_TYPES = (
    (pa.int64(), r"-?(0|[1-9]\d{0,17})"),
    (pa.float64(), r"-?(0|[1-9]\d{0,14})?(\.\d+)?([eE][-+]?\d+)?"),
    (pa.bool_(), r"(?i)true|false"),
    (pa.date32(), r"\d{4}-\d\d-\d\d"),
    (pa.timestamp("us"), r"\d{4}-\d\d-\d\d([T ][\d:.]+)?"),
    (pa.timestamp("us", "UTC"), r"\d{4}-\d\d-\d\d[T ].+"),
)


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
                catalog = put(catalog, USER + name, _merged(catalog, name, given[name], lines))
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


def _merged(catalog: pa.Table, name: str, values: pa.ChunkedArray, lines: Array) -> pa.ChunkedArray:
    """The new values where `lines` has one, and the earlier ones elsewhere."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kept = np.zeros(len(lines), bool)
    if USER + name in catalog.column_names:
        kept = (lines < 0) & flags(catalog[USER + name].is_valid())
    if not kept.any():
        return _typed(values).take(nullable(lines))
    earlier = catalog[USER + name]
    values = _typed(values, keep_text=earlier.type == pa.string())
    try:
        tables = [pa.table({"value": column}) for column in (values, earlier)]
        both = pa.concat_tables(tables, promote_options="permissive")["value"]
    except pa.ArrowException:
        raise CbirError(
            f"The column {name} holds {earlier.type} in the store and {values.type} in the table. "
            f"Mend the table, or replace the column with --drop {name}."
        ) from None
    return both.take(nullable(np.where(kept, len(values) + np.arange(len(lines)), lines)))


def _typed(values: pa.ChunkedArray, keep_text: bool = False) -> pa.ChunkedArray:
    """Text as numbers, truth values or dates, if every value is one."""
    if values.type not in (pa.string(), pa.large_string()):
        return values
    for kind, pattern in () if keep_text else _TYPES:
        if pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$"), min_count=0).as_py():
            with suppress(pa.ArrowInvalid):
                return values.cast(kind)
    return pa.chunked_array([pc.utf8_normalize(values.combine_chunks().cast(pa.string()), "NFC")])

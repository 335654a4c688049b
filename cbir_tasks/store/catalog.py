"""The catalog: a row for each listed file, and for each feature a column of addresses.

Its rows lie in parts, each for a range of paths, and in a head of recent rows that overrides them.
A commit writes a new head and shares the parts. A small catalog is all head.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..files.columns import Column, conform, flags, integers, put, read_parquet
from ..files.paths import first_from
from ..kernels.arrays import Array
from ..runtime.threads import prefetch
from ..sources.source import FILES
from .manifest import Blob, Manifest, Part
from .reading import Reader

USER = "user:"
"""Goes before the names of a user's own columns."""

CATALOG = pa.schema(
    [
        *FILES,
        ("content", pa.binary(16)),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("reason", pa.string()),
        ("retry", pa.bool_()),
    ]
)
"""What reading a file tells."""
HISTORY = pa.schema([("id", pa.int64()), ("reported", pa.bool_())])
"""What earlier runs add to that."""
PLACEMENT = pa.schema([("place", pa.int64()), ("replaces", pa.bool_())])
"""Where a row of the head stands in its part. One with no id only takes the part's row away."""


class Catalog:
    """Its rows are numbered in the order of their paths."""

    def __init__(self, reader: Reader, manifest: Manifest) -> None:
        self.reader, self.manifest = reader, manifest
        self.parts, self.departed_files = list(manifest.parts), list(manifest.departed)

    @cached_property
    def schema(self) -> pa.Schema:
        blob = self.manifest.catalog
        stored = pq.read_schema(pa.BufferReader(self._bytes(blob))) if blob else ()
        fixed = {*CATALOG.names, *HISTORY.names, *PLACEMENT.names}
        return pa.schema([*CATALOG, *HISTORY, *(f for f in stored if f.name not in fixed)])

    def read(self, columns: Sequence[str] | None = None, *, departed: bool = False) -> pa.Table:
        """Columns of all rows, and if asked, after them those of the departed."""
        gone = [self.departed(columns)] if departed else []
        return pa.concat_tables([*self.stretches(columns), *gone])

    def stretches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows in order, a part's range at a time."""
        schema = self._narrowed(columns)
        if not self.parts:
            return iter([self._head(schema)])
        pairs = zip(self.parts, self._overrides(schema), strict=True)
        return prefetch(
            lambda pair: self._overlaid(*pair, schema), list(pairs), 4, lambda pair: pair[0].size
        )

    def take(self, rows: Array, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows with these ascending numbers. Only their parts are read."""
        schema = self._narrowed(columns)
        if not self.parts:
            return self._head(schema).take(rows)
        tables, start = [schema.empty_table()], 0
        for part, head in zip(self.parts, self._overrides(schema), strict=True):
            count = part.rows + len(head) - head["id"].null_count - flags(head["replaces"]).sum()
            if len(ours := _within(rows, start, count)):
                tables.append(self._overlaid(part, head, schema).take(ours))
            start += count
        return pa.concat_tables(tables)

    def departed(self, columns: Sequence[str] | None = None, rows: Array | None = None) -> pa.Table:
        """The rows of images that are gone, oldest first; or those with these ascending numbers."""
        schema = self._narrowed(columns)
        tables, start = [schema.empty_table()], 0
        for file in self.departed_files:
            if rows is None:
                tables.append(self._read(file, schema))
            elif len(ours := _within(rows, start, file.rows)):
                tables.append(self._read(file, schema).take(ours))
            start += file.rows
        return pa.concat_tables(tables)

    def ranges(self, paths: Column) -> list[slice]:
        """Which of some ascending paths belong to each stretch."""
        cuts = [0, *(first_from(paths, part.first) for part in self.parts[1:]), len(paths)]
        return [slice(*ends) for ends in pairwise(cuts)]

    def _head(self, schema: pa.Schema) -> pa.Table:
        if (blob := self.manifest.catalog) is None:
            return schema.empty_table()
        head = self._read(blob, schema)
        if self.manifest.format == 1 and "id" in schema.names:  # Its rows get their ids here.
            return put(head, "id", pa.array(self.manifest.next_id + np.arange(len(head))))
        return head

    def _overrides(self, schema: pa.Schema) -> list[pa.Table]:
        """The head's rows for each part."""
        needed = [f for f in self._narrowed(["path", "id"]) if f.name not in schema.names]
        head = self._head(pa.schema([*schema, *needed, *PLACEMENT]))
        return [head[span] for span in self.ranges(head["path"])]

    def _overlaid(self, part: Part | None, head: pa.Table, schema: pa.Schema) -> pa.Table:
        table = self._read(part, schema) if part else schema.empty_table()
        places, live = integers(head["place"]), flags(head["id"].is_valid())
        rows = head.select(schema.names)
        rows = rows if live.all() else rows.filter(live)
        return splice(table, rows, places[live], places[flags(head["replaces"])])

    def _narrowed(self, columns: Sequence[str] | None) -> pa.Schema:
        return self.schema if columns is None else pa.schema(map(self.schema.field, columns))

    def _read(self, blob: Blob, schema: pa.Schema) -> pa.Table:
        return conform(read_parquet(self._bytes(blob), schema.names), schema)

    def _bytes(self, blob: Blob) -> memoryview:
        return self.reader.read(blob.name, blob.size, blob.checksum)


def splice(table: pa.Table, rows: pa.Table, places: Array, dropped: Array) -> pa.Table:
    """The table with each of the rows put in before its place, and without its `dropped` rows."""
    if len(dropped) == len(table):
        return rows
    if not len(rows) and not len(dropped):
        return table
    order = np.insert(np.arange(len(table)), places, len(table) + np.arange(len(rows)))
    kept = np.ones(len(order), bool)
    kept[dropped] = False
    return pa.concat_tables([table, rows]).take(order[kept[order]])


def _within(rows: Array, start: int, count: int) -> Array:
    """Those of some ascending numbers that fall in a stretch, counted from its start."""
    first, last = np.searchsorted(rows, [start, start + count])
    return np.asarray(rows[first:last] - start)


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    counted = {f.name: "DELTA_BINARY_PACKED" for f in table.schema if f.type == pa.int64()}
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=False,
        column_encoding=counted,
        write_page_checksum=True,  # A receipt has no other.
    )
    return bytes(sink.getvalue())


def user_columns(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.startswith(USER)]


def is_image(rows: pa.Table) -> Array:
    """Which rows are indexed images, and not skipped files."""
    return flags(rows["reason"].is_null())


def is_damaged(rows: pa.Table) -> Array:
    """Which rows are skipped files that were images. They keep their last good `content`."""
    return flags(pc.and_(rows["content"].is_valid(), rows["reason"].is_valid()))

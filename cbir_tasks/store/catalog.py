"""The catalog: a row for each listed file, and for each feature a column of addresses.

Its rows lie in parts, each for a range of paths, and in a head of recent rows that overrides them.
A commit writes a new head and shares the parts. A small catalog is all head.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from ..files.columns import Column, conform, flags, integers, put, read_parquet
from ..files.paths import first_from, locate
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..once import cached_property
from ..runtime.threads import prefetch
from ..sources.listing import FILES
from .manifest import Blob, Manifest, Part
from .reading import Reader

USER = "user:"
"""Goes before the names of a user's own columns."""

PICTURE = pa.schema(
    [
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("taken", pa.timestamp("us")),
        ("camera", pa.string()),
    ]
)
"""What decoding a file tells."""
CATALOG = pa.schema(
    [
        *FILES,
        ("content", pa.binary(16)),
        *PICTURE,
        ("decoder", pa.int16()),
        ("reason", pa.string()),
        ("retry", pa.bool_()),
    ]
)
"""What reading a file tells."""
HISTORY = pa.schema(
    [("id", pa.int64()), ("version", pa.int64()), ("tie", pa.uint32()), ("reported", pa.bool_())]
)
"""What commits add to that. An image's `version` is new whenever its values are."""
PLACEMENT = pa.schema([("place", pa.int64()), ("replaces", pa.bool_())])
"""Where a row of the head stands in its part. One with no id only takes the part's row away."""


class Catalog:
    """Its rows are numbered in the order of their paths."""

    def __init__(self, reader: Reader, manifest: Manifest) -> None:
        self.reader, self.manifest = reader, manifest
        self.parts, self.departed_files = list(manifest.parts), list(manifest.departed)
        self._heads: dict[tuple[str, ...], pa.Table] = {}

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

    def stretches(
        self, columns: Sequence[str] | None = None, numbers: Iterable[int] | None = None
    ) -> Iterator[pa.Table]:
        """The rows in order, a part's range at a time; or only the stretches with these numbers."""
        schema = self._narrowed(columns)
        if not self.parts:
            return (self._head(schema) for _ in ([0] if numbers is None else numbers))
        pairs = list(zip(self.parts, self._overrides(schema), strict=True))
        wanted = pairs if numbers is None else [pairs[number] for number in numbers]
        return prefetch(lambda pair: self._overlaid(*pair, schema), wanted, 4, lambda p: p[0].size)

    def starts(self) -> Array:
        """The number of each stretch's first row, and then the number of rows."""
        schema = self._narrowed(["id"])
        if not self.parts:
            return np.array([0, len(self._head(schema))])
        counts = [
            part.rows
            + len(head)
            - head["id"].null_count
            - np.count_nonzero(flags(head["replaces"]))
            for part, head in zip(self.parts, self._overrides(schema), strict=True)
        ]
        return np.cumsum([0, *counts])

    def take(self, rows: Array, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows with these ascending numbers. Only their parts are read."""
        starts = self.starts()
        shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        numbers = [number for number, share in enumerate(shares) if len(share)]
        found = zip(numbers, self.stretches(columns, numbers), strict=True)
        tables = (table.take(shares[number] - starts[number]) for number, table in found)
        return pa.concat_tables([self._narrowed(columns).empty_table(), *tables])

    def rows_at(self, paths: Column) -> Array:
        """The numbers of the rows that have any of these ascending paths."""
        starts, spans, rows = self.starts(), self.ranges(paths), [np.empty(0, np.int64)]
        numbers = [number for number, span in enumerate(spans) if span.start < span.stop]
        for number, table in zip(numbers, self.stretches(["path"], numbers), strict=True):
            places, found = locate(paths[spans[number]], table["path"])
            rows.append(starts[number] + places[found])
        return np.concatenate(rows)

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
        if (names := tuple(schema.names)) not in self._heads:
            head = self._read(blob, schema)
            if self.manifest.format == 1:  # What it lacks follows from its rows and their order.
                for name in {"id", "version"}.intersection(names):
                    head = put(head, name, pa.array(self.manifest.next_id + np.arange(len(head))))
                if "tie" in names:
                    head = put(head, "tie", ties_of(self._read(blob, self._narrowed(["path"]))[0]))
            self._heads[names] = head
        return self._heads[names]

    def _overrides(self, schema: pa.Schema) -> list[pa.Table]:
        """The head's rows for each part."""
        needed = [f for f in self._narrowed(["path", "id"]) if f.name not in schema.names]
        head = self._head(pa.schema([*schema, *needed, *PLACEMENT]))
        return [head[span] for span in self.ranges(head["path"])]

    def _overlaid(self, part: Part | None, head: pa.Table, schema: pa.Schema) -> pa.Table:
        table = self._read(part, schema) if part else schema.empty_table()
        if not len(head):
            return table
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


def ties_of(paths: pa.ChunkedArray) -> pa.Array:
    """Hashes that order equally distant images. Path order would favor the first class folder."""
    pieces = (
        paths[start : start + 2**16].cast("large_binary") for start in range(0, len(paths), 2**16)
    )
    encoded = chain.from_iterable(piece.to_pylist() for piece in pieces)
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(paths))
    return pa.array((hashes >> 32).astype(np.uint32))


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


def is_current(rows: pa.Table) -> Array:
    """Which rows were read by today's decoder."""
    return flags(pc.greater_equal(rows["decoder"], DECODER_VERSION))


def is_damaged(rows: pa.Table) -> Array:
    """Which rows are skipped files that were images. They keep their last good `content`."""
    return flags(pc.and_(rows["content"].is_valid(), rows["reason"].is_valid()))

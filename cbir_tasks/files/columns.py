"""Move columns between Arrow and NumPy, with -1 standing for null."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

type Column = pa.Array | pa.ChunkedArray


def whole(column: Column) -> pa.Array:
    """The column in one piece."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def integers(column: Column) -> np.ndarray:
    """A column of row numbers, addresses or sizes as a new int64 array, with -1 for null."""
    return np.asarray(column.cast(pa.int64()).fill_null(-1)).copy()


def nullable(values: np.ndarray) -> pa.Array:
    """The inverse of `integers`."""
    return pa.array(values, mask=values < 0)


def flags(column: Column) -> np.ndarray:
    """A boolean column, with False for null."""
    return np.asarray(column.fill_null(False).to_numpy(zero_copy_only=False))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def strings(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(texts), pa.string())


def take(column: Column, rows: np.ndarray) -> pa.Array:
    """The values at these rows; null for a negative row."""
    return whole(column.take(nullable(rows)))


def encode(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Each value's index among the distinct values, or -1 for null, and those values."""
    encoded = whole(column).dictionary_encode()
    return integers(encoded.indices), encoded.dictionary


def read_parquet(data: bytes | memoryview, columns: Sequence[str] | None = None) -> pa.Table:
    # On this thread alone. One of Arrow's may let go of `data` while Python exits, which aborts it.
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False, page_checksum_verification=True)
    return file.read(columns, use_threads=False)


def pick(values: np.ndarray, rows: np.ndarray, missing: object) -> np.ndarray:
    """The values at these rows, and `missing` for a negative row."""
    picked = np.full(len(rows), missing, values.dtype)
    picked[rows >= 0] = values[rows[rows >= 0]]
    return picked


def put(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The table with a column replaced or added."""
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def index_in(values: Column, among: Column) -> np.ndarray:
    """Where each value is first found among the others, or -1."""
    return integers(pc.index_in(values, value_set=among))


def only(keep: np.ndarray, column: pa.Array) -> pa.Array:
    """The column, with null wherever `keep` is false."""
    return pc.if_else(pa.array(keep), column, pa.nulls(1, column.type)[0])


def trimmed(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Text without the spaces around it, and null for none."""
    column = pc.utf8_trim_whitespace(whole(column))
    return only(integers(pc.binary_length(column)) > 0, column)


def positions(values: Column, among: Column) -> np.ndarray:
    """`index_in` for columns without repeats. Only the shorter is hashed."""
    if values.equals(among):
        return np.arange(len(values))
    if len(among) <= len(values):
        return index_in(values, among)
    reverse = index_in(among, values)
    found = np.full(len(values), -1)
    found[reverse[reverse >= 0]] = np.flatnonzero(reverse >= 0)
    return found


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with just these columns, in these types. Those that it lacks are null."""
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = []
    for field in schema:
        if (column := present.get(field.name)) is None:
            column = pa.nulls(len(table), field.type)
        columns.append(column if column.type == field.type else column.cast(field.type, safe=False))
    return pa.Table.from_arrays(columns, schema=schema)


def alike(left: pa.Table, right: pa.Table, rows: np.ndarray, names: Iterable[str]) -> np.ndarray:
    """Which rows of `left` have one of `rows` in `right` that is equal in these columns."""
    same: np.ndarray = rows >= 0
    aligned = len(left) == len(right) and np.array_equal(rows, np.arange(len(rows)))
    for name in names if same.any() else ():
        ours, theirs = left[name], right[name] if aligned else right[name].take(nullable(rows))
        if not ours.equals(theirs):
            same &= flags(pc.equal(ours, theirs)) | flags(pc.and_(ours.is_null(), theirs.is_null()))
    return same


def gaps(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Which rows lack a value in any of these columns."""
    lacking = np.zeros(len(table), bool)
    for name in names:
        if table[name].null_count:
            lacking |= flags(table[name].is_null())
    return lacking

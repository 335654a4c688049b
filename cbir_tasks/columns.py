"""Move columns between Arrow and NumPy, with -1 standing for null."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .arrays import Array

Column: TypeAlias = pa.Array | pa.ChunkedArray


def whole(column: Column) -> pa.Array:
    """The column in one piece."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def integers(column: Column) -> Array:
    """A column of row numbers, addresses or sizes as a new int64 array, with -1 for null."""
    return np.asarray(column.cast(pa.int64()).fill_null(-1)).copy()


def nullable(values: Array) -> pa.Array:
    """The inverse of `integers`."""
    return pa.array(values, mask=values < 0)


def flags(column: Column) -> Array:
    """A boolean column, with False for null."""
    return np.asarray(column.fill_null(False).to_numpy(zero_copy_only=False))


def strings(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(texts), pa.string())


def take(column: Column, rows: Array) -> pa.Array:
    """The values at these rows; null for a negative row."""
    return whole(column.take(nullable(rows)))


def encode(column: Column) -> tuple[Array, pa.Array]:
    """Each value's index among the distinct values, or -1 for null, and those values."""
    encoded = whole(column).dictionary_encode()
    return integers(encoded.indices), encoded.dictionary


def read_parquet(data: bytes | memoryview, columns: Sequence[str] | None = None) -> pa.Table:
    # On this thread alone. One of Arrow's may let go of `data` while Python exits, which aborts it.
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False, page_checksum_verification=True)
    return file.read(columns, use_threads=False)

"""Move columns between Arrow and NumPy through their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which takes longer
than a small evaluation does. So does passing a Python value to a compute function.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from .arrays import Array


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.combine_chunks() if column.num_chunks else pa.nulls(0, column.type)


def to_arrow(values: Array, valid: Array | None = None) -> pa.Array:
    """A column of these numbers or booleans, null where `valid` is False."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if valid is None else _bits(valid), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(column: pa.Array | pa.ChunkedArray, null: int = 0) -> Array:
    """A column of numbers or booleans as a new array, with `null` in the gaps."""
    column = whole(column)
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8()), null).astype(bool)
    if column.null_count:
        filler = to_arrow(np.array([null])).cast(column.type)[0]
        column = column.fill_null(filler)
    return np.from_dlpack(column).copy()


def strings(texts: Iterable[str]) -> pa.Array:
    """A column of these strings."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def take(column: pa.Array | pa.ChunkedArray, rows: Array) -> pa.Array:
    """The values at these rows; null for a negative row."""
    return whole(column.take(to_arrow(rows, rows >= 0)))


def encode(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value's index (int64, -1 for null) among the distinct values, and those values."""
    encoded = whole(column).dictionary_encode()
    return to_numpy(encoded.indices, -1).astype(np.int64), encoded.dictionary


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))

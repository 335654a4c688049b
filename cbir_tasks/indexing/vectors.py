"""Open a user's vectors and their paths, and refuse what cannot be stored."""

import os

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import flags
from ..files.locations import Place
from ..files.tables import TableLike, load_array, read_paths
from ..kernels.arrays import Array
from ..recipes.model import LARGEST_VALUE

_MOST_VALUES = 1 << 20
_LEAST_VALUE = float(np.finfo(np.float32).smallest_subnormal)
_BLOCK_VALUES = 2**23


def open_vectors(vectors: Place | Array, table: TableLike) -> tuple[Array, pa.Array]:
    """An array of `images x values`, which may be mapped from its file, and a path for each."""
    values, paths = _open_values(vectors), _read_paths(table)
    if len(values) != len(paths):
        raise CbirError(
            f"There are {len(values):,} vectors but {len(paths):,} paths. Each needs one row."
        )
    step = _BLOCK_VALUES // values.shape[1]
    for start in range(0, len(values), step):
        _check_values(values[start : start + step], paths, start)
    return values, paths


def _open_values(vectors: Place | Array) -> Array:
    values = np.asarray(load_array(vectors) if isinstance(vectors, str | os.PathLike) else vectors)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise CbirError(
            f"Vectors must be numbers of shape images x values, not {values.dtype} {values.shape}."
        )
    if values.shape[1] > _MOST_VALUES:
        raise CbirError(f"A vector may have {_MOST_VALUES:,} values, not {values.shape[1]:,}.")
    return values


def _check_values(block: Array, paths: pa.Array, start: int) -> None:
    """Refuse the first vector of a block that float32, or its squares, cannot hold."""
    largest = np.maximum(block.max(axis=1).astype(float), -block.min(axis=1).astype(float))
    faults = {
        f"holds NaN, infinity or a value beyond {LARGEST_VALUE:g}": ~(largest <= LARGEST_VALUE),
        "is too small for float32": (largest > 0) & (largest < _LEAST_VALUE),
    }
    for fault, rows in faults.items():
        for row in start + np.flatnonzero(rows):
            raise CbirError(
                f"The vector of {paths[row].as_py()} (row {row + 1:,}) {fault}. "
                "Mend or drop that row."
            )


def _read_paths(table: TableLike) -> pa.Array:
    paths = read_paths(table)
    if paths.null_count:
        row = int(np.argmax(flags(paths.is_null())))
        raise CbirError(f"Row {row + 1:,} of the table has no path. Each vector needs one.")
    return paths

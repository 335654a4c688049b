"""Open a user's vectors and their paths, and refuse what cannot be stored."""

import os

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import flags
from ..files.locations import Place
from ..files.tables import TableLike, read_paths
from ..files.vector_files import VectorFile, of_array, open_vector_file
from ..kernels.arrays import Array
from ..recipes.model import LARGEST_VALUE

_MOST_VALUES = 1 << 20
_LEAST_VALUE = float(np.finfo(np.float32).smallest_subnormal)
_BLOCK_VALUES = 2**23


def open_vectors(
    vectors: Place | Array, table: TableLike | None, key: str | None
) -> tuple[VectorFile, pa.Array]:
    """The vectors, all of which have been checked, and a path for each."""
    if isinstance(vectors, str | os.PathLike):
        values = open_vector_file(vectors, key)
    else:
        values = of_array(np.asarray(vectors))
    _check_shape(values)
    if table is None and (table := values.paths()) is None:
        raise CbirError("These vectors come without paths. Give a table of them with --table.")
    (count, width), paths, start = values.shape, _read_paths(table), 0
    if count != len(paths):
        raise CbirError(
            f"There are {count:,} vectors but {len(paths):,} paths. Each needs one row."
        )
    for block in values.blocks(_BLOCK_VALUES // width):
        _check_values(block, paths, start)
        start += len(block)
    return values, paths


def _check_shape(values: VectorFile) -> None:
    if len(values.shape) != 2 or 0 in values.shape:
        raise CbirError(f"Vectors must be numbers of shape images x values, not {values.shape}.")
    if values.shape[1] > _MOST_VALUES:
        raise CbirError(f"A vector may have {_MOST_VALUES:,} values, not {values.shape[1]:,}.")


def _check_values(block: Array, paths: pa.Array, start: int) -> None:
    """Refuse the first vector of a block that float32, or its squares, cannot hold."""
    if block.dtype.kind not in "fiub":
        raise CbirError(f"Vectors must be numbers of shape images x values, not {block.dtype}.")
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

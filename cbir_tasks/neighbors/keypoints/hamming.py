"""Distances between codes of 128 bits."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...kernels.arrays import Array
from ...kernels.compiling import kernel

NUMBER_BITS = 23
NUMBER = 2**NUMBER_BITS - 1
FARTHEST = np.int32(2**31 - 1)


@intrinsic  # type: ignore[untyped-decorator]
def ones(_: Any, bits: Any) -> Any:
    """How many of 64 bits are set."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


@kernel
def ranked(code: Array, lows: Array, highs: Array, first: int, keys: Array) -> None:
    """Fill `keys` with the distance to each code, given by its halves, above its number.

    Numbers start at `first`. The least key is that of the nearest code, and of the first of equals.
    """
    low, high = code[0], code[1]
    for i in range(len(lows)):
        keys[i] = (ones(low ^ lows[i]) + ones(high ^ highs[i])) << NUMBER_BITS | (first + i)


@kernel
def least(keys: Array) -> int:
    """`keys.min()`, as vector code."""
    found = FARTHEST
    for i in range(len(keys)):
        found = min(found, keys[i])
    return int(found)


def halves(codes: Array) -> Array:
    """`2 x codes`, in which form vector code reads them."""
    return np.ascontiguousarray(codes.T)

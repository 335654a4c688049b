"""Distances between codes of 128 bits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    """Have the processor fetch this address, without waiting for it."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading_data = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), *for_reading_data])

    return types.void(types.int64), emit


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

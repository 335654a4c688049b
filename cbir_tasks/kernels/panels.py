"""All pairs of two blocks of vectors, with results that no blocking can change."""

import numpy as np

from .arrays import Array, frozen
from .compiling import kernel
from .simd import (
    FLOAT_ROWS,
    LANES,
    WIDE_PANELS,
    difference_block,
    fetch_early,
    has_wide_registers,
    product_block,
)

ROOTS, SQUARES, PRODUCTS = range(3)


def pack(vectors: Array) -> Array:
    """`panels x dimensions x LANES`: the layout in which `pair_table` wants its columns."""
    return frozen(_pack(frozen(vectors)))


def pair_table(rows: Array, packed: Array, bounds: Array, mode: int) -> Array:
    """For each row and packed vector, a sum over the parts `bounds[i]:bounds[i + 1]`.

    A part adds its Euclidean distance (ROOTS), the square of that, or the dot product. Columns
    are padded to a multiple of LANES.
    """
    return _pair_table(frozen(rows), packed, frozen(bounds, np.int64), mode)[: len(rows)]


@kernel
def fetch_span(address: int | np.int64, size: int) -> None:
    """Ask for bytes that will soon be needed. Any address is safe."""
    for offset in range(0, size, 64):
        fetch_early(address + offset)


@kernel
def _aligned(count: int) -> Array:
    """Room for float32 values that starts a cache line, so that no vector lies across two."""
    room = np.empty(count + LANES, np.float32)
    start = -(np.int64(room.ctypes.data) // 4) % LANES
    return room[start : start + count]


@kernel
def _pack(vectors: Array) -> Array:
    count, width = vectors.shape
    panels = (count + LANES - 1) // LANES
    packed = _aligned(panels * width * LANES).reshape(panels, width, LANES)
    for panel in range(len(packed)):
        for lane in range(LANES):
            vector = vectors[min(panel * LANES + lane, count - 1)]
            for d in range(width):
                packed[panel, d, lane] = vector[d]
    return packed


@kernel
def _pair_table(rows: Array, packed: Array, bounds: Array, mode: int) -> Array:
    count, last = len(rows), len(rows) - 1
    # An odd number of panels keeps the rows of a block from sharing a cache set.
    lines, columns = count + FLOAT_ROWS, (len(packed) | 1) * LANES
    table = _aligned(lines * columns).reshape(lines, columns)
    source, target = np.int64(rows.ctypes.data), np.int64(table.ctypes.data)
    step, out_step = 4 * rows.shape[1], table.strides[0]
    panel, size = 0, 4 * LANES * packed.shape[1]
    share = WIDE_PANELS * size // max(count, 32)
    while panel < len(packed):
        wide = has_wide_registers() and mode != PRODUCTS and panel + WIDE_PANELS <= len(packed)
        first = np.int64(packed.ctypes.data) + panel * size
        panels = first, first + size, first + 2 * size, first + 3 * size
        for r in range(0, count, FLOAT_ROWS):
            ins = (
                source + r * step,
                source + min(r + 1, last) * step,
                source + min(r + 2, last) * step,
                source + min(r + 3, last) * step,
                source + min(r + 4, last) * step,
            )
            out = target + r * out_step + panel * LANES * 4
            outs = out, out + out_step, out + 2 * out_step, out + 3 * out_step, out + 4 * out_step
            if wide:  # The next panels, and their places in the table, arrive meanwhile.
                fetch_span(first + WIDE_PANELS * size + r * share, FLOAT_ROWS * share)
                for address in outs:
                    fetch_span(address + WIDE_PANELS * LANES * 4, WIDE_PANELS * LANES * 4)
            for part in range(len(bounds) - 1):
                start, stop = bounds[part], bounds[part + 1]
                if wide:
                    difference_block(ins, panels, start, stop, outs, mode == ROOTS, part > 0)
                elif mode == PRODUCTS:
                    product_block(ins, (first,), start, stop, outs, False, part > 0)
                else:
                    difference_block(ins, (first,), start, stop, outs, mode == ROOTS, part > 0)
        panel += WIDE_PANELS if wide else 1
    return table

"""Exact nearest neighbors from a scan of 8-bit codes.

Each row's coding error is known, so by the triangle inequality a code can prove that its row is
too far. Only the rows that it cannot rule out are compared in full.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..files.cache import save_array
from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel, summing_kernel
from ..kernels.simd import CODE_ROWS, LANES, code_block, code_row, difference_pair, trailing_zeros
from .blanks import Blanks, corrected, find_blanks, mark_blanks
from .keys import push

# Lengths are shortened and reaches stretched by this much, for the rounding of float32.
_SLACK = 1e-5
# The scan compares squares, and those of lengths below this lose digits in float32.
_LEAST_REACH = 1e-16
_CHUNK_BYTES = 2**17


class Codes(NamedTuple):
    center: Array
    panels: Array
    """`panels x pairs of dimensions x LANES x 2`, in int8."""
    row_terms: Array
    """`panels x 3 x LANES`: each coded row's squared length, step and error."""

    @classmethod
    def of(cls, rows: Array, center: Array) -> "Codes":
        panels, terms = _quantize(frozen(rows), frozen(center), 127, LANES)
        return cls(frozen(center), frozen(panels, np.int8), frozen(terms.transpose(0, 2, 1)))

    @classmethod
    def open(cls, folder: Path) -> "Codes":
        center = frozen(np.load(folder / "center.npy"))
        row_terms = frozen(np.memmap(folder / "row_terms", np.float32, "r")).reshape(-1, 3, LANES)
        panels = frozen(np.memmap(folder / "panels", np.int8, "r"), np.int8)
        return cls(center, panels.reshape(len(row_terms), -1, LANES, 2), row_terms)


def write_codes(blocks: Iterable[Array], center: Array, folder: Path) -> None:
    """Code blocks of rows, all but the last a multiple of LANES long."""
    save_array(folder / "center.npy", center)
    with (folder / "panels").open("wb") as panels, (folder / "row_terms").open("wb") as row_terms:
        for block in blocks:
            codes = Codes.of(block, center)
            panels.write(codes.panels.data)
            row_terms.write(codes.row_terms.data)


@summing_kernel
def _quantize(rows: Array, center: Array, top: int, lanes: int) -> tuple[Array, Array]:
    """Integers up to `top` in panels of `lanes` rows, and each row's three terms."""
    count, width = rows.shape
    codes = np.zeros(((count + lanes - 1) // lanes, (width + 1) // 2, lanes, 2), np.int16)
    row_terms = np.zeros((len(codes), lanes, 3), np.float32)
    offsets, rounded = np.empty(width), np.empty(width)
    for r in range(count):
        largest = length = error = 0.0
        for d in range(width):
            offsets[d] = np.float64(rows[r, d]) - center[d]
            largest = max(largest, abs(offsets[d]))
        step = np.float64(np.float32(max(largest / top, 1e-30)))
        for d in range(width):
            rounded[d] = np.rint(offsets[d] / step)
            length += (rounded[d] * step) ** 2
            error += (rounded[d] * step - offsets[d]) ** 2
        panel, lane = r // lanes, r % lanes
        for d in range(width):
            codes[panel, d >> 1, lane, d & 1] = rounded[d]
        row_terms[panel, lane, 0], row_terms[panel, lane, 1] = length * (1 - _SLACK), step
        row_terms[panel, lane, 2] = np.sqrt(error) * (1 + _SLACK)
    return codes, row_terms


@kernel
def scan(
    codes: Codes,
    first: int,
    last: int,
    matrix: Array,
    ties: Array,
    allowed: Array,
    queries: Array,
    own: Array,
    root: bool,
    blanks: Blanks,
    heaps: Array,
) -> None:
    """Offer the allowed rows of panels first:last to each query's heap, but for its own row."""
    width, pairs = matrix.shape[1], codes.panels.shape[1]
    top = min(32000, 2**31 // (128 * (width + 1)))  # So that no sum overflows.
    coded, terms = _quantize(queries, codes.center, top, CODE_ROWS)
    flat = terms.reshape(-1, 3)
    errors, stretch = flat[:, 2] + _LEAST_REACH, 1 + _SLACK + width * 1e-7
    exact = np.empty(1, np.float32)
    exact_bits = exact.view(np.int32)
    marks = find_blanks(queries, blanks.bounds)
    row_marks = np.empty(len(blanks.penalties), np.bool_)

    def set_reach(q: int) -> None:
        exact_bits[0] = heaps[q, 0] >> 32
        flat[q, 2] = (exact[0] if root else np.sqrt(exact[0])) * stretch + errors[q]

    for q in range(len(queries)):
        flat[q, 1] *= -2
        set_reach(q)
    # Every query sees a chunk of codes while it is in the processor's cache.
    chunk = max(1, _CHUNK_BYTES // (2 * LANES * pairs))
    for start in range(first, last, chunk):
        for group in range(len(coded)):
            members = min(CODE_ROWS, len(queries) - group * CODE_ROWS)
            ours = np.int64(coded.ctypes.data) + group * pairs * CODE_ROWS * 4
            our_terms = np.int64(terms.ctypes.data) + group * CODE_ROWS * 12
            for panel in range(start, min(start + chunk, last)):
                theirs = np.int64(codes.panels.ctypes.data) + panel * pairs * LANES * 2
                row_terms = np.int64(codes.row_terms.ctypes.data) + panel * LANES * 12
                if members == 1:
                    near = code_row(ours, our_terms, theirs, row_terms, pairs)
                else:
                    near = code_block(ours, our_terms, theirs, row_terms, pairs)
                while near:
                    bit = trailing_zeros(near)
                    near &= near - 1
                    q, row = group * CODE_ROWS + bit // LANES, panel * LANES + bit % LANES
                    if q < len(queries) and row < len(matrix) and allowed[row] and row != own[q]:
                        a = np.int64(queries.ctypes.data) + 4 * width * q
                        b = np.int64(matrix.ctypes.data) + 4 * width * row
                        difference_pair(
                            (a,), b, 0, width, (np.int64(exact.ctypes.data),), root, False
                        )
                        if len(row_marks):  # This only adds, so the codes still bound it.
                            mark_blanks(matrix[row], blanks.bounds, row_marks)
                            exact[0] = corrected(exact[0], marks[q], row_marks, blanks)
                        key = np.int64(exact_bits[0]) << 32 | ties[row]
                        if key < heaps[q, 0]:
                            push(heaps[q], key)
                            set_reach(q)
    # Numba frees an array after its last mention, and only its address was in use above.
    coded[:] = 0

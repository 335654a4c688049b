"""Exact nearest neighbors from a scan of 8-bit codes.

Each row's coding error is known, so by the triangle inequality a code can prove that its row is
too far. Only the rows that it cannot rule out are compared in full.
"""

from typing import NamedTuple

import numpy as np
from numba import carray

from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel, summing_kernel
from ..kernels.panels import fetch_span
from ..kernels.simd import (
    CODE_ROWS,
    LANES,
    code_block,
    code_row,
    difference_pair,
    floats_at,
    trailing_zeros,
)
from .blanks import Blanks, corrected, find_blanks, mark_blanks
from .keys import push

# Lengths are shortened and reaches stretched by this much, for the rounding of float32.
_SLACK = 1e-5
# The scan compares squares, and those of lengths below this lose digits in float32.
_LEAST_REACH = 1e-16


MOST_CODED_VALUES = 16384
_BLOCK_ROWS = 256 * LANES
_AHEAD_BYTES = 16384


class Gallery(NamedTuple):
    """An index as the scan sees it. A slot is a line of a part, counted through all parts."""

    parts: Array
    """For each part, the addresses of its codes and of its rows, and its first slot."""
    numbers: Array
    """The row in each slot, or -1."""
    ties: Array
    center: Array
    root: bool
    blanks: Blanks


def encode_rows(rows: Array, center: Array) -> Array:
    """Bytes with a line for each panel of LANES rows.

    A line is `pairs of dimensions x LANES x 2` in int8, and then `3 x LANES` in float32: each coded
    row's squared length, step and error.
    """
    lines = []
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = frozen(rows[start : start + _BLOCK_ROWS])
        panels, terms = _quantize(block, frozen(center), 127, LANES)
        pieces = panels.astype(np.int8), np.ascontiguousarray(terms.transpose(0, 2, 1))
        lines.append(np.hstack([each.reshape(len(panels), -1).view(np.uint8) for each in pieces]))
    return np.concatenate(lines)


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
    gallery: Gallery,
    visits: Array,
    members: Array,
    allowed: Array,
    queries: Array,
    own: Array,
    heaps: Array,
) -> None:
    """Offer allowed rows to queries' heaps, but not a query's own row.

    A visit is a part, the start and stop of its lines, and those of its queries in `members`.
    """
    width, blanks = queries.shape[1], gallery.blanks
    pairs = (width + 1) // 2
    top = min(32000, 2**31 // (128 * (width + 1)))  # So that no sum overflows.
    singly, terms = _quantize(queries, gallery.center, top, 1)
    coded, terms = singly.reshape(len(queries), 2 * pairs).view(np.int32), terms.reshape(-1, 3)
    errors, stretch = terms[:, 2] + _LEAST_REACH, 1 + _SLACK + width * 1e-7
    group, group_terms = (
        np.zeros((pairs, CODE_ROWS), np.int32),
        np.zeros((CODE_ROWS, 3), np.float32),
    )
    ours, our_terms = np.int64(group.ctypes.data), np.int64(group_terms.ctypes.data)
    exact = np.empty(1, np.float32)
    exact_bits, out = exact.view(np.int32), np.int64(exact.ctypes.data)
    marks = find_blanks(queries, blanks.bounds)
    row_marks = np.empty(len(blanks.penalties), np.bool_)

    def set_reach(place: int, q: int) -> None:
        exact_bits[0] = heaps[q, 0] >> 32
        group_terms[place, 2] = (
            exact[0] if gallery.root else np.sqrt(exact[0])
        ) * stretch + errors[q]

    def compare(place: int, q: int, row: int, address: int) -> None:
        query = np.int64(queries.ctypes.data) + 4 * width * q
        difference_pair((query,), (address,), 0, width, (out,), gallery.root, False)
        if len(row_marks):  # This only adds, so the codes still bound it.
            mark_blanks(carray(floats_at(address), width), blanks.bounds, row_marks)
            exact[0] = corrected(exact[0], marks[q], row_marks, blanks)
        if exact_bits[0] <= heaps[q, 0] >> 32:
            key = np.int64(exact_bits[0]) << 32 | gallery.ties[row]
            if key < heaps[q, 0]:
                push(heaps[q], key)
                set_reach(place, q)

    panel_bytes, coming, ahead, end = LANES * (2 * pairs + 12), 0, 0, 0
    fetched = passed = 0
    for part, first, last, start, stop in visits:
        codes, rows, first_slot = gallery.parts[part]
        for lead in range(start, stop, CODE_ROWS):
            count = min(CODE_ROWS, stop - lead)
            for place in range(count):
                q = members[lead + place]
                for pair in range(pairs):
                    group[pair, place] = coded[q, pair]
                group_terms[place, 0], group_terms[place, 1] = terms[q, 0], -2 * terms[q, 1]
                set_reach(place, q)
            for panel in range(first // LANES, (last + LANES - 1) // LANES):
                theirs = codes + panel * panel_bytes
                passed += panel_bytes * (lead == start)
                # The processor cannot foresee the next visit, and stops at the end of each page.
                while fetched < passed + _AHEAD_BYTES and (ahead < end or coming < len(visits)):
                    if ahead >= end:
                        base = gallery.parts[visits[coming, 0], 0]
                        ahead = base + visits[coming, 1] // LANES * panel_bytes
                        end = base + (visits[coming, 2] + LANES - 1) // LANES * panel_bytes
                        coming += 1
                    fetch_span(ahead, panel_bytes)
                    ahead, fetched = ahead + panel_bytes, fetched + panel_bytes
                if count == 1:
                    near = code_row(ours, our_terms, theirs, theirs + 2 * LANES * pairs, pairs)
                else:
                    near = code_block(ours, our_terms, theirs, theirs + 2 * LANES * pairs, pairs)
                while near:
                    bit = trailing_zeros(near)
                    near &= near - 1
                    place, line = bit // LANES, panel * LANES + bit % LANES
                    if place < count and first <= line < last:
                        q, row = members[lead + place], gallery.numbers[first_slot + line]
                        if row >= 0 and allowed[row] and row != own[q]:
                            compare(place, q, row, rows + 4 * width * line)
    # Numba frees an array after its last mention, and only their addresses were in use above.
    group[0], group_terms[0] = 0, 0

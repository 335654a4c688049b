"""Zero vectors under the cosine distance, which have no direction and so resemble nothing.

As half a squared distance between unit vectors, the cosine distance would put a zero vector at 0.5
from all others: nearer than most true matches. These kernels correct that sum afterwards.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array, frozen
from ..kernels.compiling import kernel


class Blanks(NamedTuple):
    """What it costs that a tile is all zeros, or that a whole row is."""

    bounds: Array
    """Where each tile starts in a row."""
    penalties: Array
    """For each tile, what is added if it is blank in just one of two rows."""
    one: float
    """The distance between a blank row and one that is not."""
    both: float
    """The distance between two blank rows."""


NO_BLANKS = Blanks(frozen(np.zeros(1), np.int64), frozen(np.zeros(0), np.float64), 0.0, 0.0)
"""For a distance under which zero is a vector like any other."""


@kernel
def mark_blanks(row: Array, bounds: Array, marks: Array) -> None:
    """Mark the row's blank tiles. Of most others, only the first value is read."""
    for tile in range(len(marks)):
        place = bounds[tile]
        while place < bounds[tile + 1] and row[place] == 0:
            place += 1
        marks[tile] = place == bounds[tile + 1]


@kernel
def find_blanks(rows: Array, bounds: Array) -> Array:
    """`rows x tiles`: which are blank."""
    marks = np.empty((len(rows), len(bounds) - 1), np.bool_)
    for number in range(len(rows)):
        mark_blanks(rows[number], bounds, marks[number])
    return marks


@kernel
def corrected(squares: float, ours: Array, theirs: Array, blanks: Blanks) -> float:
    """The distance between two rows, from their squared distance and their marks."""
    total, our_count, their_count = np.float64(squares), 0, 0
    for tile in range(len(ours)):
        total += blanks.penalties[tile] * (ours[tile] != theirs[tile])
        our_count += ours[tile]
        their_count += theirs[tile]
    if max(our_count, their_count) == len(ours):
        return blanks.both if our_count == their_count else blanks.one
    return float(total)


@kernel
def correct_table(table: Array, ours: Array, theirs: Array, blanks: Blanks) -> None:
    """Correct a table of squared distances, given the marks of its lines and of its columns."""
    everyone = np.arange(len(theirs))
    marked = np.array([column for column in everyone if theirs[column].any()])
    for line in range(len(ours)):
        for column in everyone if ours[line].any() else marked:
            table[line, column] = corrected(table[line, column], ours[line], theirs[column], blanks)

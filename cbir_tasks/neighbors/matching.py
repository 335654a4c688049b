"""Distances between sets: of tiles, from their table of ground distances, or of numbers.

In `ground`, row `q * tiles + i` and column `j * count + g` compare tile i of image q with tile j
of image g.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel


@kernel
def hausdorff(ground: Array, tiles: int, count: int) -> Array:
    """The farthest that a tile of either image lies from its nearest tile in the other."""
    table = np.zeros((len(ground) // tiles, count), np.float32)
    nearest = np.empty((2, count), np.float32)
    for q in range(len(table)):
        for i in range(tiles):
            nearest[:] = np.inf
            for j in range(tiles):
                forth, back = ground[q * tiles + i, j * count :], ground[q * tiles + j, i * count :]
                for g in range(count):
                    nearest[0, g] = min(nearest[0, g], forth[g])
                    nearest[1, g] = min(nearest[1, g], back[g])
            for g in range(count):
                table[q, g] = max(table[q, g], nearest[0, g], nearest[1, g])
    return table


@kernel
def assignment(ground: Array, tiles: int, count: int) -> Array:
    """The mean distance of the best one-to-one pairing of tiles."""
    table = np.empty((len(ground) // tiles, count), np.float32)
    costs = np.empty((tiles, tiles))
    reals, wholes = np.empty((3, tiles + 1)), np.empty((3, tiles + 1), np.int64)
    for q in range(len(table)):
        for g in range(count):
            for i in range(tiles):
                for j in range(tiles):
                    costs[i, j] = ground[q * tiles + i, j * count + g]
            table[q, g] = _cheapest(costs, reals, wholes) / tiles
    return table


@kernel
def _cheapest(costs: Array, reals: Array, wholes: Array) -> float:
    """The Hungarian method by shortest augmenting paths. Column n is where each path starts."""
    n = len(costs)
    row_price, column_price, slack = reals[0], reals[1], reals[2]
    owner, previous, reached = wholes[0], wholes[1], wholes[2]
    row_price[:], column_price[:], owner[:] = 0, 0, -1
    for row in range(n):
        column, owner[n] = n, row
        slack[:], reached[:] = np.inf, 0
        while owner[column] >= 0:
            reached[column], i, best, step = 1, owner[column], -1, np.inf
            for j in range(n):
                if not reached[j]:
                    reduced = costs[i, j] - row_price[i] - column_price[j]
                    if reduced < slack[j]:
                        slack[j], previous[j] = reduced, column
                    if slack[j] < step:
                        best, step = j, slack[j]
            if best < 0:
                return np.inf
            for j in range(n + 1):
                if reached[j]:
                    row_price[owner[j]] += step
                    column_price[j] -= step
                else:
                    slack[j] -= step
            column = best
        while column != n:
            owner[column] = owner[previous[column]]
            column = previous[column]
    total = 0.0
    for j in range(n):
        total += costs[owner[j], j]
    return total


@kernel
def hausdorff_on_a_line(left: Array, left_gaps: Array, right: Array, right_gaps: Array) -> Array:
    """The Hausdorff distance between each two rows, which are ascending sets of numbers.

    The gaps of a row are numbered by their lower ends, and listed widest first.
    """
    table = np.empty((len(left), len(right)), np.float32)
    for q in range(len(left)):
        for g in range(len(right)):
            ends = max(abs(left[q, 0] - right[g, 0]), abs(left[q, -1] - right[g, -1]))
            forth = _farthest(left, q, right, right_gaps, g, ends)
            table[q, g] = _farthest(right, g, left, left_gaps, q, forth)
    return table


@kernel
def _farthest(points: Array, p: int, others: Array, gaps: Array, o: int, known: float) -> float:
    """Only a point in a gap of the others that is over twice as wide can beat what is known."""
    count = points.shape[1]
    for rank in range(count - 1):
        low, high = others[o, gaps[o, rank]], others[o, gaps[o, rank] + 1]
        if high - low <= 2 * known:
            break
        # Find the last point that is nearer to the gap's lower end.
        place, span = 0, count
        while span > 1:
            point = points[p, place + span // 2]
            place += span // 2 if point - low <= high - point else 0
            span -= span // 2
        for point in (points[p, place], points[p, min(place + 1, count - 1)]):
            known = max(known, min(point - low, high - point))
    return known

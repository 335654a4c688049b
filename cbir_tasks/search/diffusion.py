"""Re-ranking by diffusion over the neighbor graph.

After Zhou et al., "Ranking on data manifolds", 2004, solved by conjugate gradients on a shortlist
as in Iscen et al., "Efficient diffusion on region manifolds", 2017. Distances enter only as
fractions of a reach, the distance to the last of the NEIGHBORS, so their unit does not matter.
"""

import numpy as np

from ..kernels.arrays import Array
from ..kernels.compiling import kernel, summing_kernel

NEIGHBORS = 32
SHORTLIST = 1000

_EDGE_DECAY = 3.0
_ONE_WAY = 0.3
# Steep, so that a query with one or two true matches starts from those alone.
_SEED_DECAY = 16.0
_CONTINUATION = 0.95
_STEPS = 10
_DISTANCE_PENALTY = 2.0
_LEAST_DEGREE = 0.001
_UNREACHED = 1e-9
# A copy described on other hardware lies a rounding error away, as a fraction of the reach.
_COPY = 0.005


@kernel
def edge_weights(neighbors: Array, distances: Array) -> Array:
    """A float32 weight for each entry of `neighbors`: its rows are nearest first.

    An entry of -1 is no edge. It is padding if its distance is infinite, and else leads to an image
    that has no row here.

    An edge is strong when it is short and ranks early, as seen from both of its ends.
    """
    count, width = neighbors.shape
    reach = np.zeros(count)
    for row in range(count):
        for rank in range(width):
            if distances[row, rank] < np.inf:
                reach[row] = distances[row, rank]
    discounts = np.arange(1, width + 2) ** -0.25
    weights = np.zeros((count, width), np.float32)
    for row in range(count):
        for rank in range(width):
            other, distance = neighbors[row, rank], distances[row, rank]
            if other < 0:
                continue
            back = 0
            while back < width and neighbors[other, back] != row:
                back += 1
            length = (_fraction(distance, reach[row]) + _fraction(distance, reach[other])) / 2
            # A mutual edge is listed at both ends, and each listing carries half.
            share = 0.5 if back < width else _ONE_WAY
            closeness = np.exp(-_EDGE_DECAY * length)
            weights[row, rank] = share * discounts[rank] * discounts[back] * closeness
    return weights


@kernel
def diffuse(neighbors: Array, weights: Array, rows: Array, distances: Array) -> Array:
    """A finite float64 score for each of a query's nearest `rows`; higher is better.

    `rows` and `distances` hold up to SHORTLIST entries, nearest first. Exact copies of the query
    score highest and take no part, so an image ranks the others alike from inside and outside.
    """
    copies = 0
    while copies < len(rows) and distances[copies] <= _COPY * distances[:NEIGHBORS][-1]:
        copies += 1
    scores = np.zeros(len(rows))
    if copies < len(rows):
        scores[copies:] = _scores(neighbors, weights, rows[copies:], distances[copies:])
        scores[:copies] = scores[copies:].max() + 1
    return scores


@kernel
def _fraction(distance: float, reach: float) -> float:
    if distance <= 0:
        return 0.0
    return distance / reach if reach > 0 else np.inf


@kernel
def _scores(neighbors: Array, weights: Array, rows: Array, distances: Array) -> Array:
    starts, ends, strengths = _subgraph(neighbors, weights, rows)
    degrees = np.zeros(len(rows))
    for edge in range(len(starts)):
        degrees[starts[edge]] += strengths[edge]
        degrees[ends[edge]] += strengths[edge]
    scales = 1 / np.sqrt(degrees + (_LEAST_DEGREE * degrees.mean() if len(starts) else 1.0))
    for edge in range(len(starts)):
        strengths[edge] *= _CONTINUATION * scales[starts[edge]] * scales[ends[edge]]

    nearest = min(NEIGHBORS, len(rows))
    lengths = distances.astype(np.float64) / distances[nearest - 1]
    seeds = np.zeros(len(rows))
    seeds[:nearest] = np.exp(-_SEED_DECAY * lengths[:nearest])
    mass = _solve(starts, ends, strengths, seeds / seeds.sum())
    # Scaling once more takes away the lead that well-connected images have for every query.
    scores: Array = np.log(np.maximum(mass, 0) * scales + _UNREACHED) - _DISTANCE_PENALTY * lengths
    return scores


@kernel
def _subgraph(neighbors: Array, weights: Array, rows: Array) -> tuple[Array, Array, Array]:
    """The edges among `rows`: both ends, as places in `rows`, and the weight."""
    places = np.full(len(neighbors), -1, np.int16)
    for place, row in enumerate(rows):
        places[row] = place
    most = len(rows) * neighbors.shape[1]
    starts, ends, strengths = np.empty(most, np.uint16), np.empty(most, np.uint16), np.empty(most)
    count = 0
    # Going rank by rank keeps successive edges from waiting on the sum of one image.
    near, strong = neighbors[rows], weights[rows]
    for rank in range(near.shape[1]):
        for place in range(len(rows)):
            other = places[near[place, rank]]
            starts[count], ends[count], strengths[count] = place, other, strong[place, rank]
            # Padding weighs 0. Overwriting what is not wanted spares an unpredictable branch.
            count += (other >= 0) & (strong[place, rank] > 0)
    return starts[:count], ends[:count], strengths[:count]


@summing_kernel
def _solve(starts: Array, ends: Array, strengths: Array, seeds: Array) -> Array:
    """Conjugate gradients for `(I - S) mass = seeds`, where S holds each edge both ways."""
    mass, residual, direction = np.zeros(len(seeds)), seeds.copy(), seeds.copy()
    error = (residual * residual).sum()
    for _ in range(_STEPS):
        image = direction.copy()
        for edge in range(len(starts)):
            image[starts[edge]] -= strengths[edge] * direction[ends[edge]]
            image[ends[edge]] -= strengths[edge] * direction[starts[edge]]
        step = error / (direction * image).sum()
        mass += step * direction
        residual -= step * image
        previous, error = error, (residual * residual).sum()
        if error < 1e-24:
            break
        direction = residual + error / previous * direction
    return mass

"""A linear map, fitted to a collection without labels, under which like images lie close.

It keeps the principal components, then whitens how near neighbors differ: what changes between
two pictures of one thing, such as exposure or framing, comes to count for less. This is the
learned whitening of Mikolajczyk and Matas (2007), with neighbors in place of known matches.
"""

import numpy as np

from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.tilewise import Cosine
from ..recipes.model import Projection

# Fewer components than this say too little of an outside image, and of what neighbors share.
_FEWEST_COMPONENTS = 40
_NEIGHBORS = 4
_MOST_NEIGHBORHOODS = 8192
# From this many distinct images on, the neighbors' statistics are trusted in full.
_AMPLE = 500
_AGREEMENT_POWER = 0.35
_LEAST_AGREEMENT = 0.02


def principal_axes(sample: Array, projection: Projection) -> Array | None:
    """A float32 `values x dimensions` matrix for a centered `rows x values` sample.

    It has fewer columns if the sample has fewer components. None means "do not project": the
    sample is too small or too uniform, and the vectors are better compared as they are.
    """
    rows, values = sample.shape
    needed = max(min(_FEWEST_COMPONENTS, values // 2), 1)
    if rows <= needed:
        return None
    variances, axes = _components(sample)
    if len(variances) < needed:
        return None
    variances, axes = variances[: projection.dimensions], axes[:, : projection.dimensions]
    if projection.whitening:
        points = (_distinct(sample) @ axes).astype(np.float64)
        axes = axes @ _whitening(points, variances, projection.whitening)
    return np.ascontiguousarray(axes, np.float32)


def _components(sample: Array) -> tuple[Array, Array]:
    """The variances that exceed rounding, largest first, and their axes as columns."""
    rows, values = sample.shape
    # Both products have the same eigenvalues, so the smaller will do.
    product = sample @ sample.T if rows < values else sample.T @ sample
    squares, vectors = np.linalg.eigh(product.astype(np.float64))
    kept = np.flatnonzero(squares > max(squares[-1], 0) * 1e-6)[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    if rows < values:
        return squares / rows, sample.T @ (vectors / np.sqrt(squares)).astype(np.float32)
    return squares / rows, vectors.astype(np.float32)


def _distinct(sample: Array) -> Array:
    """Evenly spaced rows, without copies: a copy is a neighbor that teaches nothing."""
    first = {row.tobytes(): index for index, row in enumerate(sample)}
    indices = np.array(list(first.values()))
    count = min(len(indices), _MOST_NEIGHBORHOODS)
    rows: Array = sample[indices[np.arange(count) * len(indices) // count]]
    return rows


def _whitening(points: Array, variances: Array, strength: float) -> Array:
    """The square matrix that evens out differences between neighbors among `points`."""
    count = len(points)
    # Damping the leading components a little finds truer neighbors.
    neighbors = _nearest(points / (variances + variances.sum() / 200) ** 0.2)
    differences = (points - points[column] for column in neighbors.T)
    spreads, axes = np.linalg.eigh(sum(each.T @ each for each in differences))
    ridge = spreads.sum() / min(count, _AMPLE)
    matrix = axes / (spreads + ridge) ** (strength / 2)

    # Whitening also raises noise, which shows as components on which neighbors do not agree.
    white = points @ matrix
    _, axes = np.linalg.eigh(white.T @ white)
    own = white @ axes
    theirs = sum(own[column] for column in neighbors.T) / neighbors.shape[1]
    squares = (own * own).sum(axis=0)
    agreement = (own * theirs).sum(axis=0) / np.maximum(squares, squares.max() * 1e-12)
    power = strength * _AGREEMENT_POWER * min(count / _AMPLE, 1)
    gains = np.clip(agreement, _LEAST_AGREEMENT, 1) ** power

    # Keeping the total variance keeps Euclidean distances on the scale that the weights set.
    gains *= np.sqrt((points * points).sum() / (squares @ gains**2))
    whitening: Array = (matrix @ axes * gains)[:, ::-1]
    return whitening


def _nearest(points: Array) -> Array:
    """For each point, the rows of the few others nearest by cosine."""
    cosine = Cosine([(1, points.shape[1])], [1])
    index, count = ExactIndex.of(cosine, rows := cosine.settle(points)), len(points)
    k = min(_NEIGHBORS, count - 1)
    return index.nearest(rows, k, index.covered, np.arange(count), parallel=True).rows

"""Measure how far a search through inverted lists must go, on rows of the collection itself."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.lists import TESTS, Lists
from ..runtime.cluster import Cluster
from .fitting import Fit
from .parts import StoredPart, slots_of


class _Nearest(NamedTuple):
    """The distances from each test query to its nearest rows, and the lists that those lie in."""

    distances: Array
    homes: Array

    def joined(self, other: Self, depth: int) -> _Nearest:
        distances, homes = map(np.hstack, zip(self, other, strict=True))
        nearest = np.lexsort((homes, distances))[:, :depth]
        return _Nearest(*(np.take_along_axis(each, nearest, 1) for each in (distances, homes)))


def measure(
    fit: Fit,
    centers: Array,
    parts: Sequence[StoredPart],
    versions: Array,
    shuffled: Array,
    cluster: Cluster,
) -> Lists:
    """The lists with their costs, among the images of these `versions` in these sorted parts.

    `shuffled` has the images in the order of their ties.
    """
    slots = slots_of(parts, versions)
    index = ExactIndex(fit.scaling.distance, parts, fit.center, slots, *[np.empty(0)] * 2)
    tested = shuffled[index.covered[shuffled]][-TESTS[0][0] :]
    queries, tasks = index.take(tested), []
    for part, first in zip(parts, index.firsts[:-1], strict=True):
        live, own = index.numbers[first : first + part.count] >= 0, slots[tested] - first
        tasks.append((part, live, np.where((own >= 0) & (own < part.count), own, -1)))

    sizes = np.zeros(len(centers), np.int64)
    best = [_Nearest(np.empty((n, 0), np.float32), np.empty((n, 0), np.int32)) for n, _ in TESTS]
    shared, here = (fit, queries, len(parts) == 1), len(parts) == 1 or cluster.stays_here(True)
    with cluster.monitor.progress("Measuring recall", len(parts)) as advance:
        for _, (counts, found) in cluster.map(_search_part, shared, tasks, here=here):
            sizes += counts
            best = [best[n].joined(found[n], depth) for n, (_, depth) in enumerate(TESTS)]
            advance(1)
    lists = Lists(centers)
    costs = [lists.cost_of(queries[: len(each.homes)], each.homes, sizes) for each in best]
    return Lists(centers, costs)


def _search_part(
    shared: tuple[Fit, Array, bool], task: tuple[StoredPart, Array, Array]
) -> tuple[Array, list[_Nearest]]:
    """How many live rows of the part each list has, and the nearest for each test."""
    (fit, queries, alone), (part, live, own) = shared, task
    lines, found = np.arange(part.count), []
    slots = np.where(live, lines, -1)
    index = ExactIndex(fit.scaling.distance, [part], fit.center, slots, lines, lines)
    homes = np.repeat(np.arange(len(part.starts) - 1, dtype=np.int32), np.diff(part.starts))
    for count, depth in TESTS:
        nearest = index.nearest(queries[:count], depth, index.covered, own[:count], parallel=alone)
        found.append(_Nearest(nearest.distances, homes[nearest.rows]))
    return np.bincount(homes[live], minlength=len(part.starts) - 1), found

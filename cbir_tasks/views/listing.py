"""Sort a view's rows into inverted lists, and measure what searching only some of them finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.lists import TEST_DEPTH, TEST_QUERIES, Lists, assign, find_centers, sample_size
from ..store.manifest import Blob, ViewPart
from .fitting import Fit
from .parts import write_part
from .shelves import Shelf, write_arrays


class Trial(NamedTuple):
    """What one part holds: the size of each list, and each test query's nearest rows there."""

    sizes: Array
    distances: Array
    homes: Array
    """The lists of those rows."""


@dataclass(frozen=True)
class Sorter:
    """It writes the parts of a view. Without centers, their rows stay in the order given."""

    fit: Fit
    centers: Array | None = None
    queries: Array | None = None
    """While the lists are new, rows of the collection to try them on."""
    own: Array | None = None
    """The versions of those."""

    @classmethod
    def for_new_lists(
        cls, fit: Fit, shuffled: Array, read: Callable[[Array], Array], versions: Array
    ) -> "Sorter":
        """`shuffled` has the places of all rows in random order, and `read` gives some of them."""
        places = shuffled[: sample_size(len(shuffled), fit.scaling.distance.width) + TEST_QUERIES]
        order = np.argsort(places)
        rows = read(places[order])[np.argsort(order)]
        # A row that helped to place a center would find its neighbors more easily than others do.
        tests = min(TEST_QUERIES, len(rows) // 2)
        centers = find_centers(rows[tests:], len(shuffled))
        return cls(fit, centers, rows[:tests].copy(), versions[places[:tests]])

    def write(
        self, files: Files, rows: Array, versions: Array, parallel: bool = False
    ) -> tuple[ViewPart, Trial | None]:
        if self.centers is None:
            return write_part(files, self.fit, rows, versions, np.empty(0)), None
        lists = assign(self.centers, rows, parallel)
        trial = self._try(rows, versions, lists, parallel)
        order = np.argsort(lists, kind="stable")
        starts = np.searchsorted(lists[order], np.arange(len(self.centers) + 1))
        return write_part(files, self.fit, rows[order], versions[order], starts), trial

    def write_lists(self, files: Files, trials: Sequence[Trial | None]) -> Blob:
        """The centers, with what the trials of all parts have measured."""
        assert self.centers is not None and self.queries is not None
        sizes, distances, homes = zip(*filter(None, trials), strict=True)
        nearest = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, :TEST_DEPTH]
        found = np.take_along_axis(np.hstack(homes), nearest, 1)
        lists = Lists.measured(self.centers, np.sum(sizes, axis=0), self.queries, found)
        return write_arrays(files, centers=lists.centers, costs=lists.costs)

    def _try(self, rows: Array, versions: Array, lists: Array, parallel: bool) -> Trial | None:
        if self.centers is None or self.queries is None or self.own is None:
            return None
        index, order = ExactIndex.of(self.fit.scaling.distance, rows), np.argsort(versions)
        places = order[np.minimum(np.searchsorted(versions, self.own, sorter=order), len(rows) - 1)]
        own = np.where(versions[places] == self.own, places, -1)
        found = index.nearest(self.queries, TEST_DEPTH, index.covered, own, parallel=parallel)
        sizes = np.bincount(lists, minlength=len(self.centers))
        return Trial(sizes, found.distances, lists[found.rows])


def read_lists(shelf: Shelf, blob: Blob) -> Lists:
    arrays = shelf.arrays(blob)
    return Lists(arrays["centers"], arrays["costs"])

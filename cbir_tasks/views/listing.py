"""Sort a view's rows into inverted lists, and store the lists."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.lists import TESTS, Lists, assign, find_centers, sample_size
from ..store.manifest import Blob, ViewPart
from .fitting import Fit
from .parts import write_part
from .shelves import Shelf, write_arrays

UNMEASURED_SHARE = 0.03
"""So many rows may come and go before new ones are sorted and the recall is measured again."""


@dataclass(frozen=True)
class Sorter:
    """It writes the parts of a view. Without centers, their rows stay in the order given."""

    fit: Fit
    centers: Array | None = None

    def write(self, files: Files, rows: Array, versions: Array, parallel: bool = False) -> ViewPart:
        if self.centers is None:
            return write_part(files, self.fit, rows, versions, np.empty(0))
        lists = assign(self.centers, rows, parallel)
        order = np.argsort(lists, kind="stable")
        starts = np.searchsorted(lists[order], np.arange(len(self.centers) + 1))
        return write_part(files, self.fit, rows[order], versions[order], starts)


def place_centers(fit: Fit, shuffled: Array, read: Callable[[Array], Array]) -> Array:
    """`shuffled` has the places of all rows in the order of their ties, and `read` gives some."""
    # The last are kept for tests: a row that placed a center finds its neighbors more easily.
    places = shuffled[: -TESTS[0][0]][: sample_size(len(shuffled), fit.scaling.distance.width)]
    order = np.argsort(places)
    return find_centers(read(places[order])[np.argsort(order)], len(shuffled))


def write_lists(files: Files, lists: Lists) -> Blob:
    costs, deep_costs = lists.costs
    return write_arrays(files, centers=lists.centers, costs=costs, deep_costs=deep_costs)


def read_lists(shelf: Shelf, blob: Blob) -> Lists:
    arrays = shelf.arrays(blob)
    return Lists(arrays["centers"], [arrays["costs"], arrays["deep_costs"]])

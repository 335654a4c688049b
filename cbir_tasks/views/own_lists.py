"""Inverted lists for a view that was stored without them: a sorted copy in the local cache.

The centers are found once for each fit, and each part is sorted once. The newest parts are searched
whole, until they are enough to sort them and to measure the recall again.
"""

from typing import cast

import numpy as np
import xxhash

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.lists import Lists
from ..runtime.cluster import Cluster
from ..runtime.threads import prefetch, tasks_at_once
from ..store.manifest import Blob, StoredView, ViewPart
from .fitting import Fit
from .listing import UNMEASURED_SHARE, Sorter, place_centers, read_lists, write_lists
from .measuring import measure
from .parts import StoredPart
from .shelves import on_cached_shelf, write_arrays


def own_lists(
    index: ExactIndex, fit: Fit, view: StoredView, versions: Array, family: str
) -> tuple[Lists, list[StoredPart]]:
    """The lists, and the index's parts with sorted copies in place of all but the newest."""
    originals = cast(list[StoredPart], index.parts)
    step = int(UNMEASURED_SHARE * view.images)
    settled = originals[: np.flatnonzero(np.diff(index.firsts // step))[-1] + 1]

    def find(files: Files) -> Blob:
        shuffled = index.by_tie[index.covered[index.by_tie]]
        return write_arrays(files, centers=place_centers(fit, shuffled, index.take))

    shelf, blob = on_cached_shelf(f"centers-{family}", Blob, find)
    centers = shelf.arrays(blob)["centers"]

    def sort(part: StoredPart) -> StoredPart:
        def write(files: Files) -> ViewPart:
            return Sorter(fit, centers).write(files, part.matrix, part.versions, len(settled) == 1)

        key = f"sorted_{blob.checksum}_{part.record.contents.checksum}-{family}"
        return StoredPart(*on_cached_shelf(key, ViewPart, write))

    parts = list(prefetch(sort, settled, tasks_at_once(), lambda part: 0))

    def tune(files: Files) -> Blob:
        lists = measure(fit, centers, parts, versions, index.by_tie, Cluster(workers=0))
        return write_lists(files, lists)

    state = repr([blob.checksum, view.removed // step, [p.record.rows.checksum for p in settled]])
    key = f"lists_{xxhash.xxh3_64_hexdigest(state.encode())}-{family}"
    return read_lists(*on_cached_shelf(key, Blob, tune)), parts + originals[len(parts) :]

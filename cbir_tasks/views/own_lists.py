"""Inverted lists for a view that was stored without them: a sorted copy in the local cache.

The centers are found once for each fit. A part that is added later is sorted by itself.
"""

from functools import partial
from typing import cast

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.lists import Lists
from ..runtime.threads import prefetch, tasks_at_once
from ..store.manifest import Blob, ViewPart
from .fitting import Fit
from .listing import Sorter, Trial, read_lists
from .parts import StoredPart
from .shelves import on_cached_shelf

_Record = tuple[Blob, dict[str, ViewPart]]
"""The lists, and the parts that were sorted when they were made, by their originals' names."""


def own_lists(
    index: ExactIndex, fit: Fit, versions: Array, family: str
) -> tuple[Lists, list[StoredPart]]:
    """The lists, and each of the index's parts sorted into them."""
    originals = {part.record.rows.name: part for part in cast(list[StoredPart], index.parts)}

    def build(files: Files) -> _Record:
        shuffled = index.by_tie[index.covered[index.by_tie]]
        sorter = Sorter.for_new_lists(fit, shuffled, index.take, versions)

        def sort(part: StoredPart) -> tuple[ViewPart, Trial | None]:
            return sorter.write(files, part.matrix, part.versions, parallel=len(originals) == 1)

        done = prefetch(sort, originals.values(), tasks_at_once(), lambda part: 0)
        parts, trials = zip(*done, strict=True)
        return sorter.write_lists(files, trials), dict(zip(originals, parts, strict=True))

    def add(part: StoredPart, files: Files) -> ViewPart:
        return Sorter(fit, lists.centers).write(files, part.matrix, part.versions, parallel=True)[0]

    shelf, (blob, records) = on_cached_shelf(f"lists-{family}", _Record, build)
    lists, parts = read_lists(shelf, blob), []
    for name, part in originals.items():
        if name in records:
            parts.append(StoredPart(shelf, records[name]))
        else:
            key = f"sorted_{blob.checksum}_{part.record.contents.checksum}-{family}"
            parts.append(StoredPart(*on_cached_shelf(key, ViewPart, partial(add, part))))
    return lists, parts

"""Name what happened to each image between two states of a catalog."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import flags, nullable, only, pick, strings, take
from ..kernels.arrays import Array
from ..store.catalog import is_damaged, is_image

KINDS = ("damaged", "removed", "returned", "changed", "moved", "added")
"""The most worrying first."""


class Changes:
    """`origin` has, for each new row, the known row that it continues, or -1.

    The first `present` known rows were in the catalog, and the others had departed.
    """

    def __init__(self, new: pa.Table, known: pa.Table, present: int, origin: Array) -> None:
        self._new, self._known, self._origin = new, known, origin
        listed = np.arange(len(known)) < present
        images = is_image(known) & listed
        image, was_image = is_image(new), pick(images, origin, False)
        content, path = (known[name].take(nullable(origin)) for name in ("content", "path"))
        conditions = {
            "damaged": ~image & was_image,
            None: ~image,
            "changed": flags(pc.not_equal(content, new["content"])),
            "returned": pick(~listed | is_damaged(known), origin, False),
            # A row that came from an import counts again when its file is first read.
            "added": ~was_image | flags(pc.and_(content.is_null(), new["content"].is_valid())),
            "moved": flags(pc.not_equal(path, new["path"])),
        }
        codes = [KINDS.index(kind) if kind else -1 for kind in conditions]
        self._kinds = np.select(list(conditions.values()), codes, -1)
        gone = images | (is_damaged(known) & listed)
        gone[origin[origin >= 0]] = False
        self._removed = np.flatnonzero(gone)
        lost = np.concatenate([np.flatnonzero(gone & images), origin[conditions["damaged"]]])
        self.lost = known["path"].take(lost)
        """The paths of images that the store had and has no more: gone, or damaged."""

    def are(self, kind: str) -> Array:
        """Which new rows changed in this way."""
        return np.asarray(self._kinds == KINDS.index(kind))

    def counts(self) -> dict[str, int]:
        counts = {kind: int(self.are(kind).sum()) for kind in KINDS}
        return counts | {"removed": len(self._removed)}

    def table(self, most: int | None = None) -> pa.Table:
        """Rows of `path`, `change` and `before`, by kind and path; up to `most` of each kind."""
        tables = []
        for kind in KINDS:
            if kind == "removed":
                paths = before = take(self._known["path"], self._removed[:most])
            else:
                rows = np.flatnonzero(self.are(kind))[:most]
                paths = take(self._new["path"], rows)
                before = take(self._known["path"], self._origin[rows])
            columns = {
                "path": paths.cast(pa.string()),
                "change": take(strings([kind]), np.zeros(len(paths), int)),
                "before": only(flags(pc.not_equal(paths, before)), before).cast(pa.string()),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

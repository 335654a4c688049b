"""One whole snapshot of a store, for reading."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import unknown
from ..files.columns import integers, put
from ..files.locations import Location, Place
from ..files.paths import first_from
from ..files.storage import Files, open_files
from ..kernels.arrays import Array
from .catalog import USER, Catalog, is_damaged, is_image
from .commits import existing_manifest, kept_manifest
from .manifest import Manifest, StoredRecipe
from .reading import Reader
from .segments import read_rows

_MOMENT = pa.timestamp("us", "UTC")


class Snapshot:
    """Its images are the catalog's rows that were not skipped, numbered in the order of paths."""

    def __init__(self, files: Files, manifest: Manifest) -> None:
        self.files, self.manifest = files, manifest
        self._reader = Reader(files, cache=True)
        self.catalog = Catalog(self._reader, manifest)
        self._columns: dict[str, pa.Array] = {}

    @classmethod
    def open(cls, store: Place | Location, number: int | None = None) -> "Snapshot":
        files = open_files(store)
        latest = existing_manifest(files)
        return cls(files, latest if number is None else kept_manifest(files, latest, number))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.files, self.manifest)

    def columns(self, *names: str) -> pa.Table:
        """Columns of the images."""
        if lacking := [name for name in dict.fromkeys(names) if name not in self._columns]:
            table = self.catalog.read(lacking)
            if len(table) != self.manifest.images:
                table = table.filter(is_image(self.catalog.read(["reason"])))
            self._columns |= {name: table[name].combine_chunks() for name in lacking}
        return pa.Table.from_arrays([self._columns[name] for name in names], list(names))

    def skipped(self) -> pa.Table:
        """The `path` and `reason` of the rows that are no images."""
        numbers = np.flatnonzero(~is_image(self.catalog.read(["reason"])))
        rows = self.catalog.take(numbers, ["path", "content", "reason"])
        marks = pc.if_else(is_damaged(rows), "damaged: ", "")
        reasons = pc.binary_join_element_wise(marks, rows["reason"], "")
        return pa.table({"path": rows["path"], "reason": reasons})

    @cached_property
    def paths(self) -> pa.Array:
        return self.columns("path")[0].chunk(0)

    def find(self, path: str) -> int | None:
        """The number of the image with exactly this path."""
        row = first_from(self.paths, path)
        return row if row < len(self.paths) and self.paths[row].as_py() == path else None

    def table_columns(self) -> dict[str, str]:
        """The columns that users see, each with its name in the catalog."""
        names = {name: name for name in ("path", "size", "modified", "width", "height")}
        for name in self.manifest.annotations:
            names[USER + name if name.lower() in names else name] = USER + name
        return names

    def values(self, fingerprint: str, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Positions in `rows` with those images' `tiles x values`. Some images may have none."""
        addresses = integers(self.columns(fingerprint)[0].take(rows))
        return read_rows(self._reader, fingerprint, self.manifest.features[fingerprint], addresses)

    def has(self, recipe: StoredRecipe) -> bool:
        """Whether the snapshot holds each of the recipe's features."""
        return self.manifest.features.keys() >= set(recipe.fingerprints)

    def table(self, names: Sequence[str]) -> pa.Table:
        """The images' columns by the names that users know, and `content` and `image_id`."""
        known = {"content": "content", "image_id": "id"} | self.table_columns()
        for name in names:
            if name not in known:
                raise unknown("column", str(name), self.table_columns())
        table = self.columns(*(known[name] for name in names)).rename_columns(list(names))
        if "modified" in names:  # Python's own times have no nanoseconds.
            table = put(table, "modified", table["modified"].cast(_MOMENT, safe=False))
        return table

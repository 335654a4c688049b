"""One whole snapshot of a store, for reading."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import unknown
from ..files.columns import put, strings
from ..files.locations import Location, Place
from ..files.paths import first_from
from ..files.storage import Files, open_files
from ..kernels.arrays import Array
from ..once import cached_property
from ..sources.columns import SOURCE, source_columns
from ..sources.combined import Sources
from .catalog import USER, Catalog, is_damaged, is_image
from .commits import existing_manifest, kept_manifest
from .manifest import Manifest, StoredRecipe
from .reading import Reader
from .segments import read_rows

_FEW = 256
_MOMENT = pa.timestamp("us", "UTC")


class Snapshot:
    """Its images are the catalog's rows that were not skipped, numbered in the order of paths."""

    def __init__(self, files: Files, manifest: Manifest) -> None:
        self.files, self.manifest = files, manifest
        self.reader = Reader(files, cache=True)
        self.catalog = Catalog(self.reader, manifest)
        self._columns: dict[str, pa.Array] = {}
        self._paths: dict[int, pa.Array] = {}

    @classmethod
    def open(cls, store: Place | Location, number: int | None = None) -> Snapshot:
        files = open_files(store)
        latest = existing_manifest(files)
        return cls(files, latest if number is None else kept_manifest(files, latest, number))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.files, self.manifest)

    def columns(self, *names: str) -> pa.Table:
        """Columns of the images, which stay in memory."""
        if lacking := [name for name in dict.fromkeys(names) if name not in self._columns]:
            table = pa.concat_tables(self.stretches(lacking))
            self._columns |= {name: table[name].combine_chunks() for name in lacking}
        return pa.Table.from_arrays([self._columns[name] for name in names], list(names))

    def numbers(self, name: str) -> Array:
        """The images' `version` or `tie`, in 32 bits."""
        columns = (table[name].cast(pa.uint32()).to_numpy() for table in self.stretches([name]))
        return np.concatenate(list(columns))

    def stretches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Columns of the images, a stretch at a time."""
        for number, table in enumerate(self.catalog.stretches(names)):
            yield self._images(table, number)

    def take(self, rows: Array, names: Sequence[str]) -> pa.Table:
        """Columns of the images with these ascending numbers. Only their parts are read."""
        before = self._skipped - np.arange(len(self._skipped))
        return self.catalog.take(rows + np.searchsorted(before, rows, "right"), names)

    def skipped(self) -> pa.Table:
        """The `path` and `reason` of the rows that are no images."""
        rows = self.catalog.take(self._skipped, ["path", "content", "reason"])
        marks = pc.if_else(is_damaged(rows), "damaged: ", "")
        reasons = pc.binary_join_element_wise(marks, rows["reason"], "")
        return pa.table({"path": rows["path"], "reason": reasons})

    @cached_property
    def paths(self) -> pa.Array:
        return self.columns("path")[0].chunk(0)

    def paths_at(self, rows: Array) -> pa.Array:
        """The paths of some images. For a few, the rest of a large catalog is not read."""
        if "path" in self._columns or len(rows) > _FEW:
            return self.paths.take(rows).cast(pa.string())
        numbers = np.searchsorted(self._starts, rows, "right") - 1
        places = zip(numbers.tolist(), (rows - self._starts[numbers]).tolist(), strict=True)
        return strings(self._paths_in(number)[place].as_py() for number, place in places)

    def path_at(self, row: int) -> str:
        return str(self.paths_at(np.array([row]))[0].as_py())

    def find(self, path: str) -> int | None:
        """The number of the image with exactly this path."""
        if "path" in self._columns:
            paths, start = self.paths, 0
        else:
            number = max(bisect_right(self.manifest.parts, path, key=attrgetter("first")) - 1, 0)
            paths, start = self._paths_in(number), int(self._starts[number])
        row = first_from(paths, path)
        return start + row if row < len(paths) and paths[row].as_py() == path else None

    def table_columns(self) -> dict[str, str]:
        """The columns that users see, each with its name in the catalog.

        Where names clash, a user's column goes before a source's, and that before EXIF's.
        """
        names = {name: name for name in ("path", "size", "modified", "width", "height")}
        fixed, stored = {*names, "content", "image_id"}, self.catalog.schema.names
        own = {USER + n if n.lower() in names else n: USER + n for n in self.manifest.annotations}
        brought = {}
        for key in sorted(source_columns(stored)):
            name = key.removeprefix(SOURCE)
            brought[key if name.lower() in fixed or name in own else name] = key
        taken = {name.lower() for name in (*own, *brought)}
        shots = {f"exif:{n}" if n in taken else n: n for n in ("taken", "camera")}
        return names | (shots if self.manifest.sources else {}) | brought | own

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.manifest.sources)

    def etag(self, path: str) -> str | None:
        """What the source needs, beside an image's path, to find it."""
        if self.sources.are_trees or (row := self.find(path)) is None:
            return None
        return self.columns("etag")[0][row].as_py()  # type: ignore[no-any-return]

    def read_file(self, path: str) -> bytes:
        """An image's file, as its source has it now. Anything else is a FileNotFoundError."""
        if not self.manifest.sources or self.find(path) is None:
            raise FileNotFoundError
        return self.sources.read(self.sources.wanted(path, 0, self.etag(path)))

    def values(self, fingerprint: str, addresses: Array) -> Iterator[tuple[Array, Array]]:
        """Positions in `addresses` with their `tiles x values`. -1 has none."""
        return read_rows(self.reader, fingerprint, self.manifest.features[fingerprint], addresses)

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

    @cached_property
    def _row_starts(self) -> Array:
        return self.catalog.starts()

    @cached_property
    def _skipped(self) -> Array:
        """The numbers of the catalog's rows that are no images."""
        if self._row_starts[-1] == self.manifest.images:
            return np.empty(0, np.int64)
        return np.flatnonzero(~is_image(self.catalog.read(["reason"])))

    @cached_property
    def _starts(self) -> Array:
        """The number of each stretch's first image."""
        return self._row_starts - np.searchsorted(self._skipped, self._row_starts)

    def _images(self, stretch: pa.Table, number: int) -> pa.Table:
        if len(stretch) == self._starts[number + 1] - self._starts[number]:
            return stretch
        rows = self._row_starts[number] + np.arange(len(stretch))
        return stretch.filter(~np.isin(rows, self._skipped))

    def _paths_in(self, number: int) -> pa.Array:
        if number not in self._paths:
            (stretch,) = self.catalog.stretches(["path"], [number])
            self._paths[number] = self._images(stretch, number)["path"].combine_chunks()
        return self._paths[number]

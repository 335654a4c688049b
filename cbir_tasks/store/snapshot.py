"""One whole snapshot of a store, for reading."""

import os
import posixpath
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array
from ..columns import flags, integers
from ..errors import CbirError, unknown
from ..images.names import to_name, to_text
from ..locations import Location, Place, why
from ..recipes.loading import (
    RecipeLike,
    features_of,
    is_recipe_file,
    load_recipe,
    pinned,
    preset_names,
)
from ..recipes.model import SET_DISTANCES, Recipe
from .catalog import USER, first_from, read_catalog, under
from .commits import latest_manifest, read_manifest
from .files import Files, open_files
from .manifest import Manifest, StoredRecipe
from .reading import Reader
from .segments import read_rows


def stored_form(recipe: Recipe) -> StoredRecipe:
    """A recipe with the fingerprints that today's code gives its features."""
    fingerprints = [[feature.fingerprint for feature in group] for group in features_of(recipe)]
    return StoredRecipe(recipe=recipe, features=fingerprints)


def existing_manifest(files: Files) -> Manifest:
    manifest = latest_manifest(files)
    if not manifest.snapshot:
        raise CbirError(f"No store at {files.location}. Make one with `cbir index SOURCE STORE`.")
    return manifest


def kept_manifest(files: Files, latest: Manifest, number: int) -> Manifest:
    if number not in {event.snapshot for event in latest.history}:
        fault = "has expired" if 0 < number < latest.snapshot else "does not exist"
        raise CbirError(f"Snapshot {number} {fault}. `cbir info` lists those that are kept.")
    return latest if number == latest.snapshot else read_manifest(files, number)


class Snapshot:
    """Its images are the catalog's rows that were not skipped, numbered in the order of paths."""

    def __init__(self, files: Files, manifest: Manifest) -> None:
        self.files, self.manifest = files, manifest
        self._reader = Reader(files, cache=True)
        self._columns: dict[str, pa.Array] = {}

    @classmethod
    def open(cls, store: Place | Location, number: int | None = None) -> "Snapshot":
        files = open_files(store)
        latest = existing_manifest(files)
        return cls(files, latest if number is None else kept_manifest(files, latest, number))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.files, self.manifest)

    def catalog(self, columns: Sequence[str]) -> pa.Table:
        """Columns of all rows, skipped ones too."""
        return read_catalog(self._reader, self.manifest, columns)

    def columns(self, *names: str) -> pa.Table:
        """Columns of the images."""
        if lacking := [name for name in dict.fromkeys(names) if name not in self._columns]:
            table = self.catalog(lacking)
            if len(table) != self.manifest.images:
                table = table.filter(flags(self.catalog(["reason"])["reason"].is_null()))
            self._columns |= {name: table[name].combine_chunks() for name in lacking}
        return pa.Table.from_arrays([self._columns[name] for name in names], list(names))

    @cached_property
    def paths(self) -> pa.Array:
        return self.columns("path")[0].chunk(0)

    def find(self, path: str) -> int | None:
        """The number of the image with exactly this path."""
        row = first_from(self.paths, path)
        return row if row < len(self.paths) and self.paths[row].as_py() == path else None

    def row_of(self, typed: str) -> int:
        """The number of the image that a user means, who may type its path in other ways."""
        if (row := self.find(to_text(typed))) is not None or (row := self.find(typed)) is not None:
            return row
        from ..tables import match_paths

        spellings = [to_text(typed), to_text(os.path.abspath(typed))]  # noqa: PTH100 - keeps links
        for row in match_paths(pa.array(spellings), self.paths, self.manifest.source):
            if row >= 0:
                return int(row)
        example = f", such as {self.paths[0].as_py()}" if len(self.paths) else ""
        raise CbirError(
            f"{to_text(typed)} is not in the store. Paths start below its source{example}."
        )

    def folder(self, typed: str) -> slice:
        """The images in a folder and below it."""
        root = (self.manifest.source or "").partition("?")[0]
        path = posixpath.normpath(f"{to_text(typed)}/".removeprefix(f"{root}/").replace("\\", "/"))
        if path == ".":
            return slice(None)
        for form in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
            if (rows := under(self.paths, form)).start < rows.stop:
                return rows
        raise CbirError(f"The store has no images in a folder {to_text(typed)}.")

    def read_image(self, path: str) -> bytes:
        try:
            if self.manifest.source is None:
                raise FileNotFoundError
            return Location(self.manifest.source).read(to_name(path))
        except OSError as error:
            raise CbirError(f"Cannot read {path} from the source: {why(error)}.") from None

    def table_columns(self) -> dict[str, str]:
        """The columns that users see, each with its name in the catalog."""
        names = {name: name for name in ("path", "size", "modified", "width", "height")}
        for name in self.manifest.annotations:
            names[USER + name if name.lower() in names else name] = USER + name
        return names

    def recipe(self, wanted: RecipeLike | None = None) -> StoredRecipe:
        """A recipe of the store, by default its first; or any other whose features it has."""
        own = {stored.name: stored for stored in self.manifest.recipes}
        if wanted is None:
            return self.manifest.recipes[0]
        if isinstance(wanted, str) and wanted in own:
            return own[wanted]
        if isinstance(wanted, str) and not is_recipe_file(wanted) and wanted not in preset_names():
            raise unknown("recipe", wanted, own)
        stored = stored_form(pinned(load_recipe(wanted)))
        if not self.manifest.features.keys() >= set(stored.fingerprints):
            name = wanted.name if isinstance(wanted, Recipe) else os.fspath(wanted)
            raise CbirError(
                f"The store lacks the features of {name}; it has {', '.join(own)}. "
                f"Add them with `cbir index SOURCE STORE --recipe {name}`."
            )
        return stored

    def covered(self, recipe: StoredRecipe) -> Array:
        """Which images have every feature of the recipe."""
        covered = np.ones(self.manifest.images, bool)
        for column in self.columns(*recipe.fingerprints).columns:
            if column.null_count:
                covered &= flags(column.is_valid())
        return covered

    def shapes(self, recipe: StoredRecipe) -> list[tuple[int, int]]:
        """The tiles and values of each group. A row of raw values is these groups, flattened."""
        if not self.manifest.features.keys() >= set(recipe.fingerprints):
            raise CbirError(
                f"No image has the features of {recipe.name}. See `cbir info --skipped`."
            )
        shapes = [[self.manifest.features[key].shape for key in group] for group in recipe.features]
        compared = [sum(shapes, [])] if recipe.recipe.distance in SET_DISTANCES else shapes  # noqa: RUF017
        if any(len({tiles for tiles, _ in group}) > 1 for group in compared):
            raise CbirError(
                f"In {recipe.name}, descriptors that go together give unequal numbers of tiles or "
                "regions. Give them the same `regions` and `clusters`."
            )
        return [(group[0][0], sum(values for _, values in group)) for group in shapes]

    def layout(self, recipe: StoredRecipe) -> list[tuple[str, Array]]:
        """Each feature's fingerprint, with its `tiles x values` columns in a row of raw values."""
        shapes, places = self.shapes(recipe), []
        columns = np.arange(sum(tiles * values for tiles, values in shapes))[None]
        for group, block in zip(recipe.features, split_groups(columns, shapes), strict=True):
            widths = np.cumsum([self.manifest.features[key].shape[1] for key in group])
            places += list(zip(group, np.split(block[0], widths[:-1], axis=1), strict=True))
        return places

    def labels(self, recipe: StoredRecipe) -> list[str]:
        """A name for each feature: its descriptor's, numbered where that is used again."""
        names = [self.manifest.features[key].descriptor for key in recipe.fingerprints]
        return [
            f"{name}#{names[: place + 1].count(name)}" if names.count(name) > 1 else name
            for place, name in enumerate(names)
        ]

    def raw(self, recipe: StoredRecipe, rows: Array) -> Array:
        """The raw values of these images, a row each; NaN where an image lacks a feature."""
        shapes = self.shapes(recipe)
        result = np.full((len(rows), sum(t * v for t, v in shapes)), np.nan, np.float32)
        for group, block in zip(recipe.features, split_groups(result, shapes), strict=True):
            start = 0
            for key in group:
                feature = self.manifest.features[key]
                addresses, stop = (
                    integers(self.columns(key)[0].take(rows)),
                    start + feature.shape[1],
                )
                for positions, values in read_rows(self._reader, key, feature, addresses):
                    block[positions, :, start:stop] = values
                start = stop
        return result


def split_groups(rows: Array, shapes: Sequence[tuple[int, int]]) -> list[Array]:
    """Views of each group in rows of raw values: `images x tiles x values`."""
    blocks = np.split(rows, np.cumsum([tiles * values for tiles, values in shapes])[:-1], axis=1)
    return [block.reshape(len(rows), *shape) for block, shape in zip(blocks, shapes, strict=True)]

"""What a snapshot consists of. docs/store-format.md describes these fields."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import takewhile
from pathlib import PurePath
from typing import Any, Literal

import xxhash
from pydantic import model_validator

from ..files.storage import Files, new_name
from ..recipes.loading import feature_of
from ..recipes.model import IMPORTED, Data, Group, Recipe, Use
from ..sources.roots import Name, Root

FORMAT = 2
_SMALL_BYTES = 2**25


class Blob(Data):
    """An immutable file."""

    name: str
    size: int
    checksum: str


class Part(Blob):
    """A file of catalog rows, which holds the paths from `first` up to the next part's."""

    rows: int
    first: str


class Departed(Blob):
    """A file of the rows of images that are gone, and of contents that were overwritten."""

    rows: int
    images: int


class Segment(Data):
    """An immutable Zarr array, whose rows have the addresses from `first` on."""

    name: str
    rows: int
    checksum: str
    first: int = 0


class StoredFeature(Data):
    descriptor: str
    parameters: dict[str, Any] = {}
    shape: tuple[int, int]
    """Tiles and values."""
    dtype: Literal["float32", "uint8"] = "float32"
    columns: list[str] | None = None
    segments: list[Segment] = []
    digest: str = ""
    """Changes whenever the images or their values do. Views are cached under it."""

    @property
    def row_bytes(self) -> int:
        return {"float32": 4, "uint8": 1}[self.dtype] * self.shape[0] * self.shape[1]

    def extended(self, segments: list[Segment]) -> StoredFeature:
        """With more segments, at the next free addresses."""
        placed = list(self.segments)
        for segment in segments:
            first = placed[-1].first + placed[-1].rows if placed else 0
            placed.append(segment.model_copy(update={"first": first}))
        return self.model_copy(update={"segments": placed})


class StoredRecipe(Data):
    recipe: Recipe
    features: list[list[str]]
    """The fingerprints of each group's features."""
    imported: bool = False
    """Whether it is imported vectors or, if it is not one of the store's, uses some."""

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def fingerprints(self) -> list[str]:
        return [fingerprint for group in self.features for fingerprint in group]

    @property
    def definition(self) -> Recipe:
        """The recipe as others take it over, in which imported vectors have their name."""
        bare = Use(name=IMPORTED)
        named = Use.model_validate({"name": IMPORTED, "recipe": self.name})
        return self.recipe.with_uses(lambda use: named if use == bare else use)


class ViewPart(Data):
    """Some images' rows as they are searched."""

    count: int
    contents: Blob
    """Which images they are, where each list starts, and the checksums of blocks of `rows`."""
    rows: Blob
    codes: Blob | None = None

    def blobs(self) -> list[Blob]:
        return list(filter(None, [self.contents, self.rows, self.codes]))


class StoredView(Data):
    """What is searched under one recipe, all of it made under one fit."""

    fit: Blob
    snapshot: int
    created: datetime
    images: int
    """The fit was made for this snapshot, at this time, from this many images."""
    added: int = 0
    removed: int = 0
    """How many rows have come and gone since. An edited image counts as both."""
    digests: list[str]
    """The last names the present images and values, and the others earlier ones under this fit."""
    parts: list[ViewPart]
    lists: Blob | None = None
    measured: int = 0
    """The sum of `added` and `removed` when the recall of the lists was last measured."""
    graph: list[Blob] = []

    @property
    def changed(self) -> int:
        return max(self.added, self.removed)

    @property
    def family(self) -> str:
        """A name for all that is made under this fit."""
        return PurePath(self.fit.name).stem

    def small_parts(self) -> list[ViewPart]:
        """Those that compaction may merge."""
        return [p for p in self.parts if p.count < self.images / 32 and p.rows.size < _SMALL_BYTES]

    def small_graph_files(self) -> list[Blob]:
        return small_tail(self.graph)

    def blobs(self) -> list[Blob]:
        own = filter(None, [self.fit, self.lists, *self.graph])
        return [*own, *(blob for part in self.parts for blob in part.blobs())]


class Event(Data):
    """A snapshot that has not expired."""

    snapshot: int
    created: datetime
    action: str
    images: int
    pinned: bool = False
    superseded: datetime | None = None


class Manifest(Data):
    format: int = FORMAT
    snapshot: int = 0
    writer: str = ""
    sources: list[Root] = []
    include: list[Name] = []
    exclude: list[Name] = []
    images: int = 0
    next_id: int = 0
    catalog: Blob | None = None
    """The catalog's head, whose rows override those of the parts."""
    parts: list[Part] = []
    departed: list[Departed] = []
    annotations: list[str] = []
    recipes: list[StoredRecipe] = []
    copies: list[str] = []
    """The fingerprints of what finding duplicates needs, which is kept beside any recipes."""
    features: dict[str, StoredFeature] = {}
    models: dict[str, dict[str, Blob]] = {}
    """The files of each converted model that the recipes run, by the model's key and their name."""
    prepared: list[str] = []
    """The options of a query, `rerank` and `recall`, for which writers build what is needed."""
    views: dict[str, StoredView] = {}
    history: list[Event] = []

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """That has one folder as its `source`, and the decoder's version for all rows at once."""
        kept = {name: value for name, value in fields.items() if name not in ("source", "decoder")}
        return kept | ({"sources": [{"place": fields["source"]}]} if fields.get("source") else {})

    def definitions(self) -> dict[str, Recipe]:
        return {stored.name: stored.definition for stored in self.recipes}

    def prefixes(self) -> list[tuple[str, str]]:
        """What a user may type in front of paths, each with what the store has in its place."""
        return [pair for root in self.sources for pair in root.prefixes().items()]

    @property
    def missing(self) -> int:
        """How many images have departed and are remembered."""
        return sum(file.images for file in self.departed)

    def tables(self) -> list[Blob]:
        """The catalog's files."""
        return [*filter(None, [self.catalog]), *self.parts, *self.departed]

    def blobs(self) -> list[Blob]:
        """All of its files but the segments."""
        views = (blob for view in self.views.values() for blob in view.blobs())
        return [
            *self.tables(),
            *views,
            *(b for files in self.models.values() for b in files.values()),
        ]

    def fingerprints(self, *, imported: bool) -> list[str]:
        """Those of the imported vectors, or of the features that are computed from images."""
        own = (key for r in self.recipes if r.imported == imported for key in r.fingerprints)
        return list(dict.fromkeys([*own, *(() if imported else self.copies)]))


Finish = Callable[[Files, Manifest], Manifest]
"""A writer's last step before its commit, which brings the views up to date."""


def small_tail(blobs: list[Blob]) -> list[Blob]:
    """The small files at the end of a list, but not its first."""
    return list(takewhile(lambda blob: blob.size < _SMALL_BYTES, blobs[:0:-1]))[::-1]


def write_blob(files: Files, folder: str, suffix: str, data: bytes | memoryview) -> Blob:
    name = f"{folder}/{new_name()}.{suffix}"
    files.write({name: data})
    return Blob(name=name, size=len(data), checksum=xxhash.xxh3_64_hexdigest(data))


def stored_form(recipe: Recipe, others: Sequence[StoredRecipe] = ()) -> StoredRecipe:
    """A recipe with the fingerprints that today's code gives its features.

    Any imported vectors that it uses are among the `others`.
    """
    vectors = {other.name: other.fingerprints[0] for other in others if other.imported}

    def fingerprint(group: Group, use: Use) -> str:
        if use.name == IMPORTED:
            return vectors[use.parameters["recipe"]]
        return feature_of(group, use).fingerprint

    features = [[fingerprint(group, use) for use in group.descriptors] for group in recipe.groups]
    return StoredRecipe(recipe=recipe, features=features, imported=recipe.has_imported)

"""What a user may give as a query: files, URLs, bytes, arrays, pictures, stored paths, vectors."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Pixels
from ..cluster import threads
from ..errors import BadImageError, CbirError
from ..images.crops import Box
from ..images.limits import too_large
from ..images.names import to_text
from ..locations import Location, redact, why
from ..recipes.loading import features_of
from ..recipes.model import LARGEST_VALUE
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot, split_groups


@dataclass(eq=False)
class Example:
    name: str
    row: int = -1
    """Its number in the store, if it was named by its stored path."""
    raw: Array | None = None
    image: Any = None
    crop: Box | None = None

    @cached_property
    def pixels(self) -> Pixels:
        from PIL import Image

        from ..images import decoding

        try:
            if isinstance(self.image, np.ndarray):
                return decoding.from_array(self.image, self.crop).pixels
            if isinstance(self.image, Image.Image):
                return decoding.from_pillow(self.image, self.crop).pixels
            return decoding.decode(_contents(self.image), self.crop).pixels
        except BadImageError as error:
            raise BadImageError(f"Cannot use {self.name} as a query: {error}.") from None
        except OSError as error:
            raise CbirError(
                f"Cannot read {self.name}: {why(error)}. For an image of the store, use --id."
            ) from None


def gather(snapshot: Snapshot, images: Any, paths: Any, vectors: Any = None) -> list[Example]:
    """Examples from one image or a list of them, and likewise stored paths and vectors."""
    examples = [Example(_name(image, n), image=image) for n, image in enumerate(listed(images))]
    for path in listed(paths):
        row = snapshot.row_of(os.fspath(path))
        examples.append(Example(snapshot.paths[row].as_py(), row))
    if vectors is not None:
        try:
            rows = np.atleast_2d(np.asarray(vectors, np.float32))
        except (ValueError, TypeError):
            raise CbirError("A query vector must be an array of numbers.") from None
        if rows.size and not np.abs(rows).max() <= LARGEST_VALUE:
            raise CbirError(f"A query vector holds NaN, or a value beyond {LARGEST_VALUE:g}.")
        examples += [Example(f"vector {n}", raw=row.ravel()) for n, row in enumerate(rows)]
    return examples


def listed(value: Any) -> list[Any]:
    """One thing or several, as a list."""
    if isinstance(value, np.ndarray) and (value.ndim == 4 or value.dtype.kind in "UO"):
        return list(value)
    single = isinstance(value, str | bytes | bytearray | np.ndarray) or hasattr(value, "read")
    return (
        []
        if value is None
        else [value]
        if single or not hasattr(value, "__iter__")
        else list(value)
    )


def raw_values(snapshot: Snapshot, recipe: StoredRecipe, examples: list[Example]) -> Array:
    """A row of raw values for each example."""
    shapes = snapshot.shapes(recipe)
    raw = np.empty((len(examples), sum(tiles * values for tiles, values in shapes)), np.float32)
    pictures = []
    for number, example in enumerate(examples):
        if example.raw is not None:
            if len(example.raw) != raw.shape[1]:
                raise CbirError(
                    f"Vectors of {recipe.name} have {raw.shape[1]} values, not {len(example.raw)}."
                )
            raw[number] = example.raw
        elif example.row >= 0 and not example.crop:
            raw[number] = snapshot.raw(recipe, np.array([example.row]))[0]
        else:
            if example.image is None:
                example.image = snapshot.read_image(example.name)
            pictures.append(number)
    if pictures:
        raw[pictures] = _describe(recipe, shapes, [examples[number] for number in pictures])
    return raw


def _describe(
    recipe: StoredRecipe, shapes: list[tuple[int, int]], examples: list[Example]
) -> Array:
    if recipe.imported:
        raise CbirError(
            f"{recipe.name} is imported vectors, which cbir cannot compute for an image. "
            "Query by --id or by vector."
        )
    from ..descriptors.tile import Tile
    from ..recipes.describing import describe_many

    groups = features_of(recipe.recipe)
    if [[feature.fingerprint for feature in group] for group in groups] != recipe.features:
        raise CbirError(
            f"The descriptors of {recipe.name} have changed since this snapshot. "
            "Run `cbir index` again, or query by --id."
        )
    raw = np.empty((len(examples), sum(tiles * values for tiles, values in shapes)), np.float32)
    step = max(1, *(feature.descriptor.batch for group in groups for feature in group))

    def fill(start: int) -> None:
        tiles = [Tile(example.pixels) for example in examples[start : start + step]]
        for group, block in zip(
            groups, split_groups(raw[start : start + step], shapes), strict=True
        ):
            np.concatenate([describe_many(tiles, feature) for feature in group], axis=2, out=block)
        for example in examples[max(start, 1) : start + step]:
            del example.pixels  # A large batch must not hold all its pictures.

    starts = range(0, len(examples), step)
    list(map(fill, starts) if len(starts) < 4 or step > 1 else threads().map(fill, starts))
    return raw


def _name(image: Any, number: int) -> str:
    if not isinstance(image, str | os.PathLike):
        image = getattr(image, "name", None) or getattr(image, "filename", None)
    if isinstance(image, str | os.PathLike) and image:
        return to_text(redact(os.fspath(image)))
    return f"image {number}"


def _contents(image: Any) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read"):
        return bytes(image.read())
    if not isinstance(image, str | os.PathLike):
        raise BadImageError(f"a {type(image).__name__} is not a file, bytes, an array or a picture")
    location = Location.of(image)
    if location.is_local and (reason := too_large(os.stat(location.url).st_size)):  # noqa: PTH116
        raise BadImageError(reason)
    return location.read()

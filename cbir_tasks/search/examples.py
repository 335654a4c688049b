"""What a user may give as a query: files, folders, URLs, bytes, arrays, stored paths, vectors,
and words."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadImageError, CbirError
from ..files.locations import WEB, Location, Place, redact, why
from ..files.names import to_text
from ..images.crops import Box
from ..kernels.arrays import Array, Pixels
from ..recipes.model import LARGEST_VALUE
from ..sources.limits import is_image_name, too_large
from ..sources.source import Patterns, Source, Wanted
from ..sources.trees import open_tree
from ..store.snapshot import Snapshot
from .paths import row_of

LONGEST_TEXT = 10_000


@dataclass(eq=False)
class Example:
    name: str
    row: int = -1
    """Its number in the store, if it was named by its stored path."""
    raw: Array | None = None
    """Its raw values, unless the store's are used."""
    image: Any = None
    crop: Box | None = None
    points: Array | None = None
    """Its keypoints as bytes, if they are needed and the store's are not used."""
    is_words: bool = False
    """Whether its name is itself the query."""

    @property
    def optional(self) -> bool:
        """Whether it was only found in a folder, and may be passed over if it is no picture."""
        return isinstance(self.image, _Listed)

    def pixels(self, snapshot: Snapshot, zooms: Sequence[int]) -> list[Pixels]:
        """Its working image at each of these zooms, from one reading."""
        from PIL import Image

        from ..images import decoding

        try:
            if isinstance(self.image, np.ndarray):
                return [decoding.from_array(self.image, self.crop, z).pixels for z in zooms]
            if isinstance(self.image, Image.Image):
                return [decoding.working_image(self.image, self.crop, zoom=z).pixels for z in zooms]
            data = _stored_file(snapshot, self.name) if self.row >= 0 else _contents(self.image)
            return [decoding.decode(data, self.crop, zoom=z).pixels for z in zooms]
        except BadImageError as error:
            raise BadImageError(f"Cannot use {self.name} as a query: {error}.") from None
        except OSError as error:
            raise CbirError(
                f"Cannot read {self.name}: {why(error)}. For an image of the store, use --id."
            ) from None


class _Listed(NamedTuple):
    """A file of a folder of queries, which is read as an open file is."""

    source: Source
    path: str

    def read(self) -> bytes:
        return self.source.read(Wanted(self.path))


def gather(
    snapshot: Snapshot,
    images: Sequence[Any],
    paths: Sequence[Any],
    texts: Sequence[str],
    vectors: Any = None,
) -> list[Example]:
    """Examples from images or folders of them, from stored paths, from vectors and from words."""
    examples = []
    for number, image in enumerate(images):
        if _is_folder(image):
            examples += _in_folder(image)
        else:
            examples.append(Example(name_of(image, number), image=image))
    for path in paths:
        row = row_of(snapshot, os.fspath(path))
        examples.append(Example(snapshot.path_at(row), row))
    if vectors is not None:
        try:
            rows = np.atleast_2d(np.asarray(vectors, np.float32))
        except ValueError, TypeError:
            raise CbirError("A query vector must be an array of numbers.") from None
        if rows.size and not np.abs(rows).max() <= LARGEST_VALUE:
            raise CbirError(f"A query vector holds NaN, or a value beyond {LARGEST_VALUE:g}.")
        examples += [Example(f"vector {n}", raw=row.ravel()) for n, row in enumerate(rows)]
    return examples + [Example(_words(text), is_words=True) for text in texts]


def _words(text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise CbirError(f"A text to search by must have some words, not {text!r}.")
    if len(text) > LONGEST_TEXT:
        raise CbirError(f"A text to search by may have {LONGEST_TEXT:,} characters at most.")
    return to_text(text)


def _is_folder(image: Any) -> bool:
    if not isinstance(image, str | os.PathLike):
        return False
    location = Location.of(image)
    if location.is_local:
        return os.path.isdir(location.url)  # noqa: PTH112 - never raises
    # A web server offers any page as a folder, and asking costs a request.
    if is_image_name(location.path()) or location.url.startswith(WEB):
        return False
    with location.faults():
        return bool(location.fs.isdir(location.path()))


def _in_folder(folder: Place) -> list[Example]:
    source = open_tree(folder)
    listing = source.list(Patterns())
    for path, reason in listing.unlisted.items():
        raise CbirError(f"Cannot list {path} in {source}: {reason}.")
    if not len(listing.files):
        raise CbirError(f"Found no images in {source} to use as queries.")
    typed = name_of(folder, 0).partition("?")[0] if "://" in str(source) else name_of(folder, 0)
    return [
        Example(f"{typed.rstrip('/')}/{path}", image=_Listed(source, path))
        for path in listing.files["path"].to_pylist()
    ]


def _stored_file(snapshot: Snapshot, path: str) -> bytes:
    try:
        return snapshot.read_file(path)
    except OSError as error:
        raise CbirError(f"Cannot read {path} from the source: {why(error)}.") from None


def name_of(image: Any, number: int) -> str:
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

"""What a file's EXIF tags tell: how it is turned, when it was taken, and by which camera."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = tuple(_UPRIGHT[number] for number in (5, 6, 7, 8))
_MOMENT = re.compile(r"(\d{4})\D(\d\d?)\D(\d\d?)(?:\D(\d\d?)\D(\d\d?)(?:\D(\d\d?))?)?")
_LONGEST_NAME = 100
Tag = ExifTags.Base


@contextmanager
def _despite_garbage() -> Iterator[None]:
    """Viewers show a picture whose EXIF block is garbage."""
    try:
        yield
    except Warning:  # The calling program has made it an error.
        raise
    except Exception:
        pass


def tags_of(holder: Image.Image | Image.Exif | bytes | None) -> Image.Exif:
    """Those of a Pillow image, or those in a TIFF's bytes."""
    if isinstance(holder, Image.Exif):
        return holder
    tags = Image.Exif()
    with _despite_garbage():
        if isinstance(holder, Image.Image):
            return holder.getexif()
        if holder:
            tags.load(holder)
    return tags


def upright_turn(tags: Image.Exif) -> Image.Transpose | None:
    with _despite_garbage():
        return _UPRIGHT.get(tags.get(Tag.Orientation, 1))
    return None


def taken(tags: Image.Exif) -> datetime | None:
    """By the camera's clock, in no zone. The tag DateTime is no use, since editors rewrite it."""
    with _despite_garbage():
        shot: Any = tags.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in tags else {}
        for time, fraction in (
            (Tag.DateTimeOriginal, Tag.SubsecTimeOriginal),
            (Tag.DateTimeDigitized, Tag.SubsecTimeDigitized),
        ):
            if parts := _MOMENT.match(_text(shot.get(time) or tags.get(time))):
                digits = re.sub(r"\D.*", "", _text(shot.get(fraction) or tags.get(fraction)))
                numbers: list[Any] = [int(part or 0) for part in parts.groups()]
                with suppress(ValueError):  # A clock that was never set gives zeros.
                    return datetime(*numbers).replace(microsecond=int(digits[:6].ljust(6, "0")))
    return None


def camera(tags: Image.Exif) -> str | None:
    """The model, after the maker unless it names that itself."""
    with _despite_garbage():
        maker, model = _text(tags.get(Tag.Make)), _text(tags.get(Tag.Model))
        words = [w for w in re.findall(r"\w+", maker.lower()) if w in model.lower().split()[:1]]
        return (model if words else f"{maker} {model}").strip()[:_LONGEST_NAME] or None
    return None


def _text(value: object) -> str:
    """Pillow reads a tag's text as Latin-1, though what is not ASCII is mostly UTF-8."""
    raw = value.encode("latin-1", "replace") if isinstance(value, str) else value
    if not isinstance(raw, bytes):
        return ""
    return " ".join(raw.partition(b"\0")[0].decode("utf-8", "replace").split())

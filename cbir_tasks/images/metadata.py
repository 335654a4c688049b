"""What a file's EXIF block tells: how it is turned, when it was taken, and by which camera.

The few tags are found here. Pillow would decode all, which takes half as long as a small photo.
"""

import re
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

Tags = dict[int, Any]
"""Texts as bytes, and numbers."""
Tag = ExifTags.Base

UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = tuple(UPRIGHT[number] for number in (5, 6, 7, 8))
_TIMES = (
    (Tag.DateTimeOriginal, Tag.SubsecTimeOriginal),
    (Tag.DateTimeDigitized, Tag.SubsecTimeDigitized),
)
"""The tag DateTime is no use, since editors rewrite it."""
_WANTED = {Tag.Orientation, Tag.Make, Tag.Model, Tag.ExifOffset, *_TIMES[0], *_TIMES[1]}
_NUMBERS = {3: "H", 4: "I", 13: "I", 16: "Q", 18: "Q"}
"""By TIFF's code for their type. Any other is taken for text."""
_MOMENT = re.compile(r"(\d{4})\D(\d\d?)\D(\d\d?)(?:\D(\d\d?)\D(\d\d?)(?:\D(\d\d?))?)?")
_LONGEST_TEXT = 100


def read_tags(block: bytes | None) -> Tags:
    """From an EXIF block or a whole TIFF. Viewers show a picture whose block is garbage."""
    tags: Tags = {}
    if block:
        block = block.removeprefix(b"Exif\0\0")
        order, big = "<" if block[:2] == b"II" else ">", b"+" in block[2:4]
        with suppress(struct.error, TypeError, OverflowError):
            (start,) = struct.unpack_from(order + ("8xQ" if big else "4xI"), block)
            _read_directory(block, start, order, big, tags)
            _read_directory(block, tags.get(Tag.ExifOffset), order, big, tags)
    return tags


def _read_directory(block: bytes, start: Any, order: str, big: bool, tags: Tags) -> None:
    counter, offset, entry = ("Q", "Q", "HHQ8s") if big else ("H", "I", "HHI4s")
    (count,) = struct.unpack_from(order + counter, block, start)
    start += struct.calcsize(counter)
    entries = block[start : start + min(count, 2**16) * struct.calcsize(order + entry)]
    for tag, kind, length, value in struct.iter_unpack(order + entry, entries):
        if tag not in _WANTED:
            continue
        if kind in _NUMBERS:
            (value,) = struct.unpack_from(order + _NUMBERS[kind], value)
        elif length > len(value):
            (place,) = struct.unpack(order + offset, value)
            value = block[place : place + min(length, _LONGEST_TEXT)]
        tags.setdefault(tag, value)


def taken(tags: Tags) -> datetime | None:
    """By the camera's clock, in no zone."""
    for time, fraction in _TIMES:
        if time in tags and (parts := _MOMENT.match(_text(tags[time]))):
            numbers: list[Any] = [int(part or 0) for part in parts.groups()]
            digits = re.sub(r"[^0-9].*", "", _text(tags.get(fraction)))[:6].ljust(6, "0")
            with suppress(ValueError):  # A clock that was never set gives zeros.
                return datetime(*numbers).replace(microsecond=int(digits))
    return None


def camera(tags: Tags) -> str | None:
    """The model, after the maker unless it names that itself."""
    maker, model = _text(tags.get(Tag.Make)), _text(tags.get(Tag.Model))
    if maker and model and model.lower().split()[0] in re.findall(r"\w+", maker.lower()):
        return model
    return f"{maker} {model}".strip() or None


def _text(value: object) -> str:
    if not isinstance(value, bytes):
        return ""
    return " ".join(value.partition(b"\0")[0].decode(errors="replace").split())

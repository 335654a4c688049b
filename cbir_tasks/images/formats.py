"""Open a file with the library that reads its format rightly."""

import io
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from PIL import Image

from ..errors import BadImageError
from .deep import in_full_depth
from .limits import check_pixels
from .metadata import read_tags
from .quiet import NoisyError
from .samples import Samples

Opened = Image.Image | Samples

# Naming the formats keeps Pillow from handing a mislabelled file to Ghostscript.
_PLUGINS = ("Jpeg", "Png", "Gif", "Bmp", "Ppm", "Tiff", "WebP", "Avif", "Jpeg2K")
_REGISTERED_AS = {"Jpeg2K": "JPEG2000"}
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_XL = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_OTHER_THINGS = {
    rb"\0+$": "it starts with nothing but zeros",
    rb"\s*<(?i:!doctype html|html)": "it is a web page",
    rb"\s*<(\?xml|svg)": "it is XML or SVG",
    rb"version https://git-lfs": "it is a Git LFS pointer, whose file was not fetched",
    rb"%PDF": "it is a PDF",
    rb"PK\x03\x04": "it is a zip archive",
    rb"(?s)....ftyp(qt  |mp4|isom)": "it is a video",
}


def open_image(data: bytes, max_pixels: int, zoom: float, muted: bool) -> tuple[Opened, bytes]:
    """The picture, and the bytes that it is read from, which may have been unpacked from `data`.

    A RAW file gives at least `zoom` times a working image's size. Unless this process is `muted`,
    a file whose decoder may print raises NoisyError.
    """
    if data.startswith(_JPEG_XL):
        from .jpeg_xl import as_jpeg, read_jpeg_xl

        if not (jpeg := as_jpeg(data, max_pixels)):
            return read_jpeg_xl(data, max_pixels), data
        data = jpeg
    if is_tiff(data):
        from .tiff import may_be_raw, read_tiff

        raw = _raw(data, max_pixels, zoom, muted) if may_be_raw(data) else None
        if samples := raw or read_tiff(data, max_pixels):
            return samples, data
        if not muted:
            raise NoisyError
    if image := open_with_pillow(data):
        check_pixels(*image.size, max_pixels)
        if is_tiff(data):
            image.info["tags"] = read_tags(data)
        return in_full_depth(image, data), data
    if samples := _raw(data, max_pixels, zoom, muted):
        return samples, data
    kinds = (words for start, words in _OTHER_THINGS.items() if re.match(start, data[:1024]))
    raise BadImageError(": ".join(["not an image in a supported format", *kinds]))


def is_tiff(data: bytes) -> bool:
    return data.startswith(_TIFF)


def open_with_pillow(data: bytes) -> Image.Image | None:
    """As `Image.open`, but without its limit on pixels.

    That limit refuses phone photos, and could only be raised for the whole process.
    """
    for name in _PLUGINS:
        kind, factory, accepts = _plugin(name)
        if accepts and accepts(data[:16]) is True:
            try:
                image: Image.Image = factory(io.BytesIO(data), "")
                return image
            except SyntaxError as error:  # This is how a plugin says that a file is not for it.
                if name != "Avif":  # Its brands are also those of HEIC.
                    raise BadImageError(f"a {kind} whose header cannot be read: {error}") from None
    import pillow_heif

    if pillow_heif.is_supported(data):
        with suppress(SyntaxError):
            return pillow_heif.HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
        raise BadImageError("a HEIC or AVIF whose header cannot be read")
    return None


@cache
def _plugin(name: str) -> tuple[str, Any, Any]:
    """A format's name, and its functions that open a file and that know one by its start."""
    import_module(f"PIL.{name}ImagePlugin")
    kind = _REGISTERED_AS.get(name, name.upper())
    return kind, *Image.OPEN[kind]


def _raw(data: bytes, max_pixels: int, zoom: float, muted: bool) -> Samples | None:
    from .raw import read_raw

    return read_raw(data, max_pixels, zoom, muted)

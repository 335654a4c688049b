"""Small JPEGs of images, for reports and pages."""

import io

from PIL import Image

from ..errors import CbirError
from ..kernels.arrays import Pixels
from ..sources.kinds import open_source
from .decoding import decode


def small_jpeg(pixels: Pixels, side: int) -> bytes:
    """The pixels, reduced to fit a square of this side."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def source_pixels(source: str | None, path: str) -> Pixels | None:
    """The working image of a source's file; None where there is no source, or it is offline."""
    if source is None or ".." in path.split("/"):
        return None
    try:
        return decode(open_source(source).read(path)).pixels
    except (OSError, CbirError):
        return None


def thumbnail(source: str | None, path: str, side: int = 160) -> bytes | None:
    pixels = source_pixels(source, path)
    return None if pixels is None else small_jpeg(pixels, side)

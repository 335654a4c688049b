"""Small JPEGs of images, for reports and pages."""

import io
from collections.abc import Callable

from PIL import Image

from ..errors import CbirError
from ..kernels.arrays import Pixels
from .decoding import decode


def small_jpeg(pixels: Pixels, side: int) -> bytes:
    """The pixels, reduced to fit a square of this side."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def source_pixels(read: Callable[[str], bytes], path: str) -> Pixels | None:
    """The working image of the file that `read` gives; None if it is not to be had."""
    try:
        return decode(read(path)).pixels
    except (OSError, CbirError):
        return None


def thumbnail(read: Callable[[str], bytes], path: str, side: int = 160) -> bytes | None:
    pixels = source_pixels(read, path)
    return None if pixels is None else small_jpeg(pixels, side)

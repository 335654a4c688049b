"""Decode JPEGs, and tell those that bend the standard from those that have lost pixels."""

import io
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from ..errors import BadImageError
from ..kernels.arrays import Pixels

_END, _ZEROS = b"\xff\xd9", bytes(512)
_MOST_LOST = 1 / 32
"""The share of its rows that a picture may lack. Some cameras leave out the last few blocks."""


def jpeg_pixels(image: Image.Image, data: bytes, factor: int) -> Pixels | Image.Image:
    """The picture, reduced by this factor. `image` has just been opened from `data`.

    Both libraries use libjpeg-turbo and give the same pixels. simplejpeg is a third faster, since
    it writes straight into an array, but it refuses the files that bend the standard.
    """
    width, height = (-(-side // factor) for side in image.size)
    if image.mode in ("RGB", "L"):
        with suppress(ValueError):
            colors = "RGB" if image.mode == "RGB" else "GRAY"
            pixels: Pixels = simplejpeg.decode_jpeg(
                data, colors, min_width=width, min_height=height
            )
            if pixels.shape[:2] == (height, width):
                return pixels if image.mode == "RGB" else Image.fromarray(pixels[..., 0])
    start = image.fp.tell()  # type: ignore[attr-defined]
    _refuse_lost_pixels(data, start, image.mode)
    whole = JpegImagePlugin.JpegImageFile(io.BytesIO(data + _END))
    whole.draft(None, (image.width // factor, image.height // factor))
    whole.load()
    return whole


def _refuse_lost_pixels(data: bytes, start: int, mode: str) -> None:
    """libjpeg makes up what is missing, and only warns. The coded pixels begin at `start`."""
    end = data.find(_END, start)
    coded = data[:end] if end >= 0 else data
    if not (warning := _warning(coded, mode)).startswith("Corrupt"):
        if end < 0 and warning:  # It warns only once, so here Pillow must find the end.
            JpegImagePlugin.JpegImageFile(io.BytesIO(data)).load()
        return
    # Zeros are valid codes, and may also be padding after a whole picture.
    if (zeros := coded.find(_ZEROS, start)) >= 0 and _is_short(_warning(coded[: zeros + 8], mode)):
        raise BadImageError(f"corrupt: it has zeros in place of pixels from byte {zeros:,}")
    if _is_short(warning) and (end < 0 or _lost_share(coded, mode) > _MOST_LOST):
        raise BadImageError("truncated: the file ends before the picture does")


def _small(coded: bytes, mode: str, strict: bool) -> Pixels:
    colors = "CMYK" if mode == "CMYK" else "GRAY"
    return np.asarray(simplejpeg.decode_jpeg(coded + _END, colors, min_width=1, strict=strict))


def _warning(coded: bytes, mode: str) -> str:
    """libjpeg's first complaint, if it has one."""
    try:
        _small(coded, mode, strict=True)
    except ValueError as error:
        return str(error)
    return ""


def _is_short(warning: str) -> bool:
    return "premature end" in warning or "found marker 0xd9" in warning


def _lost_share(coded: bytes, mode: str) -> float:
    """Of the rows. libjpeg fills them with middle gray."""
    filled = (_small(coded, mode, strict=False) == 128).all(axis=(1, 2))
    return float(np.logical_and.accumulate(filled[::-1]).mean())

"""Camera RAW files, through LibRaw: by the camera's own preview, where that is large enough."""

import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
import rawpy
from PIL import Image, JpegImagePlugin

from ..errors import BadImageError
from .jpeg import jpeg_pixels
from .limits import check_pixels, room
from .metadata import Tag, Tags, read_tags
from .quiet import NoisyError
from .samples import Samples

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
"""EXIF's number for each of LibRaw's."""


def read_raw(data: bytes, max_pixels: int, zoom: float, muted: bool) -> Samples | None:
    """The picture at `zoom` times a working image's size or more. None if LibRaw refuses it."""
    with rawpy.RawPy() as raw:
        try:
            raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawError:
            return None
        sizes = raw.sizes
        check_pixels(sizes.width, sizes.height, max_pixels)
        pixels, preview = _preview(raw, max_pixels, zoom)
        info: dict[str, Any] = {"tags": _tags(data, preview, sizes.flip), "unseen": "sensor data"}
        if pixels is None:
            if not muted:
                raise NoisyError
            pixels = _developed(raw, half=room(sizes.width, sizes.height) >= 2 * zoom)
        elif preview:
            info["icc_profile"] = preview.info.get("icc_profile")
    return Samples.of(pixels, format="RAW", info=info | {"size": (sizes.width, sizes.height)})


def _preview(raw: Any, max_pixels: int, zoom: float) -> tuple[Any, Image.Image | None]:
    """The preview's pixels if it is sound and large enough, and the preview if it is a JPEG."""
    image = None
    with suppress(rawpy.LibRawError, BadImageError, SyntaxError, OSError):
        kind, content = raw.extract_thumb()
        if kind != rawpy.ThumbFormat.JPEG:
            return content if room(*content.shape[:2]) >= zoom else None, None
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        check_pixels(*image.size, max_pixels)
        if factors := [f for f in (8, 4, 2, 1) if room(*image.size) >= f * zoom]:
            return np.asarray(jpeg_pixels(image, content, factors[0])), image
    return None, image


def _developed(raw: Any, half: bool) -> Any:
    try:
        return raw.postprocess(half_size=half, use_camera_wb=True, user_flip=0)
    except rawpy.LibRawError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise BadImageError(
            f"its sensor data is truncated, corrupt or of an unknown kind: {cause}"
        ) from None


def _tags(data: bytes, preview: Image.Image | None, flip: int) -> Tags:
    """The file's own, wherever its kind keeps them, with the turn that LibRaw has found."""
    tags = read_tags(preview.info.get("exif") if preview else None)
    if data[:2] in (b"II", b"MM"):  # Olympus and Panasonic only change TIFF's number.
        tags |= read_tags(data)
    for box in re.finditer(rb"CMT[12](?=II\*)", data[: 2**16]):  # Canon's CR3 has small TIFFs.
        tags |= read_tags(data[box.end() : box.end() + 2**16])
    return tags | {Tag.Orientation: _ORIENTATIONS[flip & 7]}

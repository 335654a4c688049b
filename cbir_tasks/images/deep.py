"""Samples of more than 8 bits in PNG, PNM and JPEG 2000, of which Pillow keeps only the top."""

import re

import numpy as np
from PIL import Image

from .quiet import quiet_logs
from .samples import Samples

_PNM_HEADER = re.compile(rb"P[56](?:(?:\s|#.*)+(\d+)){3}\s")


def bit_depth(image: Image.Image, data: bytes) -> int:
    """Of a sample. Pillow's mode does not tell it for color, so the header has to."""
    match image.format:
        case "PNG":
            return data[24]
        case "AVIF" | "HEIF" if (box := data.find(b"pixi")) >= 0:
            return data[box + 9]
        case "JPEG2000":
            return data[data.find(b"\xff\x4f\xff\x51") + 42] % 128 + 1
        case "PPM" if header := _PNM_HEADER.match(data[:4096]):
            return int(header[1]).bit_length()
    return 32 if image.mode[0] in "IF" else int(image.info.get("bit_depth", 8))


def in_full_depth(image: Image.Image, data: bytes) -> Image.Image | Samples:
    """The picture that Pillow has just opened, or its samples if they are deep."""
    if image.format not in ("PNG", "JPEG2000", "PPM") or bit_depth(image, data) <= 8:
        return image
    if image.format != "PPM":
        import imagecodecs

        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        with quiet_logs():
            values = decode(data)
    elif header := _PNM_HEADER.match(data[:4096]):
        shape = image.height, image.width, len(image.getbands())
        values = np.frombuffer(data, ">u2", np.prod(shape), header.end()).reshape(shape)
    else:
        values = np.asarray(image)
    return Samples.of(values, format=image.format, info=image.info | {"unseen": "more than 8 bits"})

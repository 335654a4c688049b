"""From any of Pillow's modes to opaque sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms


def made_opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(image, mask=image)
        return white
    if image.mode in ("RGB", "L", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def in_srgb(image: Image.Image, profile: object) -> Image.Image:
    if transform := srgb_transform(profile, image.mode):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=32)
def srgb_transform(profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From a profile to sRGB; None if the profile is unusable or is sRGB itself."""
    if not isinstance(profile, bytes):
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        cube = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
        moved = np.asarray(transform.apply(Image.fromarray(cube)), np.int16) - cube
        if np.abs(moved).max() <= 1:
            return None
    return transform

"""The one decoder: a file's bytes to the upright sRGB pixels that a viewer would show."""

import io
import pickle
import subprocess
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from ..errors import BadImageError
from ..kernels.arrays import Array, Pixels
from ..runtime.children import start_module
from ..sources.limits import too_large
from .crops import Box
from .formats import open_image
from .limits import MAX_PIXELS

SHORT_SIDE, LONG_SIDE = 256, 384

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class WorkingImage(NamedTuple):
    """Pixels, `rows x columns x 3`, and the upright size of the file that they came from."""

    pixels: Pixels
    width: int
    height: int


def decode(
    data: bytes, crop: Box | None = None, max_pixels: int = MAX_PIXELS, zoom: int = 1
) -> WorkingImage:
    """Decode a file to its working image, or raise BadImageError with the reason.

    The image is halved for as long as its sides stay at least `zoom` times 256 and 384. `crop` is
    left, top, right and bottom as fractions of the upright picture, and is cut before reducing.
    """
    try:
        return decode_here(data, crop, max_pixels, zoom)
    except (Image.DecompressionBombError, Warning):
        # The calling program's settings stand in the way, and they are not ours to change.
        return _decode_apart(data, crop, max_pixels, zoom)


def decode_here(data: bytes, crop: Box | None, max_pixels: int, zoom: int = 1) -> WorkingImage:
    """Under this process's settings: its limit for TIFF, GIF and WebP, and its warning filters."""
    if reason := too_large(len(data)) if data else "the file is empty":
        raise BadImageError(reason)
    try:
        image = open_image(data)
        if image.width * image.height > max_pixels:
            raise BadImageError(f"over the limit of {max_pixels:,} pixels")
        return from_pillow(image, crop, data, zoom)
    except (BadImageError, MemoryError, Image.DecompressionBombError, Warning):
        raise
    except UnidentifiedImageError:
        raise BadImageError("not an image in a supported format") from None
    except Exception as error:  # Each codec has its own ways to say that a file is damaged.
        raise BadImageError(f"cannot be decoded: {error}") from error


def _decode_apart(data: bytes, crop: Box | None, max_pixels: int, zoom: int = 1) -> WorkingImage:
    with start_module(f"{__package__}.lone_decoder", stdout=subprocess.PIPE) as child:
        answer = child.communicate(pickle.dumps((data, crop, max_pixels, zoom)))[0]
    outcome: WorkingImage | Exception = (
        pickle.loads(answer) if answer else BadImageError("crashed the decoder")
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def from_pillow(
    image: Image.Image, crop: Box | None = None, data: bytes | None = None, zoom: int = 1
) -> WorkingImage:
    """The working image of an open picture. Given its file's `data`, it may be altered."""
    left, top, right, bottom = crop or (0, 0, 1, 1)
    kept = min(right - left, bottom - top) / zoom
    (width, height), factor = image.size, _reduction(image.width * kept, image.height * kept)
    pixels: Any = None
    if data is not None and image.format in ("JPEG", "MPO"):
        pixels = jpeg_pixels(image, data, min(factor, 8))
        factor //= min(factor, 8)
    else:
        image.load()  # Some formats turn themselves upright here.
        width, height = image.size
    turn, profile = upright_turn(image), image.info.get("icc_profile")
    if pixels is not None:
        if not (turn is not None or crop or factor > 1 or srgb_transform(profile, "RGB")):
            return WorkingImage(pixels, width, height)
        image = Image.fromarray(pixels)
    image = made_opaque(in_eight_bits(image))
    if factor > 1:
        image = image.reduce(factor)
    image = in_srgb(image, profile)
    if turn is not None:
        image = image.transpose(turn)
        if turn in (_UPRIGHT[5], _UPRIGHT[6], _UPRIGHT[7], _UPRIGHT[8]):
            width, height = height, width
    if crop:
        x, y = int(left * image.width), int(top * image.height)
        box = x, y, max(x + 1, round(right * image.width)), max(y + 1, round(bottom * image.height))
        image = image.crop(box)
        image = image.reduce(_reduction(image.width / zoom, image.height / zoom))
    return WorkingImage(np.asarray(image), width, height)


def from_array(array: Array, crop: Box | None = None, zoom: int = 1) -> WorkingImage:
    """The working image of a gray, RGB or RGBA array: integers, or floats from 0 to 1."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise BadImageError(
            f"an image array is rows x columns, with 1, 3 or 4 channels last, not {array.shape}"
        )
    return from_pillow(Image.fromarray(_scale_samples(array)), crop, zoom=zoom)


def jpeg_pixels(image: Image.Image, data: bytes, factor: int) -> Pixels | None:
    """Reduced pixels of a sound color JPEG; or None, with Pillow set to reduce likewise.

    Both use libjpeg-turbo and give the same pixels. simplejpeg is a third faster, since it writes
    straight into an array, but it refuses the files that bend the standard.
    """
    if image.mode == "RGB":
        width, height = (-(-side // factor) for side in image.size)
        with suppress(ValueError):
            pixels: Pixels = simplejpeg.decode_jpeg(data, min_width=width, min_height=height)
            if pixels.shape == (height, width, 3):
                return pixels
    image.draft(None, (image.width // factor, image.height // factor))
    return None


def _reduction(width: float, height: float) -> int:
    room = min(min(width, height) / SHORT_SIDE, max(width, height) / LONG_SIDE)
    return 1 << max(int(room).bit_length() - 1, 0)


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Warning:
        raise
    except Exception:  # Viewers show a picture whose EXIF block is garbage.
        return None


def in_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode[0] not in "IF":
        return image
    samples = np.asarray(image)
    gray = _scale_samples(samples)
    if "transparency" in image.info:
        gray[samples == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def _scale_samples(samples: Array) -> Pixels:
    """To 8 bits. Instruments often fill only the low 12 of 16 bits, which would look black."""
    if samples.dtype == np.uint8:
        return samples
    low, high = samples.min(), samples.max()
    if samples.dtype.kind in "iu" and low >= 0 and high < 65536:
        depth = next(bits for bits in (8, 12, 16) if int(high) < 1 << bits)
        return (samples >> (depth - 8)).astype(np.uint8)
    if not (low >= 0 and high <= 255):
        raise BadImageError(
            f"samples from {low} to {high} have no agreed range; save it with 8 or 16 bits"
        )
    # Resampling leaves floats that were scaled to 1 a little above it.
    scaled: Array = samples * (255.0 if high < 2 else 1.0)
    return np.minimum(scaled + 0.5, 255).astype(np.uint8)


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

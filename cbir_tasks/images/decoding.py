"""The one decoder: a file's bytes to the upright sRGB pixels that a viewer would show."""

import pickle
import subprocess
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..errors import BadImageError
from ..kernels.arrays import Array, Pixels
from ..runtime.children import start_module
from ..sources.limits import too_large
from . import metadata
from .colors import in_srgb, made_opaque, srgb_transform
from .crops import Box
from .formats import Opened, open_image
from .jpeg import jpeg_pixels
from .limits import MAX_PIXELS, room
from .png import without_long_metadata
from .quiet import NoisyError
from .ranges import Range
from .samples import Samples

_STRETCH_PIXELS = 2**20


class WorkingImage(NamedTuple):
    """Pixels, `rows x columns x 3`, and what their file tells: its upright size and its shot."""

    pixels: Pixels
    width: int
    height: int
    taken: datetime | None = None
    camera: str | None = None


def decode(
    data: bytes, crop: Box | None = None, max_pixels: int = MAX_PIXELS, zoom: int = 1
) -> WorkingImage:
    """Decode a file to its working image, or raise BadImageError with the reason.

    The image is halved for as long as its sides stay at least `zoom` times 256 and 384. `crop` is
    left, top, right and bottom as fractions of the upright picture, and is cut before reducing.
    """
    try:
        return decode_here(data, crop, max_pixels, zoom, muted=False)
    except Image.DecompressionBombError, Warning, NoisyError:
        # The calling program's settings and its terminal are not ours to change.
        return _decode_apart(data, crop, max_pixels, zoom)


def decode_here(
    data: bytes, crop: Box | None, max_pixels: int, zoom: int, muted: bool
) -> WorkingImage:
    """Under this process's settings: its limit for GIF and WebP, and its warning filters."""

    def read(data: bytes) -> WorkingImage:
        image, data = open_image(data, max_pixels, zoom / _kept(crop), muted)
        return working_image(image, crop, data, zoom)

    return with_reasons(read, data)


def with_reasons[Result](read: Callable[[bytes], Result], data: bytes) -> Result:
    """`read(data)`, with the faults of a file as BadImageError."""
    if reason := too_large(len(data)) if data else "the file is empty":
        raise BadImageError(reason)
    try:
        try:
            return read(data)
        except ValueError as error:
            if "MAX_TEXT" not in str(error):
                raise
        return read(without_long_metadata(data))
    except BadImageError, MemoryError, Image.DecompressionBombError, Warning, NoisyError:
        raise
    except Exception as error:  # Each codec has its own ways to say that a file is damaged.
        raise BadImageError(f"cannot be decoded: {str(error) or repr(error)}") from error


def _decode_apart(data: bytes, crop: Box | None, max_pixels: int, zoom: int) -> WorkingImage:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with start_module(f"{__package__}.lone_decoder", **pipes) as child:
        answer = child.communicate(pickle.dumps((data, crop, max_pixels, zoom)))[0]
    outcome: WorkingImage | Exception = (
        pickle.loads(answer) if answer else BadImageError("crashed the decoder")
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def working_image(
    image: Opened, crop: Box | None = None, data: bytes | None = None, zoom: int = 1
) -> WorkingImage:
    """Of an open picture. `data` is its file, if it has just been opened from that."""
    shrink = _kept(crop) / zoom
    factor = _reduction(image.size[0] * shrink, image.size[1] * shrink)
    pixels, done = loaded(image, data, min(factor, 8))
    (tags, turn), profile, factor = tags_in(image), image.info.get("icc_profile"), factor // done
    width, height = image.info["size"] if image.format == "RAW" else image.size
    if turn in metadata.SIDEWAYS:
        width, height = height, width
    facts = (
        width,
        height,
        *((metadata.taken(tags), metadata.camera(tags)) if tags else (None, None)),
    )
    if isinstance(pixels, np.ndarray):
        if not (turn is not None or crop or factor > 1 or srgb_transform(profile, "RGB")):
            return WorkingImage(pixels, *facts)
        pixels = Image.fromarray(pixels)
    shown = in_srgb(_reduced(pixels, factor), profile)
    if turn is not None:
        shown = shown.transpose(turn)
    if crop:
        left, top, right, bottom = crop
        x, y = int(left * shown.width), int(top * shown.height)
        box = x, y, max(x + 1, round(right * shown.width)), max(y + 1, round(bottom * shown.height))
        shown = shown.crop(box)
        shown = shown.reduce(_reduction(shown.width / zoom, shown.height / zoom))
    return WorkingImage(np.asarray(shown), *facts)


def loaded(image: Opened, data: bytes | None, factor: int) -> tuple[Opened | Pixels, int]:
    """The decoded picture, and by how much it is reduced. Only a JPEG takes up that `factor`."""
    if isinstance(image, Samples):
        return image, 1
    if data is not None and image.format in ("JPEG", "MPO"):
        return jpeg_pixels(image, data, factor), factor
    image.load()  # Some formats turn themselves upright here.
    if image.mode[0] in "IF":
        return Samples.of(np.asarray(image), no_data=image.info.get("transparency")), 1
    return image, 1


def tags_in(image: Opened) -> tuple[metadata.Tags, Image.Transpose | None]:
    """The tags of a picture that has been `loaded`, and the turn that makes it upright."""
    tags = image.info.get("tags") or metadata.read_tags(image.info.get("exif"))
    if isinstance(image, Samples):
        return tags, metadata.UPRIGHT.get(tags.get(metadata.Tag.Orientation, 1))
    try:  # Pillow also looks in XMP, and knows which formats have turned themselves.
        return tags, metadata.UPRIGHT.get(image.getexif().get(metadata.Tag.Orientation, 1))
    except Warning:
        raise
    except Exception:  # Viewers show a picture whose EXIF block is garbage.
        return tags, None


def from_array(array: Array, crop: Box | None = None, zoom: int = 1) -> WorkingImage:
    """The working image of a gray, RGB or RGBA array: integers, or floats up to 1 or to 255."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise BadImageError(
            f"an image array is rows x columns, with 1, 3 or 4 channels last, not {array.shape}"
        )
    given = None
    if array.dtype.kind not in "iu":  # Unlike a file's, their range is agreed.
        low, high = array.min(), array.max()
        if not (low >= 0 and high <= 255):
            raise BadImageError(f"an array of floats must lie from 0 to 1, not {low} to {high}")
        given = Range(0, 1 if high < 2 else 255)
    return working_image(Samples.of(array, given_range=given), crop, zoom=zoom)


def _reduced(image: Opened, factor: int) -> Image.Image:
    """Opaque and smaller. It takes a stretch of rows at a time, so as to copy no large picture."""
    if isinstance(image, Image.Image) and (factor == 1 or _is_plain(image)):
        return made_opaque(image) if factor == 1 else image.reduce(factor)
    (width, height), whole = image.size, None
    step = factor * max(1, _STRETCH_PIXELS // (width * factor))
    for top in range(0, height, step):
        bottom = min(top + step, height)
        rows = (
            image.rows(top, bottom)
            if isinstance(image, Samples)
            else image.crop((0, top, width, bottom))
        )
        small = made_opaque(rows).reduce(factor)
        if whole is None:
            whole = Image.new(small.mode, (small.width, -(-height // factor)))
        elif whole.mode != small.mode:  # Only some stretches of a gray picture have no data.
            whole = whole.convert("RGB")
        whole.paste(small, (0, top // factor))
    if whole is None:
        raise BadImageError("the picture has no pixels")
    return whole


def _is_plain(image: Image.Image) -> bool:
    return image.mode in ("RGB", "L", "CMYK") and not image.has_transparency_data


def _kept(crop: Box | None) -> float:
    left, top, right, bottom = crop or (0, 0, 1, 1)
    return min(right - left, bottom - top)


def _reduction(width: float, height: float) -> int:
    return 1 << max(int(room(width, height)).bit_length() - 1, 0)

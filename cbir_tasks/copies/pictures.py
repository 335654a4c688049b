"""A file as it is compared: all of its pixels, and what they leave out."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..descriptors.standard import MINIATURE_SIDE
from ..errors import BadImageError
from ..images.decoding import (
    in_eight_bits,
    in_srgb,
    jpeg_pixels,
    made_opaque,
    srgb_transform,
    upright_turn,
)
from ..images.formats import open_image
from ..images.limits import MAX_PIXELS
from ..kernels.arrays import Array

_RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
    *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2"),
    *(".srf", ".srw", ".x3f"),
)
_LAYERS_TAG = 37724
_UNTOLD_STEPS = 13.0, 20.0
"""For lossy formats that do not tell how coarse they are: those of a JPEG of quality 50."""


@dataclass(eq=False)
class Picture:
    """Upright sRGB, with transparent parts on white."""

    gray: Array
    """`rows x columns`, at the file's full size."""
    colors: list[Array]
    """The red and the blue difference, at half that size."""
    alpha: Array | None
    steps: tuple[float, float]
    """How coarsely the file rounds gray and color: its mean steps for low frequencies, or 0."""
    taken: str = ""
    """The camera's time of the shot, if the file has it."""
    wide_gamut: bool = False
    unseen: str = ""
    """What the file holds beyond these pixels, such as more bits or a video."""
    alone: bool = False
    """Whether these pixels do not stand for the file at all, as for pages or sensor data."""
    _halves: list[Array] = field(default_factory=list)

    @property
    def size(self) -> Array:
        """Width and height."""
        return np.array(self.gray.shape[::-1])

    def reduced(self, side: float) -> Array:
        """The gray picture, halved for as long as the root of its area stays at least `side`."""
        self._halves = self._halves or [self.gray]
        while self._halves[-1].size >= 4 * side**2 and min(self._halves[-1].shape) > 3:
            self._halves.append(_half(self._halves[-1]))
        return next((each for each in self._halves[::-1] if each.size >= side**2), self.gray)

    @cached_property
    def miniature(self) -> Array:
        return miniature_of(self.reduced(4 * MINIATURE_SIDE))

    @cached_property
    def is_drawing(self) -> bool:
        """Whether most pixels are just as their neighbors, as in icons and diagrams."""
        plane = self.gray if self.alpha is None else self.alpha
        lossless = not self.steps[0] or self.alpha is not None
        return lossless and bool((plane[1:] == plane[:-1]).mean() > 0.7)


def read_picture(data: bytes, path: str) -> Picture:
    """Decode a file in full, or raise BadImageError."""
    try:
        return _read(open_image(data), data, PurePosixPath(path).suffix.lower())
    except Exception as error:  # Each codec has its own ways to say that a file is damaged.
        raise BadImageError(str(error) or "not an image in a supported format") from error


def _read(image: Any, data: bytes, suffix: str) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise BadImageError(f"over the limit of {MAX_PIXELS:,} pixels")
    tags, profile = getattr(image, "tag_v2", {}), image.info.get("icc_profile")
    is_jpeg, steps, unseen = image.format in ("JPEG", "MPO"), _steps(image, data), ""
    if suffix in _RAW_SUFFIXES or ExifTags.Base.DNGVersion in tags:
        unseen = "sensor data"
    elif not is_jpeg and getattr(image, "n_frames", 1) > 1:
        unseen = "several pages or frames"
    alone, unseen = bool(unseen), unseen or _extras(image, data)
    wide_gamut = image.mode == "CMYK" or srgb_transform(profile, "RGB") is not None
    pixels, alpha = jpeg_pixels(image, data, 1) if is_jpeg else None, None
    if pixels is None:
        image.load()  # Some formats turn themselves upright here.
    turn, taken = upright_turn(image), _taken(image)
    if pixels is None or turn is not None or wide_gamut:
        image = in_eight_bits(image) if pixels is None else Image.fromarray(pixels)
        image = image if turn is None else image.transpose(turn)
        if image.has_transparency_data:
            alpha = np.array(image.convert("RGBA").getchannel("A"))
            alpha = alpha if alpha.min() < 255 else None
        pixels = np.asarray(in_srgb(made_opaque(image), profile))
    gray, *colors = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    return Picture(gray, list(map(_half, colors)), alpha, steps, taken, wide_gamut, unseen, alone)


def miniature_of(gray: Array) -> Array:
    small = cv2.resize(gray, (2 * MINIATURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return _half(cv2.GaussianBlur(small.astype(np.float32), (5, 5), 0))


def _half(plane: Array) -> Array:
    return np.asarray(cv2.resize(plane, [-(-side // 2) for side in plane.shape[::-1]]))


def _steps(image: Any, data: bytes) -> tuple[float, float]:
    if tables := getattr(image, "quantization", None):
        gray, color = (
            sum(sum(table[row : row + 3]) for row in (0, 8, 16)) / 9
            for table in (tables[min(tables)], tables[max(tables)])
        )
        return gray, color
    lossy = (
        image.format in ("AVIF", "HEIF", "JPEG2000")
        or (image.format == "WEBP" and b"VP8L" not in data[:4096])
        or "jpeg" in str(image.info.get("compression"))
        # A full palette was most likely cut down from more colors.
        or (image.mode == "P" and len(image.getcolors()) > 64)
    )
    return _UNTOLD_STEPS if lossy else (0, 0)


def _extras(image: Any, data: bytes) -> str:
    tags = getattr(image, "tag_v2", {})
    if image.mode[0] in "IF" or _bits(image, data) > 8:
        return "more than 8 bits"
    if tags.get(ExifTags.Base.SamplesPerPixel, 1) > len(image.getbands()) or _LAYERS_TAG in tags:
        return "more bands or layers"
    if image.format == "MPO" or image.info.get("depth_images") or image.info.get("aux"):
        return "a second view, a depth map or a gain map"
    if image.format == "JPEG" and not data.endswith(b"\xff\xd9") and b"ftyp" in data:
        return "a video"
    return "a gain map" if image.format == "JPEG" and b"hdrgm:" in data[: 2**17] else ""


def _bits(image: Any, data: bytes) -> int:
    """The depth of a sample. Pillow reads deep color as 8 bits, so the header has to tell."""
    match image.format:
        case "PNG":
            return data[24]
        case "TIFF":
            return int(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, [1])))
        case "AVIF" | "HEIF" if (box := data.find(b"pixi")) >= 0:
            return data[box + 9]
        case "JPEG2000":
            return data[data.find(b"\xff\x4f\xff\x51") + 42] % 128 + 1
        case "PPM":
            return 8 * int(len(data) / (image.width * image.height * len(image.getbands())))
    return int(image.info.get("bit_depth", 8))


def _taken(image: Image.Image) -> str:
    with suppress(Exception):  # Viewers show a picture whose EXIF block is garbage.
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        if moment := tags.get(ExifTags.Base.DateTimeOriginal):
            return f"{moment}.{tags.get(ExifTags.Base.SubsecTimeOriginal, '')}".strip("\0 ")
    return ""

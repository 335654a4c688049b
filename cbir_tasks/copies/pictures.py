"""A file as it is compared: all of its pixels, and what they leave out."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..descriptors.standard import MINIATURE_SIDE
from ..errors import BadImageError
from ..images import metadata
from ..images.colors import in_srgb, made_opaque, srgb_transform
from ..images.decoding import loaded, tags_in, with_reasons
from ..images.deep import bit_depth
from ..images.formats import open_image
from ..images.limits import MAX_PIXELS
from ..images.samples import Samples
from ..kernels.arrays import Array
from ..once import cached_property
from ..sources.limits import RAW_SUFFIXES

_SENSOR, _FRAMES = "sensor data", "several pages or frames"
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
    taken: datetime | None = None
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
        return with_reasons(partial(_read, is_raw=path.lower().endswith(RAW_SUFFIXES)), data)
    except (MemoryError, Image.DecompressionBombError, Warning) as error:
        raise BadImageError(str(error) or "too little memory to decode it") from error


def _read(file: bytes, is_raw: bool) -> Picture:
    # The file was sound when it was indexed, so its decoder has nothing to print.
    image, data = open_image(file, MAX_PIXELS, 1, muted=True)
    unseen = _SENSOR if is_raw else _unseen(image, data)
    profile, steps = image.info.get("icc_profile"), _steps(image, data)
    wide_gamut = image.mode == "CMYK" or srgb_transform(profile, "RGB") is not None
    pixels, alpha = loaded(image, data, 1)[0], None
    tags, turn = tags_in(image)
    if not isinstance(pixels, np.ndarray) or turn is not None or wide_gamut:
        if isinstance(pixels, Samples):
            pixels = pixels.rows(0, pixels.size[1])
        shown = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
        shown = shown if turn is None else shown.transpose(turn)
        if shown.has_transparency_data:
            alpha = np.array(shown.convert("RGBA").getchannel("A"))
            alpha = alpha if alpha.min() < 255 else None
        pixels = np.asarray(in_srgb(made_opaque(shown), profile))
    gray, *colors = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    taken, alone = metadata.taken(tags), unseen in (_SENSOR, _FRAMES)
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
        or image.info.get("lossy")
        or "jpeg" in str(image.info.get("compression"))
        # A full palette was most likely cut down from more colors.
        or (image.mode == "P" and _colors(image) > 64)
    )
    return _UNTOLD_STEPS if lossy else (0, 0)


def _colors(image: Any) -> int:
    return len(np.unique(image.values) if isinstance(image, Samples) else image.getcolors())


def _unseen(image: Any, data: bytes) -> str:
    if isinstance(image, Samples):
        return _FRAMES if "loop" in image.info else str(image.info["unseen"])
    if image.format not in ("JPEG", "MPO") and getattr(image, "n_frames", 1) > 1:
        return _FRAMES
    if bit_depth(image, data) > 8:
        return "more than 8 bits"
    if image.format == "MPO" or image.info.get("depth_images") or image.info.get("aux"):
        return "a second view, a depth map or a gain map"
    if image.format == "JPEG" and not data.endswith(b"\xff\xd9") and b"ftyp" in data:
        return "a video"
    return "a gain map" if image.format == "JPEG" and b"hdrgm:" in data[: 2**17] else ""

"""From pixels to a network's input."""

import numpy as np
from PIL import Image

from ...kernels.arrays import Array, Pixels
from ..resizing import resize
from .layout import Colors, Framing

_LONGEST_ASPECT = 8


def framed(rgb: Pixels, framing: Framing) -> Pixels:
    """The picture at the size of the input."""
    # Enlarging the short side would make a thin strip enormous.
    most = _LONGEST_ASPECT * min(rgb.shape[:2])
    rgb = _middle(rgb, most, most)
    (height, width), size = rgb.shape[:2], framing.resized
    if isinstance(size, int):
        short = min(height, width)
        size = size * width // short, size * height // short
    if framing.resample == "area":
        rgb = resize(np.ascontiguousarray(rgb), *size)
    elif size != (width, height):
        rgb = np.asarray(Image.fromarray(rgb).resize(size, framing.resample))
    return _middle(rgb, *framing.size, framing.rounds)


def as_input(pictures: Array, colors: Colors) -> Array:
    """The float32 input for `pictures x rows x columns x 3` framed pixels."""
    scale, offset = (np.array(v, np.float32)[:, None, None] for v in (colors.scale, colors.offset))
    planes = np.take(pictures.transpose(0, 3, 1, 2), colors.order, axis=1)
    values: Array = planes * scale
    values += offset
    return values.transpose(0, 2, 3, 1) if colors.channels_last else values


def _middle(rgb: Pixels, width: int, height: int, rounds: bool = False) -> Pixels:
    margins = max(rgb.shape[0] - height, 0), max(rgb.shape[1] - width, 0)
    top, left = (round(margin / 2) if rounds else margin // 2 for margin in margins)
    return rgb[top : top + height, left : left + width]

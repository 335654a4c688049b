"""Learn what a transformers image processor does, so that it can be done without transformers.

Each family of processors has its own reading of settings such as `size` and `crop_pct`. So this
module watches what one does to pictures, and finds the plain steps that do the same.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import CbirError
from ...kernels.arrays import Array, Pixels
from .layout import Colors, Framing
from .preprocessing import as_input, framed
from .samples import sample_pictures

Process = Callable[[Pixels], Array]
"""From a picture to `3 x rows x columns`."""

_MOST_LEVELS = 0.5
"""How far an imitation may be off on average, in the levels of an 8-bit pixel."""


def load_processor(folder: Path) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(
        folder, backend="pil", trust_remote_code=False, local_files_only=True
    )


def as_function(processor: Any) -> Process:
    def process(rgb: Pixels) -> Array:
        return np.asarray(processor(Image.fromarray(rgb), return_tensors="pt")["pixel_values"][0])

    return process


def colors_of(process: Process) -> Colors:
    """From the middle of a black picture, a red one, a green one and a blue one."""
    flat = np.vstack([np.zeros(3), 255 * np.eye(3)]).astype(np.uint8)
    planes = np.array([process(np.tile(color, (256, 256, 1))) for color in flat])
    black, *lit = planes[:, :, planes.shape[2] // 2, planes.shape[3] // 2].astype(np.float64)
    steps = (np.array(lit) - black) / 255
    order = np.abs(steps).argmax(axis=0)
    scale = steps[order, range(len(black))]
    return Colors(order=order.tolist(), scale=scale.tolist(), offset=black.tolist())


def framing_of(process: Process, colors: Colors) -> Framing:
    """The resizing and the crop that give what the processor gives."""
    pictures = sample_pictures()
    wanted = [process(picture) for picture in pictures]

    def error(framing: Framing, count: int = len(pictures)) -> float:
        ours = as_input(np.array([framed(each, framing) for each in pictures[:count]]), colors)
        return float(np.abs(ours - wanted[:count]).mean() / np.abs(colors.scale).mean())

    if len({each.shape for each in wanted}) == 1:
        height, width = wanted[0].shape[1:]
        margins = range(max(width, height) // 2)
        sizes: list[tuple[int, int] | int] = [(width + m, height + m) for m in margins]
        sizes += [max(width, height) + m for m in margins]
        framing = partial(Framing, size=(width, height), resample=Image.Resampling.BILINEAR)
        roundings = False, True
        sizes.sort(key=lambda s: min(error(framing(resized=s, rounds=r), 2) for r in roundings))
        finalists = product(sizes[:3], Image.Resampling, roundings)
        best = min((framing(resized=s, resample=f, rounds=r) for s, f, r in finalists), key=error)
        if error(best) <= _MOST_LEVELS:
            return best
    raise CbirError(
        "its preprocessing is more than a resize and a crop to one size. "
        "Give the descriptor a `side`, such as 224, to squeeze each picture into that square"
    )


def squeezing(side: int) -> Framing:
    """The whole picture as a square."""
    return Framing(size=(side, side), resized=(side, side), resample="area")


def plain_colors(mean: Any, std: Any, channels_last: bool = False) -> Colors:
    """For pixels from 0 to 1, less their `mean` and over their `std`."""
    mean, std = np.broadcast_to(mean, 3), np.broadcast_to(std, 3)
    scale, offset = (1 / (255 * std)).tolist(), (-mean / std).tolist()
    return Colors(scale=scale, offset=offset, channels_last=channels_last)

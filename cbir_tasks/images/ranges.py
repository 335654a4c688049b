"""Which samples are black and which are white, in data that is deeper than 8 bits.

Instruments fill only part of what their files can hold: 10, 12 or 14 of 16 bits, or floats of any
size. So white is the least power of 4 that holds all samples but the brightest thousandth.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array, Pixels

_MOST_SAMPLES = 2**20
_OUTLIERS, _FEWEST_OUTLIERS = 0.001, 4
_LEEWAY = 1.1
"""Resampling leaves samples a little beyond white, and below black."""


class Range(NamedTuple):
    black: float
    white: float

    def apply(self, samples: Array) -> Pixels:
        """To 8 bits. What lies beyond the range is clipped, and NaN is black."""
        bits = math.log2(self.white + 1) if self.black == 0 else 0
        if samples.dtype.kind in "iu" and bits >= 8 and bits % 1 == 0:
            shifted: Array = samples >> (int(bits) - 8)
            return shifted.clip(0, 255).astype(np.uint8)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (samples.astype(np.float64) - self.black) * (255 / (self.white - self.black))
        return np.asarray(np.nan_to_num(scaled + 0.5).clip(0, 255), np.uint8)


def some_pixels(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """An even selection of a picture's rows and columns."""
    step = slice(None, None, math.ceil(math.sqrt(math.prod(shape) / _MOST_SAMPLES)))
    return step, step


def range_of(values: Array) -> Range:
    """Of some of a picture's samples. With negative ones, it is the span that they fill."""
    whole = values.dtype.kind in "iu"
    values = values[np.isfinite(values)]
    if not values.size:
        return Range(0, 255)
    spared = min(max(int(values.size * _OUTLIERS), _FEWEST_OUTLIERS), values.size // 4)
    ends = [spared, values.size - 1 - spared]
    low, high = np.partition(values, ends)[ends].tolist()
    if low < min(0, (1 - _LEEWAY) * high):
        return Range(low, high if high > low else 0)
    power = math.ceil(math.log(high / _LEEWAY, 4)) if high > 0 else 0
    if whole or power >= 4:  # Such data counts up to one less.
        return Range(0, 4 ** max(power, 4) - 1)
    return Range(0, 4.0**power)

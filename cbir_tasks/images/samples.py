"""A picture that another library than Pillow has decoded to an array."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from ..kernels.arrays import Array
from ..once import cached_property
from .ranges import Range, range_of, some_pixels


@dataclass(eq=False)
class Samples:
    """It stands in for a Pillow image, and turns into one of 8 bits a stretch at a time."""

    values: Array
    """`rows x columns x bands`."""
    mode: str
    """L, RGB, CMYK, YCbCr, or P with a `palette`."""
    alpha: Array | None = None
    premultiplied: bool = False
    inverted: bool = False
    no_data: float | None = None
    """A pixel that has this value in all bands is transparent, as is one with a NaN."""
    palette: Array | None = None
    given_range: Range | None = None
    format: str = ""
    info: dict[str, Any] = field(default_factory=dict)
    """Pillow's `icc_profile`, its `exif` or else `tags`, and for copies `unseen` and `lossy`."""

    @classmethod
    def of(cls, array: Array, **fields: Any) -> Samples:
        """From gray or RGB, with or without alpha as the last band."""
        values = np.atleast_3d(array)
        colors = 1 if values.shape[2] < 3 else 3
        alpha = values[..., colors] if values.shape[2] > colors else None
        return cls(values[..., :colors], "L" if colors == 1 else "RGB", alpha, **fields)

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def rows(self, top: int, bottom: int) -> Image.Image:
        values = self.values[top:bottom]
        if self.palette is not None:
            pixels, mode = self.palette.take(values[..., 0], axis=0, mode="clip"), "RGB"
        else:
            pixels, mode = self._range.apply(values) if self._range else values, self.mode
        pixels = 255 - pixels if self.inverted else pixels
        image = Image.frombytes(mode, values.shape[1::-1], np.ascontiguousarray(pixels).data)
        alpha = None if self.alpha is None else self._alpha_range.apply(self.alpha[top:bottom])
        if (void := self._void(values)) is not None and void.any():
            alpha = np.where(void, 0, 255 if alpha is None else alpha).astype(np.uint8)
        if alpha is None:
            return image
        bands = *image.convert("RGB").split(), Image.fromarray(alpha)
        return Image.merge("RGBa" if self.premultiplied else "RGBA", bands).convert("RGBA")

    @cached_property
    def _range(self) -> Range | None:
        """None for plain bytes. What is transparent has no say in it."""
        if self.given_range or self.values.dtype == np.uint8:
            return self.given_range
        step = some_pixels(self.values.shape)
        values = self.values[step]
        shown = np.ones(values.shape[:2], bool) if self.alpha is None else self.alpha[step] > 0
        void = self._void(values)
        return range_of(values[shown if void is None else shown & ~void])

    @cached_property
    def _alpha_range(self) -> Range:
        """Alpha has no hot pixels, and its subject may be small, so its largest value decides."""
        assert self.alpha is not None
        if self.alpha.dtype == np.uint8:
            return self.given_range or Range(0, 255)
        return range_of(np.fmax.reduce(self.alpha, axis=None, keepdims=True))

    def _void(self, values: Array) -> Array | None:
        void: Any = np.isnan(values).any(axis=2) if values.dtype.kind == "f" else None
        if self.no_data is not None:
            # The tag is text, whose few digits may not name the very float.
            with np.errstate(over="ignore", invalid="ignore"):
                near = np.isclose(values, np.float64(self.no_data), rtol=1e-6, atol=0).all(axis=2)
            void = near if void is None else void | near
        return None if void is None else np.asarray(void)

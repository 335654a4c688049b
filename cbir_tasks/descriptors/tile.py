"""What a descriptor is given: a rectangle of pixels, and the work already done on it."""

from collections.abc import Callable, Hashable
from typing import Any

import cv2
import numpy as np

from ..kernels.arrays import Pixels
from .resizing import resize


class Tile:
    """What a descriptor is given: a whole image or one tile of it, at least 1 x 1.

    `tile.rgb` is `rows x columns x 3` in sRGB. Its arrays are uint8, contiguous and read-only.

    Example:
        >>> import numpy as np
        >>> cbir.Tile(np.full((4, 6, 3), 255, np.uint8)).gray.shape
        (4, 6)
    """

    def __init__(self, rgb: Pixels) -> None:
        self.rgb = _frozen(rgb)
        self._shared: dict[Hashable, Any] = {}

    @property
    def gray(self) -> Pixels:
        """Rec. 601 luma, `rows x columns`."""
        return self.shared(_gray)

    def shared[Result](self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """`function(self, *arguments)`, computed once for all the descriptors that ask."""
        key = function, arguments
        if key not in self._shared:
            self._shared[key] = function(self, *arguments)
        result: Result = self._shared[key]
        return result


def cut(
    image: Tile, size: tuple[int, int] | None, max_pixels: int | None, grid: tuple[int, int]
) -> list[Tile]:
    """Resize an image, then split it into `grid` rows and columns of tiles, row by row."""
    height, width = image.rgb.shape[:2]
    if size is None:
        scale = min(1.0, (max_pixels / (width * height)) ** 0.5) if max_pixels else 1.0
        size = round(width * scale), round(height * scale)
    rows, columns = grid
    size = max(size[0], columns), max(size[1], rows)
    rgb = image.rgb if size == (width, height) else resize(image.rgb, *size)
    ys = [size[1] * row // rows for row in range(rows + 1)]
    xs = [size[0] * column // columns for column in range(columns + 1)]
    return [
        Tile(rgb[ys[row] : ys[row + 1], xs[column] : xs[column + 1]])
        for row in range(rows)
        for column in range(columns)
    ]


def _gray(tile: Tile) -> Pixels:
    return _frozen(cv2.cvtColor(tile.rgb, cv2.COLOR_RGB2GRAY))


def _frozen(pixels: Any) -> Pixels:
    """One layout for every kernel, so that numba compiles each once."""
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False
    return view

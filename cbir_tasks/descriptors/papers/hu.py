"""Hu's moment invariants (1962)."""

from typing import Any

import cv2
import numpy as np

from ...kernels.arrays import Array
from ..tile import Tile
from .segmentation import prepare


def hu_moments(tile: Tile, binary: bool, log: bool, **preparation: Any) -> Array:
    """The seven invariants of the tile, or of each region, with x to the right and y down.

    Pixels weigh their gray value. With `binary` they weigh 1 inside the region, which for a
    whole tile is what lies above Otsu's threshold. `log` gives `-sign(h) log10 |h|`.
    """
    gray, masks = prepare(tile, **preparation)
    rows = []
    for mask in masks:
        weights: Any = gray
        if mask is not None:
            weights = mask if binary else gray * mask
        elif binary:
            weights = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)[1]
        rows.append(cv2.HuMoments(cv2.moments(weights)).ravel())
    values = np.array(rows)
    if log:
        values = -np.sign(values) * np.log10(np.abs(values) + (values == 0))
    return values

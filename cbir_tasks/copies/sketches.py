"""A picture at a fixed size with its keypoints, by which an edited copy is known."""

from typing import NamedTuple

import cv2
import numpy as np

from ..images.decoding import decode
from ..kernels.arrays import Array
from ..once import cached_property
from .pictures import miniature_of

_SIDE = 256
"""The root of a sketch's area."""
_POINTS, _PATCH, _MARGIN, _GRID = 300, 25, 14, 4


class Keypoints(NamedTuple):
    places: Array
    """`points x 2`: across and down."""
    codes: Array
    """`points x 32` bytes of ORB."""


class Sketch:
    def __init__(self, data: bytes, path: str = "") -> None:
        pixels = decode(data).pixels
        scale = _SIDE / (pixels.shape[0] * pixels.shape[1]) ** 0.5
        size = [min(max(round(side * scale), 2), 8 * _SIDE) for side in pixels.shape[1::-1]]
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        self.colors: Array = cv2.cvtColor(
            cv2.resize(pixels, size, interpolation=method), cv2.COLOR_RGB2YCrCb
        )
        self.gray: Array = cv2.extractChannel(self.colors, 0)

    @cached_property
    def miniature(self) -> Array:
        return miniature_of(self.gray)

    @cached_property
    def keypoints(self) -> Keypoints:
        return _keypoints(self.gray)

    @cached_property
    def mirrored_keypoints(self) -> Keypoints:
        """Those of its mirror image, at their places in the picture itself."""
        places, codes = _keypoints(cv2.flip(self.gray, 1))
        return Keypoints(np.c_[self.gray.shape[1] - 1 - places[:, 0], places[:, 1]], codes)


def _keypoints(gray: Array) -> Keypoints:
    """The strongest corners of each part of the picture, so that a caption cannot take them all."""
    finder = cv2.ORB.create(
        4 * _POINTS, 1.25, 6, _MARGIN, 0, 2, cv2.ORB_FAST_SCORE, _PATCH, fastThreshold=6
    )
    if min(gray.shape) <= 2 * _MARGIN or not (points := finder.detect(gray)):
        return Keypoints(np.empty((0, 2), np.float32), np.empty((0, 32), np.uint8))
    parts = (np.asarray(cv2.KeyPoint.convert(points)) * _GRID // gray.shape[::-1]) @ [1, _GRID]
    order = np.lexsort(([-point.response for point in points], parts))
    ranks = np.arange(len(order)) - np.searchsorted(parts[order], parts[order])
    chosen = np.sort(order[np.argsort(ranks, kind="stable")[:_POINTS]])
    points, codes = finder.compute(gray, [points[number] for number in chosen])
    return Keypoints(np.asarray(cv2.KeyPoint.convert(points)), codes)

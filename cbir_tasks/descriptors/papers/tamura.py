"""Coarseness, contrast and directionality of Tamura, Mori and Yamawaki (1978)."""

from typing import Any

import cv2
import numpy as np
from numpy import int32

from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from ..counting import count_bytes
from ..tile import Tile
from .segmentation import prepare

_NO_EDGE = 255


def tamura(tile: Tile, scales: int, bins: int, threshold: float, **preparation: Any) -> Array:
    """The three features of the tile, or of each region. Borders repeat the outermost pixels."""
    gray, masks = prepare(tile, **preparation)
    side = 1 << scales
    padded = cv2.copyMakeBorder(gray, side, side, side, side, cv2.BORDER_REPLICATE)
    maps = _best_scales(cv2.integral(padded), scales), gray, _edge_bins(gray, bins, threshold)
    rows = []
    for mask in masks:
        inside = ... if mask is None else mask.view(bool)
        sizes, levels, edges = (count_bytes(values[inside].ravel()) for values in maps)
        coarseness = np.average(2.0 ** np.arange(scales + 1), weights=sizes[: scales + 1])
        rows.append([coarseness, _contrast(levels), _directionality(edges[:bins])])
    return np.array(rows)


@kernel
def _best_scales(integral: Array, scales: int) -> Array:
    """For each pixel, the k whose two adjoining windows of side 2**k differ most in mean.

    Of equal differences the largest k wins.
    """
    border = 1 << scales
    height, width = integral.shape[0] - 1 - 2 * border, integral.shape[1] - 1 - 2 * border
    best = np.empty((height, width), np.uint8)
    strongest = np.empty(width, np.int32)
    for y in range(height):
        strongest[:] = 0
        for k in range(scales + 1):
            side, half, row = 1 << k, (1 << k) // 2, y + border
            # Both differences are second differences of the integral image, along or across.
            top, bottom = integral[row - half], integral[row - half + side]
            t0, t1, t2 = top[border - side :], top[border:], top[border + side :]
            b0, b1, b2 = bottom[border - side :], bottom[border:], bottom[border + side :]
            start = border - half
            l0, l1, l2 = (
                integral[row - side, start:],
                integral[row, start:],
                integral[row + side, start:],
            )
            r0, r1, r2 = l0[side:], l1[side:], l2[side:]
            shift = int32(2 * (scales - k) + 4)
            for x in range(width):
                across = int32(b0[x] - t0[x] - 2 * (b1[x] - t1[x]) + b2[x] - t2[x])
                down = int32(r0[x] - l0[x] - 2 * (r1[x] - l1[x]) + r2[x] - l2[x])
                strength = int32(max(int32(abs(across)), int32(abs(down))) << shift | k)
                strongest[x] = max(strongest[x], strength)
        for x in range(width):
            best[y, x] = strongest[x] & 15
    return best


def _contrast(counts: Array) -> float:
    """The standard deviation over the fourth root of the kurtosis."""
    shares, levels = counts / counts.sum(), np.arange(256)
    squares = (levels - shares @ levels) ** 2
    return float(shares @ squares / (shares @ squares**2) ** 0.25) if shares.max() < 1 else 0.0


def _edge_bins(gray: Array, bins: int, threshold: float) -> Array:
    """The bin of each pixel's Prewitt direction, or _NO_EDGE where the gradient is weak."""
    slope, flat = np.array([-1, 0, 1], np.float32), np.ones(3, np.float32)
    dx = cv2.sepFilter2D(gray, cv2.CV_32F, slope, flat, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.sepFilter2D(gray, cv2.CV_32F, flat, slope, borderType=cv2.BORDER_REPLICATE)
    found = _quantize(dx.ravel(), dy.ravel(), cv2.phase(dx, dy).ravel(), bins, threshold)
    return found.reshape(gray.shape)


@kernel
def _quantize(dx: Array, dy: Array, angles: Array, bins: int, threshold: float) -> Array:
    found = np.empty(len(angles), np.uint8)
    for i in range(len(angles)):
        b = int32(angles[i] * np.float32(bins / np.pi) + np.float32(0.5))
        b = int32(b - bins * (int32(b >= bins) + int32(b >= 2 * bins)))
        found[i] = b if abs(dx[i]) + abs(dy[i]) >= np.float32(2 * threshold) else _NO_EDGE
    return found


def _directionality(counts: Array) -> float:
    """`1 - r n sum (phi - peak)**2 H(phi)` over one or two peaks; r makes a flat histogram 0."""
    if not counts.any():
        return 0.0
    bins = len(counts)
    shares = np.roll(counts / counts.sum(), -int(counts.argmax()))
    angles = np.arange(bins)
    spread = np.minimum(angles, bins - angles) ** 2.0
    flat = spread.mean()
    peaks = [b for b in range(2, bins - 1) if shares[b - 1] < shares[b] >= shares[b + 1]]
    if peaks:
        second = max(peaks, key=shares.__getitem__)
        before, after = shares[:second].argmin(), second + shares[second:].argmin()
        valley = max(shares[before], shares[after])
        if shares[second] > 0.2 * shares[0] and valley < 0.5 * shares[second]:
            spread[before + 1 : after + 1] = (angles[before + 1 : after + 1] - second) ** 2
            spread *= 2
    return max(0.0, 1 - float(shares @ spread / flat))

"""Which of two pictures that show the same has more real detail."""

import cv2
import numpy as np

from ..kernels.arrays import Array
from .alignment import inverse
from .differences import overlap
from .pictures import Picture

_FINER = 1.2
"""The least ratio of steps at which one compression counts as finer than another."""
_OWN_NOISE = 0.108
"""The noise that a compression adds, for each unit of its step."""


def finer_save(ours: Picture, theirs: Picture, noise: float, differ: bool) -> int:
    """Of two pictures of one scale: 1 if ours has more real detail, -1 if theirs has, else 0.

    They differ by the noise of the last save. If that was the finer one, it added nothing.
    """
    fine, coarse = sorted([ours.steps[0], theirs.steps[0]])
    if not differ or coarse <= _FINER * fine or noise < _OWN_NOISE * (fine * coarse) ** 0.5:
        return 0
    # Clipping on a white ground adds as much noise as a slightly coarser save would.
    if coarse < 2 * fine and (ours.gray[::4, ::4] > 250).mean() > 0.2:
        return 0
    return 1 if ours.steps[0] == fine else -1


def finer_size(large: Picture, small: Picture, window: Array) -> int:
    """1 if the large picture has more real detail; -1 if it is the small one blown up; else 0."""
    if large.taken and not small.taken:
        return 1
    frame, height = inverse(window), len(large.gray)
    # A strip is enough to clear most pictures, but only the whole can show that one adds nothing.
    for top, bottom in ((3 * height // 8, 5 * height // 8 + 1), (0, height)):
        ends = np.interp([top, bottom], [0, height], frame[2:])
        strip = np.r_[frame[:2], ends]
        planes = overlap(small.gray, large.gray[top:bottom], strip, cv2.INTER_CUBIC)
        if not planes[0].size:
            return 1
        blown_up, real = (cv2.Laplacian(plane, cv2.CV_32F).ravel() for plane in planes)
        energy, beyond = float(blown_up @ blown_up), cv2.norm(real, blown_up, cv2.NORM_L2SQR)
        gain = float(real @ blown_up) / max(energy, real.size)
        allowed = 0.4 * energy + real.size * (0.45 * large.steps[0]) ** 2
        leeway = 1.5 if top else 1
        if not (0.5 / leeway < gain < 1 + 0.05 * leeway and beyond < allowed * leeway):
            return 1
    return -1 if gain < 0.97 else 0

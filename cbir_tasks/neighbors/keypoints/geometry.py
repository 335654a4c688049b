"""Lay a stored picture over a query: the mapping under which most of their keypoints coincide."""

from typing import NamedTuple

import cv2
import numpy as np

from ...descriptors.keypoints.layout import OCTAVE, Keypoints
from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from .hamming import NUMBER, NUMBER_BITS, halves, least, ones, ranked

_PROPOSED, _CONFIRMED = 34, 42
"""The bits in which two codes may differ: anywhere, and where the mapping expects them."""
_MOST_PAIRS = 200
_FEWEST_PAIRS, _FEWEST_FOR_PERSPECTIVE = 4, 20
_SLACK = 0.008
"""How far from its expected place a keypoint may lie, beyond half its sigma."""


class Alignment(NamedTuple):
    mapping: Array
    """The homography from the stored picture to the query."""
    expected: Array
    """For each stored keypoint, the x, y, size and turn that it should have in the query."""
    partners: Array
    """For each stored keypoint, the query's that lies there and looks alike, or -1."""


def align(query: Keypoints, stored: Keypoints) -> Alignment | None:
    """None unless a few keypoints agree on a mapping that a camera could give."""
    ours, theirs = frames(query), frames(stored)
    lows, highs = halves(query.codes)
    pairs = _consensus(_pairs(lows, highs, stored.codes), ours, theirs)
    best, most = None, _FEWEST_PAIRS - 1
    start, end = pairs.T
    # Perspective has so much freedom that it needs many points, which an affine mapping gathers.
    for perspective in (False, True, True):
        if len(start) < (_FEWEST_FOR_PERSPECTIVE if perspective else _FEWEST_PAIRS):
            break
        mapping = _fit(theirs[start, :2], ours[end, :2], perspective)
        if mapping is None:
            continue
        expected = project(mapping, theirs)
        partners = _partners(expected, stored.codes, ours, query.codes)
        matched = np.flatnonzero(partners >= 0)
        if len(matched) > most:
            best, most = Alignment(mapping, expected, partners), len(matched)
        elif perspective:
            break
        start, end = np.r_[pairs[:, 0], matched], np.r_[pairs[:, 1], partners[matched]]
    return best


def frames(points: Keypoints) -> Array:
    """Rows of x, y, size and turn."""
    return np.column_stack([points.places, points.sizes, points.turns]).astype(np.float32)


def _fit(start: Array, end: Array, perspective: bool) -> Array | None:
    points, slack = (1000 * start, 1000 * end), 1000 * _SLACK  # OpenCV's limits assume pixels.
    if perspective:
        mapping = cv2.findHomography(*points, cv2.USAC_FAST, slack, maxIters=100)[0]
    else:
        affine = cv2.estimateAffine2D(*points, None, cv2.RANSAC, 1.5 * slack, 30)[0]
        mapping = None if affine is None else np.vstack([affine, [0, 0, 1]])
    if mapping is None:
        return None
    mapping = mapping * [[1, 1, 1e-3], [1, 1, 1e-3], [1e3, 1e3, 1]]
    return np.asarray(mapping * np.sign(mapping[2] @ [*start.mean(axis=0), 1]))


@kernel
def _pairs(lows: Array, highs: Array, codes: Array) -> Array:
    """Rows of a stored keypoint and the query's nearest to it, best first, with none used twice."""
    keys, nearest = np.empty(len(lows), np.int32), np.empty(len(codes), np.int32)
    for point in range(len(codes)):
        ranked(codes[point], lows, highs, 0, keys)
        nearest[point] = least(keys)
    pairs, used, count = np.empty((_MOST_PAIRS, 2), np.int64), np.zeros(len(lows), np.bool_), 0
    for distance in range(_PROPOSED + 1):
        for point, key in enumerate(nearest):
            if key >> NUMBER_BITS == distance and count < _MOST_PAIRS and not used[key & NUMBER]:
                pairs[count, 0], pairs[count, 1], used[key & NUMBER] = point, key & NUMBER, True
                count += 1
    return pairs[:count]


@kernel
def _consensus(pairs: Array, ours: Array, theirs: Array) -> Array:
    """One pair fixes a shift, a turn and a scale. These are the pairs that agree, roughly, with
    the pair that most agree with (Philbin et al., 2007)."""
    start, end = theirs[pairs[:, 0]], ours[pairs[:, 1]]
    growths, turns = end[:, 2] - start[:, 2], end[:, 3] - start[:, 3]
    best, agrees = np.zeros(len(pairs), np.bool_), np.zeros(len(pairs), np.bool_)
    for i in range(len(pairs)):
        change = 2 ** (growths[i] / OCTAVE) * np.exp(2j * np.pi * turns[i] / 256)
        for j in range(len(pairs)):
            agrees[j] = _alike(growths[j] - growths[i], turns[j] - turns[i])
            if agrees[j]:
                step = change * complex(start[j, 0] - start[i, 0], start[j, 1] - start[i, 1])
                miss = complex(end[j, 0] - end[i, 0], end[j, 1] - end[i, 1]) - step
                room = _SLACK**2 + 0.3**2 * (step.real**2 + step.imag**2)
                agrees[j] = miss.real**2 + miss.imag**2 < room
        if agrees.sum() > best.sum():
            best, agrees = agrees, best
    return pairs[best]


@kernel
def _alike(growth: float, turn: float) -> bool:
    """Whether sizes differ by less than half, and directions by less than 30 degrees."""
    return abs(growth) < 0.6 * OCTAVE and (int(turn) + 21) & 255 <= 42


@kernel
def project(mapping: Array, points: Array) -> Array:
    """Rows of x, y, size and turn after a homography; NaN where it folds or flattens a picture."""
    (a, b, c), (d, e, f), (g, h, i) = mapping[0], mapping[1], mapping[2]
    moved = np.full_like(points, np.nan)
    for n in range(len(points)):
        depth = g * points[n, 0] + h * points[n, 1] + i
        x = (a * points[n, 0] + b * points[n, 1] + c) / depth
        y = (d * points[n, 0] + e * points[n, 1] + f) / depth
        xx, xy, yx, yy = a - g * x, b - h * x, d - g * y, e - h * y
        area = xx * yy - xy * yx
        # The second test fails where one direction is stretched three times as much as another.
        if depth > 0 and xx**2 + xy**2 + yx**2 + yy**2 < (3 + 1 / 3) * area:
            # A gradient stays square to its edge, so it turns by the inverse transpose.
            cos, sin = np.cos(points[n, 3] * np.pi / 128), np.sin(points[n, 3] * np.pi / 128)
            moved[n, 0], moved[n, 1] = x, y
            moved[n, 2] = points[n, 2] + OCTAVE * np.log2(area / depth**2) / 2
            moved[n, 3] = np.arctan2(xx * sin - xy * cos, yy * cos - yx * sin) * 128 / np.pi
    return moved


@kernel
def _partners(expected: Array, codes: Array, ours: Array, our_codes: Array) -> Array:
    partners, used = np.full(len(expected), -1, np.int64), np.zeros(len(ours), np.bool_)
    order = np.argsort(ours[:, 0])
    xs, ys = ours[order, 0], ours[order, 1]
    for point in range(len(expected)):
        x, y, size, turn = expected[point]
        if np.isnan(x):
            continue
        reach, nearest = _SLACK + 0.5 * 2 ** ((size - 256) / OCTAVE), _CONFIRMED + 1
        for i in range(np.searchsorted(xs, x - reach), np.searchsorted(xs, x + reach)):
            other = order[i]
            if (xs[i] - x) ** 2 + (ys[i] - y) ** 2 < reach**2 and not used[other]:
                distance = ones(codes[point, 0] ^ our_codes[other, 0])
                distance += ones(codes[point, 1] ^ our_codes[other, 1])
                if distance < nearest and _alike(ours[other, 2] - size, ours[other, 3] - turn):
                    partners[point], nearest = other, distance
        if partners[point] >= 0:
            used[partners[point]] = True
    return partners

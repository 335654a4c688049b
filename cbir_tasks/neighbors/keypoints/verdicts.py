"""Whether two pictures show the same thing, and where.

A count of matched keypoints is not enough. Rows of windows, stripes and lines of text match under
many mappings, and a publisher's mark or a slide's template truly matches on another picture. So
only *clear* matches count, which no other keypoint of either picture resembles as much, and they
must be found all over the part that the two pictures have in common.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from ...descriptors.keypoints.layout import Keypoints
from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from .geometry import Alignment, align, frames, project
from .hamming import FARTHEST, NUMBER_BITS, halves, least, ranked

VERIFIED_BELOW = 0.5
_CLEAR_BITS = 3
_FEWEST_OUTLINED, _FEWEST_VERIFIED = 8, 24
_STORED_COVERAGE, _QUERY_COVERAGE = 0.6, 0.5
_COPY_BITS, _COPY_COVERAGE = 10, 0.75
"""Codes this near did not pass through a camera, so glare and blur cannot excuse what differs."""


class Match(NamedTuple):
    matches: int = 0
    """The keypoints that coincide when the stored picture is laid over the query."""
    clear: int = 0
    verified: bool = False
    outline: Array | None = None
    """Corners of the matching part of the stored picture, as fractions of its width and height."""
    query_outline: Array | None = None
    """The same corners in the query."""

    def distance(self, votes: Any = 0) -> Any:
        """Below 0.5 if it is verified, and else up to 1, which stands for no evidence at all."""
        evidence = self.matches + 3 * (self.clear + votes)
        return 0.5 * (not self.verified) + 0.5 / (1 + evidence / 100)


def compare(query: Keypoints, stored: Keypoints, mirrored: bool = False) -> Match:
    """With `mirrored`, it is taken that the query shows the picture with left and right swapped."""
    ours = query.mirrored() if mirrored else query
    found = align(ours, stored)
    if found is None:
        return Match()
    matched = np.flatnonzero(found.partners >= 0)
    partners = found.partners[matched]
    clear = _stand_out(stored.codes[matched], halves(ours.codes), partners)
    clear &= _stand_out(ours.codes[partners], halves(stored.codes), matched)
    counts = len(matched), int(clear.sum())
    if clear.sum() < _FEWEST_OUTLINED:
        return Match(*counts)
    verified = clear.sum() >= _FEWEST_VERIFIED and _covers(ours, stored, found, matched[clear])
    outline = _overlap(found.mapping, stored.corner, ours.corner) if verified else None
    if outline is None:
        outline = cv2.convexHull(stored.places[matched[clear]])[:, 0]
    there = cv2.perspectiveTransform(outline[None], found.mapping)[0] / ours.corner
    if mirrored:
        there[:, 0] = 1 - there[:, 0]
    return Match(*counts, bool(verified), (outline / stored.corner).clip(0, 1), there.clip(0, 1))


@kernel
def _stand_out(codes: Array, others: Array, partners: Array) -> Array:
    """Whether each code is nearer to its partner than to all the others, by a margin."""
    keys, clear = np.empty(others.shape[1], np.int32), np.empty(len(codes), np.bool_)
    for i, partner in enumerate(partners):
        ranked(codes[i], others[0], others[1], 0, keys)
        distance, keys[partner] = keys[partner] >> NUMBER_BITS, FARTHEST
        clear[i] = distance + _CLEAR_BITS <= least(keys) >> NUMBER_BITS
    return clear


def _covers(query: Keypoints, stored: Keypoints, found: Alignment, clear: Array) -> bool:
    """Whether, in both pictures, most keypoints that the other could show lie near a match."""
    back = project(np.linalg.inv(found.mapping), frames(query))
    theirs, ours = stored.places[_shown(found.expected, query)], query.places[_shown(back, stored)]
    bits = np.bitwise_count(stored.codes[clear] ^ query.codes[found.partners[clear]]).sum(axis=1)
    needed = _COPY_COVERAGE if np.median(bits) <= _COPY_BITS else _STORED_COVERAGE
    return (
        _coverage(theirs, stored.places[clear]) >= needed
        and _coverage(ours, query.places[found.partners[clear]]) >= _QUERY_COVERAGE
    )


def _shown(expected: Array, picture: Keypoints) -> Array:
    """Which keypoints fall inside the picture, at a size at which it has keypoints."""
    inside = ((expected[:, :2] >= 0) & (expected[:, :2] <= picture.corner)).all(axis=1)
    return np.asarray(inside & (expected[:, 2] >= picture.sizes.min()))


@kernel
def _coverage(places: Array, matched: Array) -> float:
    """The share of places that have a match among their neighbors.

    Those are as many as would hold six matches if these were spread evenly, and at most a tenth of
    all. So the better two pictures match elsewhere, the smaller a difference that counts.
    """
    neighbors = max(12, min(len(places) // 10, 6 * len(places) // len(matched)))
    xs, ys, covered = places[:, 0].copy(), places[:, 1].copy(), 0
    for x, y in places:
        gap, nearer = np.float32(np.inf), 0
        for i in range(len(matched)):
            gap = min(gap, (matched[i, 0] - x) ** 2 + (matched[i, 1] - y) ** 2)
        for i in range(len(xs)):
            nearer += (xs[i] - x) ** 2 + (ys[i] - y) ** 2 < gap
        covered += nearer < neighbors
    return covered / max(1, len(places))


def _overlap(mapping: Array, stored_corner: Array, query_corner: Array) -> Array | None:
    """The stored picture's rectangle, cut by each edge of the query (Sutherland and Hodgman)."""
    polygon = np.c_[np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * stored_corner, np.ones(4)]
    x, y, depth = mapping
    for edge in (x, y, query_corner[0] * depth - x, query_corner[1] * depth - y):
        kept = []
        for start, end in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
            before, after = start @ edge, end @ edge
            if before >= 0:
                kept.append(start)
            if before * after < 0:
                kept.append(start + (end - start) * before / (before - after))
        polygon = np.reshape(kept, (-1, 3))
    return polygon[:, :2].copy() if len(polygon) >= 3 else None

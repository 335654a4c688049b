"""The inverted file: for each word, the keypoints that lie nearest to it."""

import math
from typing import NamedTuple

import numpy as np

from ...descriptors.keypoints.layout import POINT
from ...kernels.arrays import Array, frozen
from ...kernels.compiling import kernel
from .vocabulary import Vocabulary

MOST_IMAGES = 2**16
"""In one part."""
_BRANCHES = 2


class Postings(NamedTuple):
    """The keypoints of some images in the order of their words. It never changes."""

    starts: Array
    """Where each word's keypoints start, and where the last ends."""
    codes: Array
    """`2 x keypoints` uint64."""
    tags: Array
    """For each keypoint its image, its size and its turn, in 16, 8 and 8 bits."""
    counts: Array
    """How many keypoints each image has."""


def codes_of(stored: Array) -> Array:
    """The codes of all keypoints in `images x bytes`."""
    points = _points(stored)
    return np.asarray(points["code"][points["size"] > 0])


def invert(vocabulary: Vocabulary, stored: Array) -> Postings:
    """The postings of at most MOST_IMAGES images, given as `images x bytes`."""
    points = _points(stored)
    present = points["size"] > 0
    counts = present.sum(axis=1, dtype=np.uint16)
    tags = np.repeat(np.arange(len(counts), dtype=np.uint32) << 16, counts)
    tags |= points["size"][present].astype(np.uint32) << 8 | points["turn"][present]
    codes = frozen(points["code"][present], np.uint64)
    words = vocabulary.words(codes, 1, _BRANCHES)[:, 0]
    starts = np.zeros(vocabulary.size + 1, np.uint32)
    starts[1:] = np.bincount(words, minlength=vocabulary.size).cumsum()
    return Postings(starts, *_by_word(starts, words, codes, tags), counts)


def _points(stored: Array) -> Array:
    images, *shape = stored.shape
    return np.ascontiguousarray(stored, np.uint8).reshape(images, math.prod(shape)).view(POINT)


@kernel
def _by_word(starts: Array, words: Array, codes: Array, tags: Array) -> tuple[Array, Array]:
    places = starts.copy()
    moved_codes, moved_tags = np.empty((2, len(codes)), np.uint64), np.empty_like(tags)
    for i in range(len(words)):
        place = places[words[i]]
        moved_codes[0, place], moved_codes[1, place] = codes[i, 0], codes[i, 1]
        moved_tags[place] = tags[i]
        places[words[i]] += 1
    return moved_codes, moved_tags

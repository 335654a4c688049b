"""Words: typical codes, each of which stands for the codes that lie nearest to it.

They form a tree of two levels (Nistér and Stewénius, 2006), so that finding a word among a
million takes a few thousand comparisons. A larger collection gets more words, which keeps the list
of each word, and with it the work of a query, about the same.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Array, frozen
from ...kernels.compiling import kernel
from .hamming import FARTHEST, NUMBER, halves, least, ranked

_POINTS_PER_WORD = 128
_SAMPLES_PER_WORD = 16
_MOST_BRANCHES = 1024
_ROUNDS = 4


class Vocabulary(NamedTuple):
    centers: Array
    """`(1 + branches) x 2 x branches` uint64: the branches, and then the words of each."""

    @property
    def size(self) -> int:
        return int(self.centers.shape[2] ** 2)

    def words(self, codes: Array, count: int, branches: int) -> Array:
        """For each code its `count` nearest words, of those on its nearest `branches`."""
        width = self.centers.shape[2]
        branches = min(branches, width)
        centers, codes = frozen(self.centers, np.uint64), frozen(codes, np.uint64)
        return _words(centers, codes, min(count, branches * width), branches)


def sample_size(points: int) -> int:
    """How many codes `learn` needs for a collection of so many keypoints."""
    return _SAMPLES_PER_WORD * _branches(points) ** 2


def learn(sample: Array, points: int) -> Vocabulary:
    """The vocabulary for a collection of so many keypoints, from a sample of their codes."""
    width, random = _branches(points), np.random.default_rng(0)
    centers = np.zeros((1 + width, 2, width), np.uint64)
    sample = random.permutation(sample)
    centers[0] = _cluster(frozen(sample[: 256 * width], np.uint64), width)
    branches = _nearest(frozen(centers[0], np.uint64), frozen(sample, np.uint64))
    order = np.argsort(branches, kind="stable")
    cuts = np.searchsorted(branches[order], np.arange(1, width))
    for branch, codes in enumerate(np.split(sample[order], cuts)):
        centers[1 + branch] = _cluster(frozen(codes, np.uint64), width)
    return Vocabulary(centers)


def _branches(points: int) -> int:
    return int(np.clip((points / _POINTS_PER_WORD) ** 0.5, 1, _MOST_BRANCHES))


def _cluster(codes: Array, count: int) -> Array:
    """k-means for bits: a center takes each bit from the majority of its codes."""
    centers = halves(np.resize(codes, (count, 2)))
    for _ in range(_ROUNDS):
        _move(centers, codes, _nearest(frozen(centers, np.uint64), codes))
    return centers


@kernel
def _nearest(centers: Array, codes: Array) -> Array:
    found, keys = np.empty(len(codes), np.int32), np.empty(centers.shape[1], np.int32)
    for i in range(len(codes)):
        ranked(codes[i], centers[0], centers[1], 0, keys)
        found[i] = least(keys) & NUMBER
    return found


@kernel
def _move(centers: Array, codes: Array, nearest: Array) -> None:
    """A tied bit stays as it is."""
    leads, one = np.zeros((centers.shape[1], 2, 64), np.int64), np.uint64(1)
    for i in range(len(codes)):
        for half in range(2):
            lead, bits = leads[nearest[i], half], codes[i, half]
            for bit in range(64):
                lead[bit] += 2 * np.int64(bits >> np.uint64(bit) & one) - 1
    for center, half, bit in np.ndindex(leads.shape):
        if leads[center, half, bit] > 0:
            centers[half, center] |= one << np.uint64(bit)
        elif leads[center, half, bit] < 0:
            centers[half, center] &= ~(one << np.uint64(bit))


@kernel
def _words(centers: Array, codes: Array, count: int, branches: int) -> Array:
    width = centers.shape[2]
    found = np.empty((len(codes), count), np.int32)
    upper, lower = np.empty(width, np.int32), np.empty(branches * width, np.int32)
    chosen = np.empty(branches, np.int32)
    for i in range(len(codes)):
        ranked(codes[i], centers[0, 0], centers[0, 1], 0, upper)
        for b in range(branches):
            chosen[b] = least(upper) & NUMBER
            upper[chosen[b]] = FARTHEST
            words = centers[1 + chosen[b]]
            ranked(codes[i], words[0], words[1], b * width, lower[b * width :])
        for c in range(count):
            place = least(lower) & NUMBER
            lower[place] = FARTHEST
            found[i, c] = chosen[place // width] * width + place % width
    return found

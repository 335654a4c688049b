"""Which images are worth a closer look: those whose near keypoints agree in turn and scale.

This is the weak geometric consistency of Jégou, Douze and Schmid (2008).
"""

from collections.abc import Sequence

import numpy as np

from ...descriptors.keypoints.layout import OCTAVE, Keypoints
from ...kernels.arrays import Array, frozen
from ...kernels.compiling import kernel
from ...kernels.simd import fetch_early
from .hamming import halves, ones
from .postings import Postings
from .vocabulary import Vocabulary

_WORDS, _BRANCHES = 12, 4
_REACH = 40
"""Codes that differ in this many bits or more say nothing of each other."""
_RIVALS = 24
"""A keypoint votes for its nearest, by how much nearer each is than the one in this place."""
_SURE = 12
"""A code within this many bits gets a vote however many are as near, as copies of a picture are."""
_ALIKE = 28
_RUN = 64
_TURNS, _SCALES = 12, 12


def votes(
    vocabulary: Vocabulary, parts: Sequence[Postings], query: Keypoints, allowed: Sequence[Array]
) -> tuple[Array, Array]:
    """The images that got votes, numbered through all parts in order, and the score of each."""
    words = vocabulary.words(query.codes, _WORDS, _BRANCHES)
    bars, tallies = np.full(len(words), _REACH), np.zeros((len(words), _REACH), np.int32)
    hits = []
    for part, mask in zip(parts, allowed, strict=True):
        lists = frozen(part.starts, np.uint32), frozen(part.codes, np.uint64)
        owners = frozen(part.tags, np.uint32), frozen(mask, np.bool_)
        hits.append(_scan(*lists, *owners, query.codes, words, bars, tallies))
    weights = 1 / _look_alikes(query.codes, halves(query.codes)) ** 0.75
    images, scores, first = [np.empty(0, np.int64)], [np.empty(0)], 0
    for part, found in zip(parts, hits, strict=True):
        ballots = np.sort(_ballots(found, bars, query.sizes, query.turns))
        numbers, totals = _count(ballots, weights)
        images.append(first + numbers)
        scores.append(totals / np.sqrt(part.counts[numbers] + 200.0))
        first += len(part.counts)
    return np.concatenate(images), np.concatenate(scores)


@kernel
def _look_alikes(codes: Array, others: Array) -> Array:
    """How many of a picture's codes resemble each. A hundred windows prove little more than one."""
    counts = np.zeros(len(codes), np.int64)
    for i in range(len(codes)):
        low, high, count = codes[i, 0], codes[i, 1], 0
        for j in range(others.shape[1]):
            count += ones(low ^ others[0, j]) + ones(high ^ others[1, j]) < _ALIKE
        counts[i] = count
    return counts


@kernel
def _scan(
    starts: Array,
    theirs: Array,
    tags: Array,
    allowed: Array,
    ours: Array,
    words: Array,
    bars: Array,
    tallies: Array,
) -> Array:
    """Rows of a keypoint's number, a distance and a tag, for the codes nearer than its bar.

    `tallies` counts a keypoint's hits by distance, and its bar sinks as they come. Where the bar
    ends does not depend on their order, nor on how the images are divided into parts.
    """
    hits, count = np.empty((2**16, 3), np.uint32), 0
    distances = np.empty(_RUN, np.int64)
    lows, highs, marks = theirs[0].ctypes.data, theirs[1].ctypes.data, tags.ctypes.data
    firsts, ends = starts[words.ravel()], starts[words.ravel() + 1]
    each = words.shape[1]
    for point in range(len(ours)):
        # Lists are short and far apart. Without this, most of the time is spent waiting for them.
        for n in range((point + 1) * each, min((point + 2) * each, len(firsts))):
            fetch_early(marks + 4 * firsts[n])
            for i in range(firsts[n], min(ends[n] + 7, firsts[n] + _RUN), 8):
                fetch_early(lows + 8 * i)
                fetch_early(highs + 8 * i)
        low, high, tally, bar = ours[point, 0], ours[point, 1], tallies[point], bars[point]
        below = tally[:bar].sum()
        for n in range(point * each, (point + 1) * each):
            for first in range(firsts[n], ends[n], _RUN):
                length = min(_RUN, ends[n] - first)
                if _measure(low, high, theirs, first, length, distances) >= bar:
                    continue
                if count + length > len(hits):
                    hits = np.concatenate((hits, hits))
                for i in range(length):
                    distance = distances[i]
                    if distance < bar and allowed[tags[first + i] >> 16]:
                        hits[count, 0], hits[count, 1] = point, distance
                        hits[count, 2] = tags[first + i]
                        tally[distance] += 1
                        count, below = count + 1, below + 1
                        while below >= _RIVALS and bar > _SURE:
                            bar -= 1
                            below -= tally[bar]
        bars[point] = bar
    return hits[:count]


@kernel
def _measure(low: int, high: int, codes: Array, first: int, length: int, distances: Array) -> int:
    """Fill in the distances to a run of codes, in vector code, and return the least."""
    nearest = 128
    for i in range(length):
        place = np.uint64(first + i)
        distances[i] = ones(low ^ codes[0, place]) + ones(high ^ codes[1, place])
        nearest = min(nearest, distances[i])
    return nearest


@kernel
def _ballots(hits: Array, bars: Array, sizes: Array, turns: Array) -> Array:
    """Image, keypoint, distance, margin and the two bins of each vote, packed to sort by them."""
    ballots, count = np.empty(len(hits), np.int64), 0
    for i in range(len(hits)):
        point, distance, tag = np.int64(hits[i, 0]), np.int64(hits[i, 1]), np.int64(hits[i, 2])
        if distance < bars[point]:
            turn = ((turns[point] - tag) & 255) * _TURNS >> 8
            scale = (sizes[point] - (tag >> 8 & 255)) * 3 // (2 * OCTAVE) + _SCALES // 2
            bins = turn << 8 | min(max(scale, 0), _SCALES - 1)
            head = (tag >> 16) << 46 | point << 30 | distance << 24
            ballots[count] = head | (bars[point] - distance) << 16 | bins
            count += 1
    return ballots[:count]


@kernel
def _count(ballots: Array, weights: Array) -> tuple[Array, Array]:
    """Each image's heaviest pair of neighboring bins. A keypoint votes once for an image."""
    images, totals, count = np.empty(len(ballots), np.int64), np.zeros(len(ballots)), -1
    bins = np.zeros((_TURNS, _SCALES + 1))
    for i, ballot in enumerate(ballots):
        if i == 0 or ballot >> 46 != images[count]:
            count += 1
            images[count], bins[:] = ballot >> 46, 0
        elif ballot >> 30 == ballots[i - 1] >> 30:
            continue
        margin, turn, scale = ballot >> 16 & 255, ballot >> 8 & 255, ballot & 255
        for t in (turn, (turn + 1) % _TURNS):
            for s in (scale, scale + 1):
                bins[t, s] += margin * weights[ballot >> 30 & 65535]
                totals[count] = max(totals[count], bins[t, s])
    return images[: count + 1], totals[: count + 1]

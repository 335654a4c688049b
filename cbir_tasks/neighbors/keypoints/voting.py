"""Which images are worth a closer look: those whose near keypoints agree in turn and scale.

This is the weak geometric consistency of Jégou, Douze and Schmid (2008).
"""

from collections.abc import Sequence

import numpy as np

from ...descriptors.keypoints.layout import OCTAVE, Keypoints
from ...kernels.arrays import Array
from ...kernels.compiling import kernel
from .postings import REACH, Postings
from .vocabulary import Vocabulary

_WORDS, _BRANCHES = 8, 4
_RIVALS = 12
"""A keypoint votes for its nearest, by how much nearer each is than the one in this place."""
_SURE = 12
"""A code within this many bits gets a vote however many are as near, as copies of a picture are."""
_TURNS, _SCALES = 12, 12


def votes(
    vocabulary: Vocabulary, parts: Sequence[Postings], query: Keypoints, allowed: Sequence[Array]
) -> tuple[Array, Array]:
    """The images that got votes, numbered through all parts in order, and the score of each."""
    words = vocabulary.words(query.codes, _WORDS, _BRANCHES)
    hits = [part.near(query.codes, words, mask) for part, mask in zip(parts, allowed, strict=True)]
    tallies = np.zeros((len(query.codes), REACH), np.int64)
    for found in hits:
        _tally(found, tallies)
    bars = np.maximum((tallies.cumsum(axis=1) < _RIVALS).sum(axis=1), _SURE)
    images, scores, first = [np.empty(0, np.int64)], [np.empty(0)], 0
    for part, found in zip(parts, hits, strict=True):
        ballots = np.sort(_ballots(found, bars, query.sizes, query.turns))
        numbers, totals = _count(ballots)
        images.append(first + numbers)
        scores.append(totals / np.sqrt(part.counts[numbers] + 200.0))
        first += len(part.counts)
    return np.concatenate(images), np.concatenate(scores)


@kernel
def _tally(hits: Array, tallies: Array) -> None:
    for i in range(len(hits)):
        tallies[hits[i, 0], hits[i, 1]] += 1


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
def _count(ballots: Array) -> tuple[Array, Array]:
    """Each image's heaviest pair of neighboring bins. A keypoint votes once for an image."""
    images, totals, count = np.empty(len(ballots), np.int64), np.zeros(len(ballots)), -1
    bins = np.zeros((_TURNS, _SCALES + 1), np.int32)
    for i, ballot in enumerate(ballots):
        if i == 0 or ballot >> 46 != images[count]:
            count += 1
            images[count], bins[:] = ballot >> 46, 0
        elif ballot >> 30 == ballots[i - 1] >> 30:
            continue
        margin, turn, scale = ballot >> 16 & 255, ballot >> 8 & 255, ballot & 255
        for t in (turn, (turn + 1) % _TURNS):
            for s in (scale, scale + 1):
                bins[t, s] += margin
                totals[count] = max(totals[count], bins[t, s])
    return images[: count + 1], totals[: count + 1]

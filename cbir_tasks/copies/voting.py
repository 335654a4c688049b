"""Pairs of images that share keypoints, found by sorting and not by comparing all with all."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import BadImageError
from ..kernels.arrays import Array
from ..runtime.threads import lone_threads
from .disk import File, read_files
from .pairs import Pairs
from .sketches import Sketch

_SORTS, _WINDOW = 8, 3
"""Codes are sorted by this many parts of their bits, and compared with so many that follow."""
_MOST_BITS = 32
_FEWEST_VOTES, _PARTNERS = 4, 8
_AT_ONCE = 2**20


def codes_of(_: None, files: Sequence[File]) -> tuple[Array, Array]:
    """The codes of these files' keypoints, and for each twice its row, plus 1 if it is mirrored."""
    codes, owners = [np.empty((0, 32), np.uint8)], [np.empty(0, np.int32)]
    with lone_threads():
        for file, data in read_files(files):
            try:
                sketch = Sketch(data)
            except BadImageError:
                continue
            for mirrored, points in enumerate((sketch.keypoints, sketch.mirrored_keypoints)):
                codes.append(points.codes)
                owners.append(np.full(len(points.codes), 2 * file.row + mirrored, np.int32))
    return np.concatenate(codes), np.concatenate(owners)


def by_keypoints(batches: Iterable[tuple[Array, Array]], first_foreign: int | None) -> Pairs:
    """Each image with those that have the most of its keypoints, from the results of `codes_of`.

    Given the first row of another store, pairs lie across the two.
    """
    with tempfile.TemporaryFile() as spill:
        parts = [np.empty(0, np.int32)]
        for codes, owners in batches:
            spill.write(codes.data)
            parts.append(owners)
        if not len(owners := np.concatenate(parts)):
            return Pairs.joined([])
        spill.flush()
        words = np.memmap(spill, np.uint64, "r", shape=(len(owners), 4))
        sorts = (_votes(words, owners, number, first_foreign) for number in range(_SORTS))
        pairs, votes = np.unique(np.concatenate(list(sorts)), return_counts=True)
    pairs, votes = pairs[votes >= _FEWEST_VOTES], votes[votes >= _FEWEST_VOTES]
    lefts, rights = np.r_[pairs >> 32, pairs & 0xFFFFFFFF], np.r_[pairs & 0xFFFFFFFF, pairs >> 32]
    order = np.lexsort((-np.r_[votes, votes], lefts))
    found = Pairs(lefts, rights, 1 / np.r_[votes, votes]).only(order)
    places = np.arange(len(order)) - np.searchsorted(found.lefts, found.lefts)
    return Pairs.joined([found.only(places < _PARTNERS)])


def _votes(words: Array, owners: Array, number: int, first_foreign: int | None) -> Array:
    """A pair of rows in one number, for each two like codes that this sort brings together."""
    keys = words.view(np.uint32)[:, number].astype(np.uint64) << 32 | owners.astype(np.uint64)
    order, votes = np.argsort(keys), []
    for start in range(0, len(order), _AT_ONCE):
        run = order[start : start + _AT_ONCE + _WINDOW]
        codes, ours = words[run], owners[run].astype(np.int64)
        for step in range(1, _WINDOW + 1):
            bits = np.bitwise_count(codes[step:] ^ codes[:-step]).sum(axis=1, dtype=np.uint16)
            near = np.flatnonzero(bits[:_AT_ONCE] <= _MOST_BITS)
            a, b = ours[near], ours[near + step]
            low, high = np.minimum(a, b) >> 1, np.maximum(a, b) >> 1
            wanted = (
                low < high
                if first_foreign is None
                else (low < first_foreign) & (high >= first_foreign)
            )
            votes.append((low << 32 | high)[wanted])
    return np.concatenate(votes)

"""What ranks ahead of each class's own images, among the first results of its queries."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..evaluation.relevance import Relevance
from ..files.columns import take
from ..kernels.arrays import Array

_RESULTS_AT_ONCE, _MOST_AHEAD = 1_000_000, 10


@dataclass(frozen=True, eq=False)
class Confusion:
    """The pairs of classes that occur, commonest first. A hit pairs a class with itself."""

    asked: Array
    found: Array  # -1 for images without a label
    counts: Array
    shares: Array  # of all the asking class's results that count

    def mistakes(self, names: pa.Array) -> pa.Table:
        """Each class, with what most often ranks ahead of its images, and how often."""
        wrong = np.flatnonzero(self.asked != self.found)
        wrong = wrong[np.argsort(self.asked[wrong], kind="stable")]
        places = np.arange(len(wrong)) - np.searchsorted(self.asked[wrong], self.asked[wrong])
        wrong = wrong[places < _MOST_AHEAD]
        classes = {"class": take(names, self.asked[wrong]), "ahead": take(names, self.found[wrong])}
        return pa.table(classes | {"times": self.counts[wrong], "share": self.shares[wrong]})


def confusion(relevance: Relevance, nearest: Array) -> Confusion:
    """Count `nearest` by class. With several labels, a miss counts for each pair of them.

    What follows a query's last relevant image is no mistake, and does not count.
    """
    width, step = len(relevance.classes) + 1, _RESULTS_AT_ONCE // nearest.shape[1]
    totals = np.zeros(width, np.int64)
    parts = []
    for start in range(0, len(nearest), step):
        block = nearest[start : start + step]
        queries, places = np.nonzero(block >= 0)
        wanted = relevance.topics.take(relevance.sets[start + queries])
        results, asked = wanted.owners(), wanted.values.astype(np.int64)
        labels = relevance.gallery_classes.take(block[queries, places][results])
        pairs = labels.owners()
        hits = np.zeros(block.shape, bool)
        shared = results[pairs[asked[pairs] == labels.values]]
        hits[queries[shared], places[shared]] = True
        counted = hits.cumsum(axis=1) - hits < relevance.sizes[start : start + step, None]
        hit, counts = hits[queries, places][results], counted[queries, places][results]
        totals += np.bincount(asked[counts], minlength=width)
        missed = counts & ~hit
        keys = [
            (asked[pairs] * width + labels.values + 1)[missed[pairs]],
            asked[missed & (labels.sizes() == 0)] * width,
            asked[hit] * (width + 1) + 1,
        ]
        parts.append(np.unique(np.concatenate(keys), return_counts=True))
    pairs, merged = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    weights = np.concatenate([part[1] for part in parts])
    times = np.bincount(merged, weights).astype(np.int64)
    order = np.argsort(-times, kind="stable")
    asked, found = np.divmod(pairs[order], width)
    return Confusion(asked, found - 1, times[order], times[order] / totals[asked])

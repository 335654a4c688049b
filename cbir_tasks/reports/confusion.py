"""Which classes come up for which: the first results of each query, counted by class."""

from dataclasses import dataclass

import numpy as np

from ..evaluation.relevance import Relevance
from ..kernels.arrays import Array

_QUERIES_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class Confusion:
    """The pairs of classes that occur, commonest first. A hit pairs a class with itself."""

    asked: Array
    found: Array
    counts: Array
    shares: Array  # of all the first results of the asking class


def confusion(relevance: Relevance, nearest: Array) -> Confusion:
    """Count `nearest` by class. With several labels, a miss counts for each pair of them."""
    width = len(relevance.classes)
    totals = np.zeros(width, np.int64)
    parts = []
    for start in range(0, len(nearest), _QUERIES_AT_ONCE):
        block = nearest[start : start + _QUERIES_AT_ONCE]
        queries, places = np.nonzero(block >= 0)
        wanted = relevance.topics.take(relevance.sets[start + queries])
        results, asked = wanted.owners(), wanted.values.astype(np.int64)
        totals += np.bincount(asked, minlength=width)
        labels = relevance.gallery_classes.take(block[queries, places][results])
        pairs = labels.owners()
        hit = np.zeros(len(queries), bool)
        hit[results[pairs[asked[pairs] == labels.values]]] = True
        misses = (asked[pairs] * width + labels.values)[~hit[results[pairs]]]
        keys = np.concatenate([misses, asked[hit[results]] * (width + 1)])
        parts.append(np.unique(keys, return_counts=True))
    keys, merged = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    counts = np.bincount(merged, np.concatenate([part[1] for part in parts])).astype(np.int64)
    order = np.argsort(-counts, kind="stable")
    asked, found = np.divmod(keys[order], width)
    return Confusion(asked, found, counts[order], counts[order] / totals[asked])

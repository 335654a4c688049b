"""Score one block of queries against the whole gallery, on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.arrays import Array
from ..search.describing import word_values
from ..search.examples import Example
from ..search.reranking import Reranker
from ..views.view import View
from .measures import BlockScores, Measure, depth_needed, score_block
from .ranks import full_ranks, listed_ranks, with_head
from .relevance import Relevance

_MOST_QUERIES, _MOST_KEYS = 1024, 2**21
# Past this depth, counting every relevant image's rank is cheaper than listing the nearest.
_DEEPEST_LIST = 256
_DEEPEST_SEARCH = 1000


@dataclass(frozen=True)
class Scoring:
    """What all blocks of one recipe share."""

    gallery: View
    queries: View | None
    """Set where the queries come from another store. Only its raw values are read."""
    relevance: Relevance
    measures: Sequence[Measure]
    reranker: Reranker
    keep: int
    """How many of each query's nearest to return."""
    recall: float | None = None
    points: View | None = None
    """Set where the queries' keypoints are needed, which are its raw values."""


def split_queries(relevance: Relevance, keep: int) -> Iterator[slice]:
    """Blocks of bounded memory. They depend on the queries alone, so a rerun finds the same."""
    count = len(relevance.queries)
    most = int(np.clip(count // 16, 64, _MOST_QUERIES))
    filled = np.cumsum(np.maximum((relevance.sizes + keep) / _MOST_KEYS, 1 / most))
    edges = [0, *(np.flatnonzero(np.diff(np.ceil(filled - 1e-6))) + 1).tolist(), count]
    return map(slice, edges[:-1], edges[1:])


def score(scoring: Scoring, block: slice) -> tuple[BlockScores, Array]:
    """The block's scores, and its queries' nearest gallery rows, padded with -1."""
    relevance, reranker = scoring.relevance, scoring.reranker
    rows = relevance.queries[block]
    needed = depth_needed(scoring.measures, relevance)
    complete = needed is None or needed > _DEEPEST_LIST
    points: Array = scoring.points.raw.read(rows) if scoring.points else np.empty((0, 0))
    if scoring.gallery.recipe.recipe.has_keypoints:
        from .keypoints import keypoint_ranks

        reach = None if complete else max(scoring.keep, needed or 0)
        found, first = keypoint_ranks(
            scoring.gallery, points, relevance, block, reach, scoring.keep
        )
        scores = score_block(scoring.measures, relevance, block.start, block.stop, *found, complete)
        return scores, first
    index = scoring.gallery.index
    if relevance.words:
        texts = relevance.words.paths.take(rows).to_pylist()
        queries = scoring.gallery.scaling.rows(word_values(scoring.gallery, texts))
    elif scoring.queries:
        queries = scoring.gallery.scaling.rows(scoring.queries.raw.read(rows))
    else:
        queries = index.take(rows)
    depth = max(scoring.keep, reranker.depth, 0 if complete else needed or 0)
    searcher, own = scoring.gallery.index_for(scoring.recall), relevance.own[block]
    if complete:
        depth, head = min(depth, relevance.counts["gallery"]), None
        if (
            searcher is not index
        ):  # A user would ask for as many as are relevant, or as are counted.
            asked = max(
                depth,
                min(int(relevance.sizes.max()), _DEEPEST_SEARCH),
                *(m.k or 0 for m in scoring.measures),
            )
            head = searcher.nearest(queries, asked, relevance.gallery, own)
        ((found, nearest),) = full_ranks(index, queries, relevance, block, depth, head)
    else:
        nearest = searcher.nearest(queries, depth, relevance.gallery, own)
    listed = reranker.reorder(nearest, [[Example("", points=each)] for each in points]).rows
    if not complete:
        found = listed_ranks(listed, relevance, block)
    elif reranker.depth:
        found = with_head(found, listed_ranks(listed, relevance, block))
    scores = score_block(scoring.measures, relevance, block.start, block.stop, *found, complete)
    return scores, listed[:, : scoring.keep].astype(np.int32)

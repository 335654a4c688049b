"""Score one block of queries against the whole gallery, on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..search.diffusion import SHORTLIST
from ..search.graph import ViewOrder
from ..search.keys import read_keys
from ..search.nearest import nearest
from ..search.reranking import Graph, rerank
from .measures import BlockScores, Measure, depth_needed, score_block
from .ranks import full_ranks, listed_ranks, with_head
from .relevance import Relevance

_MOST_QUERIES, _MOST_KEYS = 1024, 2**21
# Past this depth, counting every relevant image's rank is cheaper than listing the nearest.
_DEEPEST_LIST = 256


@dataclass(frozen=True)
class Scoring:
    """What all blocks of one recipe share."""

    gallery: ViewOrder
    queries: ViewOrder | None
    """Set where the queries come from another store. Only its raw values are read."""
    relevance: Relevance
    measures: Sequence[Measure]
    graph: Graph | None
    keep: int
    """How many of each query's nearest to return."""


def split_queries(relevance: Relevance, keep: int) -> Iterator[slice]:
    """Blocks of bounded memory. They depend on the queries alone, so a rerun finds the same."""
    count = len(relevance.queries)
    most = int(np.clip(count // 16, 64, _MOST_QUERIES))
    filled = np.cumsum(np.maximum((relevance.sizes + keep) / _MOST_KEYS, 1 / most))
    edges = [0, *(np.flatnonzero(np.diff(np.ceil(filled - 1e-6))) + 1).tolist(), count]
    return map(slice, edges[:-1], edges[1:])


def score(scoring: Scoring, block: slice) -> tuple[BlockScores, Array]:
    """The block's scores, and its queries' nearest gallery rows, padded with -1."""
    view, relevance = scoring.gallery.open(), scoring.relevance
    rows = relevance.queries[block]
    if scoring.queries:
        queries = view.scaling.rows(scoring.queries.snapshot.raw(scoring.queries.recipe, rows))
    else:
        queries = view.matrix[rows]
    needed = depth_needed(scoring.measures, relevance)
    complete = needed is None or needed > _DEEPEST_LIST
    depth = max(scoring.keep, SHORTLIST if scoring.graph else 0, 0 if complete else needed or 0)
    if complete:
        depth = min(depth, relevance.counts["gallery"])
        found, keys = full_ranks(view, queries, relevance, block, depth)
    else:
        keys = nearest(view, queries, depth, relevance.gallery, relevance.own[block])
    listed, distances = read_keys(keys, view.by_tie)
    if scoring.graph:
        listed = rerank(scoring.graph, listed, distances)[0]
    if not complete:
        found = listed_ranks(listed, relevance, block)
    elif scoring.graph:
        found = with_head(found, listed_ranks(listed, relevance, block))
    scores = score_block(scoring.measures, relevance, block.start, block.stop, *found, complete)
    return scores, listed[:, : scoring.keep].astype(np.int32)

"""Score one block of queries against the whole gallery, on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array
from ..neighbors.index import Neighbors
from ..neighbors.weightings import Weightings
from ..runtime.progress import Monitor
from ..search.describing import with_values, word_values
from ..search.examples import Example
from ..search.reranking import Reranker
from ..views.view import View
from .boxes import as_crop
from .measures import BlockScores, Measure, depth_needed, score_block
from .ranks import Found, full_ranks, listed_ranks, with_head, without_junk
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
    weights: Sequence[Sequence[float]] | None = None
    """Set to score under each of these weightings of the groups, whose own weights are then 1."""


class Scored(NamedTuple):
    scores: BlockScores
    nearest: Array
    """Each query's first gallery rows, padded with -1."""


def split_queries(relevance: Relevance, keep: int, weightings: int = 1) -> Iterator[slice]:
    """Blocks of bounded memory. They depend on the queries alone, so a rerun finds the same."""
    count = len(relevance.queries)
    most = int(np.clip(count // 16, 64, _MOST_QUERIES))
    keys = weightings * (relevance.sizes + keep + 2 * relevance.most_junk)
    filled = np.cumsum(np.maximum(keys / _MOST_KEYS, 1 / most))
    edges = [0, *(np.flatnonzero(np.diff(np.ceil(filled - 1e-6))) + 1).tolist(), count]
    return map(slice, edges[:-1], edges[1:], strict=True)


def score(scoring: Scoring, block: slice) -> list[Scored]:
    """The block's results: once, or under each of the weightings."""
    relevance, results = scoring.relevance, []
    depth = depth_needed(scoring.measures, relevance)
    if (depth and depth > _DEEPEST_LIST) or relevance.junk is not None:
        depth = None
    for found, nearest in _rank(scoring, block, depth, scoring.keep + relevance.most_junk):
        if relevance.junk is not None:
            found, nearest = without_junk(found, nearest)
        (offsets, ranks, gains), ends = found, (block.start, block.stop)
        scores = score_block(scoring.measures, relevance, *ends, offsets, ranks, gains, not depth)
        results.append(Scored(scores, nearest[:, : scoring.keep].astype(np.int32)))
    return results


def first_missed(scoring: Scoring, query: int) -> tuple[int, int] | None:
    """The row and the rank of a query's first relevant image beyond those that are kept."""
    relevance = scoring.relevance
    whole = replace(scoring, keep=relevance.counts["gallery"])
    ranking = score(whole, slice(query, query + 1))[0].nearest[0]
    ranks = np.flatnonzero(np.isin(ranking, relevance.relevant_to(query)[0])) + 1
    later = ranks[ranks > scoring.keep]
    return (int(ranking[later[0] - 1]), int(later[0])) if len(later) else None


def _rank(
    scoring: Scoring, block: slice, needed: int | None, keep: int
) -> list[tuple[Found, Array]]:
    """Relevant images' ranks as deep as `needed`, or all of them, and the first `keep` rows."""
    relevance, reranker, view = scoring.relevance, scoring.reranker, scoring.gallery
    points = _values(scoring.points, relevance, block) if scoring.points else []
    if view.recipe.recipe.has_keypoints:
        from .keypoints import keypoint_ranks

        return [keypoint_ranks(view, points, relevance, block, needed and max(keep, needed), keep)]
    index, queries = view.index, _queries(scoring, block)
    depth = max(keep, reranker.depth, needed or 0)
    searcher, own = view.index_for(scoring.recall), relevance.own[block]
    rankings: Sequence[tuple[Found | None, Neighbors]]
    if needed and not scoring.weights:
        rankings = [(None, searcher.nearest(queries, depth, relevance.gallery, own))]
    else:
        depth, head = min(depth, relevance.counts["gallery"]), None
        if searcher is not index:  # A user would ask for as many as are relevant, or are counted.
            cutoffs = (measure.k or 0 for measure in scoring.measures)
            asked = max(depth, min(relevance.largest, _DEEPEST_SEARCH), *cutoffs)
            head = searcher.nearest(queries, asked, relevance.gallery, own)
        weightings = Weightings(index.distance, scoring.weights) if scoring.weights else None
        rankings = full_ranks(index, queries, relevance, block, depth, head, weightings)
    results = []
    for found, nearest in rankings:
        listed = reranker.reorder(nearest, [[Example("", points=each)] for each in points]).rows
        if found is None:
            found = listed_ranks(listed, relevance, block)
        elif reranker.depth:
            found = with_head(found, listed_ranks(listed, relevance, block))
        results.append((found, listed))
    return results


def _queries(scoring: Scoring, block: slice) -> Array:
    """The block's queries as rows of the gallery's view."""
    relevance, view = scoring.relevance, scoring.gallery
    if relevance.words:
        texts = relevance.words.paths.take(relevance.queries[block]).to_pylist()
        return view.scaling.rows(word_values(view, texts))
    if scoring.queries or relevance.boxes is not None:
        return view.scaling.rows(np.array(_values(scoring.queries or view, relevance, block)))
    return view.index.take(relevance.queries[block])


def _values(view: View, relevance: Relevance, block: slice) -> list[Array]:
    """The queries' raw values. Those that have a box are computed anew, unless imported."""
    rows, snapshot = relevance.queries[block], view.snapshot
    values = list(view.raw.read(rows))
    if relevance.boxes is None or view.recipe.imported:
        return values
    boxes, examples = relevance.boxes[block], {}
    for line in np.flatnonzero(~np.isnan(boxes[:, 0])):
        (facts,) = snapshot.take(rows[line : line + 1], ["path", "width", "height"]).to_pylist()
        examples[line] = Example(facts["path"], int(rows[line]), crop=as_crop(boxes[line], **facts))
    keypoints = view if view.recipe.recipe.has_keypoints else None
    with_values(view, list(examples.values()), Monitor(), keypoints)
    for line, example in examples.items():
        values[line] = example.points if keypoints else example.raw
    return values

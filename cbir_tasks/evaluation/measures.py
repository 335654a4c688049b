"""Retrieval measures by name, computed from the ranks of each query's relevant images."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import CbirError, unknown
from ..kernels.arrays import Array
from .relevance import Relevance

DEFAULT_MEASURES = ("P@10", "P@20", "R@20", "mAP", "R-precision", "MRR", "nDCG@10")
RECALL_LEVELS = 11
CURVE_DEPTH = 100
_EVERYTHING = 2**31 - 1


class BlockScores(NamedTuple):
    """What a block of queries contributes to an evaluation; all float64."""

    values: Array  # queries x measures
    precision_recall: Array  # summed over queries, at recall 0, 0.1, ... 1; empty unless complete
    precision_at: Array  # summed over queries, at k = 1, 2, ...


@dataclass(frozen=True, eq=False)
class Hits:
    """Where a block of queries found their relevant images."""

    relevance: Relevance
    queries: range
    sizes: Array
    offsets: Array
    ranks: Array
    gains: Array | None

    def within(self, cutoff: int | Array) -> Array:
        """How many relevant images each query has up to this rank."""
        # Imported late, here and below, because loading numba would slow every reader of results.
        from .tallies import count_within

        return count_within(self.offsets, self.ranks, np.full(len(self.sizes), cutoff, np.int64))


Score = Callable[[Hits, int], Array]
Depth = Callable[[Relevance], int | None]


class Definition(NamedTuple):
    """A measure, or with `@k` in its name a family of them."""

    name: str
    score: Score
    depth: Depth  # unless there is a k: how deep a ranking must be; None for all of it
    higher_is_better: bool


DEFINITIONS: dict[str, Definition] = {}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


@dataclass(frozen=True)
class Measure:
    """A definition with its cutoff."""

    family: str
    k: int | None = None

    @property
    def name(self) -> str:
        """The name on the command line and in results, such as `P@10`."""
        return self.family.replace("@k", f"@{self.k}")

    @property
    def definition(self) -> Definition:
        """What was registered for this family."""
        return DEFINITIONS[_key(self.family)]


def measure(
    name: str, *aliases: str, depth: Depth = lambda _: None, higher_is_better: bool = True
) -> Callable[[Score], Score]:
    """Register a function from hits and a cutoff to a value for each query."""

    def register(score: Score) -> Score:
        for spelling in (name, *aliases):
            DEFINITIONS[_key(spelling)] = Definition(name, score, depth, higher_is_better)
        return score

    return register


@measure("P@k", "precision@k")
def precision(hits: Hits, k: int) -> Array:
    """The share of the first k ranks that are relevant, even where the gallery is shorter."""
    return hits.within(k) / k


@measure("R@k")
def recall(hits: Hits, k: int) -> Array:
    """The share of the relevant images that are among the first k."""
    return np.asarray(hits.within(k) / hits.sizes)


@measure("F1@k")
def f1(hits: Hits, k: int) -> Array:
    """The harmonic mean of P@k and R@k."""
    return np.asarray(2 * hits.within(k) / (k + hits.sizes))


@measure("Success@k", "hit@k")
def success(hits: Hits, k: int) -> Array:
    """1 if any of the first k is relevant."""
    return hits.within(k) > 0


@measure("mAP", "AP")
@measure("AP@k", "mAP@k")
def average_precision(hits: Hits, k: int) -> Array:
    """The precisions at the relevant images up to rank k, summed and divided by R."""
    return _average_precision(hits, k)


def _average_precision(hits: Hits, k: int | Array) -> Array:
    from .tallies import sum_precisions

    return np.asarray(sum_precisions(hits.offsets, hits.ranks, hits.within(k)) / hits.sizes)


@measure("mAP-trapezoid", "AP-trapezoid")
def trapezoid_average_precision(hits: Hits, _: int) -> Array:
    """The area under the precision-recall curve, as the Oxford and Paris benchmarks take it."""
    from .tallies import sum_trapezoids

    return np.asarray(sum_trapezoids(hits.offsets, hits.ranks) / hits.sizes)


@measure("mP@k")
def capped_precision(hits: Hits, k: int) -> Array:
    """P@k, with k cut to the last relevant image's rank (Radenović and others, 2018)."""
    found, cutoffs = hits.within(k), np.full(len(hits.sizes), k)
    whole = found == hits.sizes
    cutoffs[whole] = hits.ranks[hits.offsets[1:][whole] - 1]
    return np.asarray(found / cutoffs)


@measure("MAP@R", "AP@R", depth=lambda relevance: relevance.largest)
def average_precision_at_r(hits: Hits, _: int) -> Array:
    """AP@k with k = R, the number of relevant images (Musgrave, Belongie and Lim, 2020)."""
    return _average_precision(hits, hits.sizes)


@measure("R-precision", "Rprec", "P@R", depth=lambda relevance: relevance.largest)
def r_precision(hits: Hits, _: int) -> Array:
    """P@k with k = R, the number of relevant images."""
    return np.asarray(hits.within(hits.sizes) / hits.sizes)


@measure("MRR", "RR", "recip_rank")
@measure("MRR@k", "RR@k")
def reciprocal_rank(hits: Hits, k: int) -> Array:
    """One over the rank of the first relevant image, or 0 if that is beyond k."""
    values = np.zeros(len(hits.sizes))
    found = hits.within(k) > 0
    values[found] = 1 / hits.ranks[hits.offsets[:-1][found]]
    return values


@measure("nDCG")
@measure("nDCG@k")
def ndcg(hits: Hits, k: int) -> Array:
    """The sum of gain / log2(rank + 1) up to rank k, as a share of the best possible."""
    from .tallies import sum_discounted

    lengths = np.minimum(hits.sizes, k)
    discounts = 1 / np.log2(np.arange(lengths.max()) + 2)
    if hits.relevance.gains is None:
        ideal = np.cumsum(discounts)[lengths - 1]
    else:
        best = (np.sort(hits.relevance.relevant_to(query)[1])[::-1][:k] for query in hits.queries)
        ideal = np.array([gains @ discounts[: len(gains)] for gains in best])
    return np.asarray(sum_discounted(hits.offsets, hits.ranks, hits.gains, hits.within(k)) / ideal)


@measure("ANMRR", "NMRR", depth=lambda relevance: 2 * relevance.largest, higher_is_better=False)
def normalized_modified_retrieval_rank(hits: Hits, _: int) -> Array:
    """MPEG-7's mean rank, scaled from 0 (best) to 1. A rank beyond K counts as 1.25 K."""
    from .tallies import sum_ranks

    cutoffs = np.minimum(4 * hits.sizes, 2 * hits.relevance.largest)
    found = hits.within(cutoffs)
    total = sum_ranks(hits.offsets, hits.ranks, found) + (hits.sizes - found) * 1.25 * cutoffs
    best = (1 + hits.sizes) / 2
    return np.asarray((total / hits.sizes - best) / (1.25 * cutoffs - best))


def parse_measures(
    names: Iterable[str] | None = None, default: Sequence[str] = DEFAULT_MEASURES
) -> list[Measure]:
    """Measures by name in any case, each once. A name may be a list with commas."""
    typed = ",".join([names] if isinstance(names, str) else names or ()).split(",")
    parts = [name.strip() for name in typed if name.strip()] or default
    return list(dict.fromkeys(map(_parse, parts)))


def _parse(name: str) -> Measure:
    stem, _, cutoff = name.partition("@")
    if re.fullmatch(r"recall(at)?\d*", _key(stem)):
        raise CbirError(
            f"The measure {name!r} has two meanings. Write R@k for the share of the relevant "
            "images that are among the first k, as in trec_eval, or Success@k for whether any is, "
            "as in papers on metric learning: R@1 or Success@1, for example."
        )
    numbered = re.fullmatch(r"\s*-?[0-9.]+", cutoff)
    definition = DEFINITIONS.get(_key(f"{stem}@k" if numbered else name))
    definition = definition or DEFINITIONS.get(_key(f"{name}@k"))
    if definition is None:
        raise unknown("measure", name, {known.name for known in DEFINITIONS.values()})
    if not definition.name.endswith("@k"):
        return Measure(definition.name)
    if not numbered or not cutoff.strip().isdigit() or not 0 < int(cutoff) <= _EVERYTHING:
        example = Measure(definition.name, 10).name
        raise CbirError(f"The measure {name!r} needs a whole cutoff from 1 up, as in {example}.")
    return Measure(definition.name, int(cutoff))


def depth_needed(measures: Sequence[Measure], relevance: Relevance) -> int | None:
    """How deep a ranking serves all these measures; None if they need the whole of it."""
    depths = [one.k or one.definition.depth(relevance) for one in measures]
    return None if None in depths else max(filter(None, depths), default=1)


def score_block(
    measures: Sequence[Measure],
    relevance: Relevance,
    start: int,
    stop: int,
    offsets: Array,
    ranks: Array,
    gains: Array | None,
    complete: bool,
) -> BlockScores:
    """Score `relevance.queries[start:stop]`.

    Query `start + i` found relevant images at `ranks[offsets[i] : offsets[i + 1]]` (int32, from 1,
    ascending), with any `gains` (float32) beside them: all if `complete`, else down to
    `depth_needed`.
    """
    from .tallies import sum_curves

    sizes = relevance.sizes[start:stop]
    depth = CURVE_DEPTH if complete else depth_needed(measures, relevance)
    if depth is None or (complete and not np.array_equal(np.diff(offsets), sizes)):
        raise ValueError("These measures need the rank of every relevant image.")
    hits = Hits(relevance, range(start, start + len(sizes)), sizes, offsets, ranks, gains)
    values = np.empty((len(sizes), len(measures)))
    for column, one in enumerate(measures):
        values[:, column] = one.definition.score(hits, one.k or _EVERYTHING)
    depth = min(depth, CURVE_DEPTH, relevance.counts["gallery"])
    curve, hits_at = sum_curves(offsets, ranks, RECALL_LEVELS if complete else 0, depth)
    return BlockScores(values, curve, np.cumsum(hits_at) / np.arange(1, depth + 1))

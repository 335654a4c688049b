"""The stages of an evaluation: judge relevance, then rank for each recipe. It resumes."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from ..files.locations import Location
from ..files.names import to_text
from ..kernels.arrays import Array
from ..recipes.loading import RecipeLike
from ..runtime.cluster import Cluster
from ..runtime.version import code_version
from ..search.reranking import Reranker, open_diffusion
from ..store.snapshot import Snapshot
from ..views.choosing import keypoint_recipe
from ..views.raw import RawValues
from ..views.view import View
from .blocks import Scoring, first_missed, score, split_queries
from .checkpoints import checkpoints
from .contenders import Batch, Fitting, batches, choose_contenders, counterpart
from .judgments import Images
from .measures import DEFAULT_MEASURES, parse_measures
from .outcome import Evaluation
from .relevance import Relevance, build_relevances
from .results import NEAREST_DEPTH, ProtocolResult, RecipeResult
from .truth import Truth
from .words import Wording

_DEEPEST_HELD, _MOST_HELD = 100, 10**7


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """The options of `cbir_tasks.evaluate`, which describes them."""

    truth: Truth
    recipes: Sequence[RecipeLike]
    measures: Sequence[str]
    whiten: bool = False
    fit_on: str | None = None
    rerank: bool = False
    keypoints: bool = False
    recall: float | None = None
    sample: int | None = None
    seed: int = 0
    trec: int = 0
    reported: bool = False
    """Whether a report will be written."""
    wording: Wording | None = None


class _Pass(NamedTuple):
    """One batch of recipes under one protocol."""

    key: str
    batch: Batch
    scoring: Scoring
    blocks: list[slice]
    here: bool
    """Whether it runs in this process."""


class EvaluationJob:
    """One evaluation of one or more recipes, under each protocol of its ground truth."""

    def __init__(
        self,
        gallery: Snapshot,
        queries: Snapshot | None,
        options: EvaluateOptions,
        cluster: Cluster,
    ) -> None:
        self.gallery, self.queries, self.options, self.cluster = gallery, queries, options, cluster
        parse_measures(options.measures)  # A misspelled one is told before any work.
        worded = options.wording is not None
        self._recipes = choose_contenders(gallery, options.recipes, worded, options.whiten)
        self._steps = ["diffusion"] * options.rerank + ["keypoints"] * options.keypoints
        self._batches = batches(self._recipes, options.recall, bool(self._steps))
        self._raw = [RawValues(gallery, batch.viewed) for batch in self._batches]
        self._asked = [counterpart(queries, raw) for raw in self._raw] if queries else []
        self._checker = View(gallery, keypoint_recipe(gallery)) if options.keypoints else None
        self._points = self._checker
        if queries and self._checker:
            self._points = counterpart(queries, self._checker.raw)
        self._passes: dict[tuple[str, str], _Pass] = {}
        """By protocol and by the name of a row."""

    @contextmanager
    def run(self) -> Iterator[Evaluation]:
        """The results, which stay resumable until the caller is done with them."""
        options, stage = self.options, self.cluster.monitor.stage
        gallery = _images(self._raw)
        asked = _images([view.raw for view in self._asked]) if self.queries else None
        drawing = {"sample": options.sample, "seed": options.seed}
        judge = partial(build_relevances, options.truth, gallery, asked, wording=options.wording)
        relevances: list[Relevance] = stage("judge relevance", partial(judge, **drawing))
        first = relevances[0]  # A benchmark's protocols differ only in what is relevant.
        self._measures = parse_measures(options.measures, first.measures or DEFAULT_MEASURES)
        self._fitting = Fitting.of(first, gallery, options.fit_on, options.whiten)
        has_neighbors = options.rerank or options.recall is not None
        self._views = [
            self._fitting.view(self.gallery, batch.viewed, has_neighbors) for batch in self._batches
        ]
        self._held = self._depth_held(first)
        self._keep = max(self._held, min(options.trec, first.counts["gallery"]))
        with checkpoints(relevances, self._settings(first)) as self._saved:
            protocols = [
                ProtocolResult(
                    each, each.words or asked or gallery, gallery, self._measures, self._rank(each)
                )
                for each in relevances
            ]
            dataset = first.dataset or _name(self.gallery)
            yield Evaluation(protocols, dataset, self._provenance(), options.truth.files())

    def nearest(self, protocol: str, name: str) -> Iterator[tuple[slice, Array]]:
        """One row's blocks of queries in order, each with their nearest rows as deep as a run."""
        ours = self._passes[protocol, name]
        place = list(ours.batch.recipes).index(name)
        for block in ours.blocks:
            yield block, self._saved.load(ours.key, block)[place].nearest[:, : self.options.trec]

    def missed(self, protocol: str, name: str, queries: list[int]) -> dict[int, tuple[int, int]]:
        """For those that have one, the row and rank of the first relevant image that is not shown.

        An approximate search gives such an image no rank.
        """
        _, batch, scoring, _, here = self._passes[protocol, name]
        if batch.recall is not None:
            return {}
        weights = batch.weights and [batch.weights[list(batch.recipes).index(name)]]
        scoring = replace(scoring, keep=NEAREST_DEPTH, weights=weights)
        found = self.cluster.map(first_missed, scoring, queries, here=here)
        return {query: missed for query, missed in found if missed}

    def _settings(self, relevance: Relevance) -> object:
        """All that saved blocks depend on, besides the ground truth."""
        views = filter(None, (*self._views, *self._asked, self._checker, self._points))
        words = relevance.words and relevance.words.paths.to_pylist()
        ranked = [view.key for view in views], [batch.weights for batch in self._batches], words
        return code_version(), ranked, self._measures, self._steps, self.options.recall, self._keep

    def _depth_held(self, relevance: Relevance) -> int:
        """How many results of each query stay in memory, for a report to find confusions in."""
        # An approximate search that is asked for more finds others.
        if not (self.options.reported and len(relevance.classes)) or self.options.recall:
            return NEAREST_DEPTH
        room = _MOST_HELD // (len(relevance.queries) * len(self._recipes))
        return max(NEAREST_DEPTH, min(relevance.largest, _DEEPEST_HELD, room))

    def _provenance(self) -> dict[str, object]:
        queries, recall = self.queries, self.options.recall
        return {
            "store": str(self.gallery.files.location),
            "snapshot": self.gallery.manifest.snapshot,
            "query store": queries
            and f"{queries.files.location}, snapshot {queries.manifest.snapshot}",
            "date": date.today().isoformat(),
            "re-ranking": ", then ".join(self._steps) or "none",
            "search": f"approximate, at a recall of {recall:g}" if recall else "exact",
            "versions": {
                "cbir": code_version(),
                "Python": platform.python_version(),
                "numpy": np.__version__,
            },
        }

    def _rank(self, relevance: Relevance) -> list[RecipeResult]:
        results: dict[str, RecipeResult] = {}
        for number, batch in enumerate(self._batches):
            first, *others = batch.recipes
            title = first + f" and {len(others)} more weightings" * bool(others)
            title += f" ({relevance.kind})" * bool(relevance.measures)
            work = partial(self._score, relevance, number, title)
            results |= self.cluster.monitor.stage(f"rank {title}", work)
        asked_for = [results.pop(recipe.name) for recipe in self._recipes]
        return asked_for + list(results.values())

    def _plan(self, relevance: Relevance, number: int) -> _Pass:
        batch, view, count = self._batches[number], self._views[number], len(relevance.queries)
        asked = self._asked[number] if self.queries else None
        checker, points, reranker = self._checker, self._points, Reranker()
        if view.recipe.recipe.has_keypoints:
            checker, points = view, asked or view
        else:
            reranker = open_diffusion(view, self.cluster) if self.options.rerank else reranker
            if checker:
                from ..search.keypoints import KeypointCheck

                reranker = KeypointCheck(checker, reranker)
        here = self.cluster.stays_here(view.is_small(count) and (checker or view).is_small(count))
        if here and checker:  # Once, and not by each thread.
            _ = checker.keypoints
        if here and checker is not view:
            view.index_for(batch.recall)
        shared = view, asked, relevance, self._measures, reranker, self._keep
        scoring = Scoring(*shared, batch.recall, points, batch.weights)
        blocks = list(split_queries(relevance, self._keep, len(batch.recipes)))
        return _Pass(f"{relevance.kind}-{number}", batch, scoring, blocks, here)

    def _score(self, relevance: Relevance, number: int, title: str) -> dict[str, RecipeResult]:
        key, batch, scoring, blocks, here = ours = self._plan(relevance, number)
        self._passes |= {(relevance.kind, name): ours for name in batch.recipes}
        cluster, left = self.cluster, [block for block in blocks if not self._saved.has(key, block)]
        count = sum(block.stop - block.start for block in left)
        if count < len(relevance.queries):
            cluster.monitor.note(f"Resuming {title}: {count:,} queries are left.")
        with cluster.monitor.progress(f"Ranking {title}", count) as advance:
            for block, found in cluster.map(score, scoring, left, here=here) if left else ():
                self._saved.save(key, block, found)
                advance(block.stop - block.start)
        saved = (self._saved.load(key, block) for block in blocks)
        kept = [[(s, nearest[:, : self._held].copy()) for s, nearest in each] for each in saved]
        treatment, results = self._treatment(ours), {}
        for (name, stored), *parts in zip(batch.recipes.items(), *kept, strict=True):
            definition = stored.recipe.model_dump(mode="json", exclude_none=True)
            scores, nearest = zip(*parts, strict=True)
            results[name] = RecipeResult(name, definition, scores, np.vstack(nearest), *treatment)
        return results

    def _treatment(self, ours: _Pass) -> tuple[str, str, bool | None]:
        """What was fitted, how the results were re-ranked, and whether any boxes were applied."""
        view, boxes = ours.scoring.gallery, ours.scoring.relevance.boxes
        projected = bool(view.recipe.recipe.projection)
        if projected:  # Too few images give no projection, and only the fit knows.
            ((_, projected),) = self.cluster.map(_is_projected, view, [None], here=ours.here)
        steps = [] if view.recipe.recipe.has_keypoints else self._steps
        cropped = None if boxes is None or np.isnan(boxes).all() else not view.recipe.imported
        return self._fitting.describe(view, projected), ", then ".join(steps) or "no", cropped


def _is_projected(view: View, _: None) -> bool:
    return view.scaling.axes is not None


def _images(values: Sequence[RawValues]) -> Images:
    snapshot = values[0].snapshot
    usable = np.logical_and.reduce([raw.covered() for raw in values])
    contents = snapshot.columns("content")[0]
    paths, prefixes = snapshot.paths.cast("string"), snapshot.manifest.prefixes()
    return Images(paths, contents, usable, prefixes, snapshot)


def _name(snapshot: Snapshot) -> str:
    """That of the store's only folder of images, or else its own."""
    sources, location = snapshot.manifest.sources, snapshot.files.location
    if len(sources) == 1 and sources[0].kind == "folder":
        location = Location(sources[0].place)
    return to_text(PurePath(location.plain).name.removesuffix(".cbir"))

"""The stages of an evaluation: judge relevance, then rank for each recipe. It resumes."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import CbirError
from ..files.locations import Location
from ..files.tables import TableLike
from ..kernels.arrays import Array
from ..recipes.loading import RecipeLike
from ..runtime.cluster import Cluster
from ..runtime.version import code_version
from ..search.reranking import Reranker, open_diffusion
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from ..views.choosing import choose_recipe, keypoint_recipe
from ..views.raw import RawValues
from ..views.view import View
from ..views.words import known_to_take_words, word_recipe
from .blocks import Scoring, score, split_queries
from .checkpoints import checkpoints
from .judgments import Images
from .measures import BlockScores, parse_measures
from .relevance import Relevance, build_relevance
from .results import NEAREST_DEPTH, Evaluation, RecipeResult
from .words import Wording


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """The options of `cbir_tasks.evaluate`, which describes them."""

    labels: TableLike
    recipes: Sequence[RecipeLike]
    measures: Sequence[str]
    rerank: bool = False
    keypoints: bool = False
    recall: float | None = None
    sample: int | None = None
    seed: int = 0
    query_labels: TableLike | None = None
    trec: int = 0
    wording: Wording | None = None


class _Case(NamedTuple):
    """One row of results."""

    name: str
    recipe: int
    recall: float | None


class EvaluationJob:
    """One evaluation of one or more recipes."""

    def __init__(
        self,
        gallery: Snapshot,
        queries: Snapshot | None,
        options: EvaluateOptions,
        cluster: Cluster,
    ) -> None:
        self.gallery, self.queries, self.options, self.cluster = gallery, queries, options, cluster
        self.measures = parse_measures(options.measures)
        chosen = _recipes(gallery, options)
        self.recipes = [r for n, r in enumerate(chosen) if r not in chosen[:n]]
        if len({recipe.name for recipe in self.recipes}) < len(self.recipes):
            raise CbirError("Two different recipes have the same name. Rename one.")
        self._views = [View(gallery, recipe) for recipe in self.recipes]
        self._query_views = [_counterpart(queries, view) for view in self._views] if queries else []
        self._checker = View(gallery, keypoint_recipe(gallery)) if options.keypoints else None
        self._points = self._checker and (
            _counterpart(queries, self._checker) if queries else self._checker
        )
        self._cases = [
            _Case(recipe.name, n, options.recall) for n, recipe in enumerate(self.recipes)
        ]
        if options.recall is not None:
            self._cases += [
                _Case(f"{name} (exact)", n, None)
                for name, n, _ in self._cases
                if not self.recipes[n].recipe.has_keypoints
            ]

    @contextmanager
    def run(self) -> Iterator[Evaluation]:
        """The results, which stay resumable until the caller is done with them."""
        options, stage = self.options, self.cluster.monitor.stage
        gallery, asked = _images(self._views), _images(self._query_views) if self.queries else None
        judge = partial(
            build_relevance,
            options.labels,
            gallery,
            asked,
            sample=options.sample,
            seed=options.seed,
            query_labels=options.query_labels,
            wording=options.wording,
        )
        self.relevance: Relevance = stage("judge relevance", judge)
        asked = self.relevance.words or asked
        self.keep = max(NEAREST_DEPTH, min(options.trec, self.relevance.counts["gallery"]))
        self.blocks = list(split_queries(self.relevance, self.keep))
        steps = ["diffusion"] * options.rerank + ["keypoints"] * options.keypoints
        provenance = {
            "store": str(self.gallery.files.location),
            "snapshot": self.gallery.manifest.snapshot,
            "query store": self.queries
            and f"{self.queries.files.location}, snapshot {self.queries.manifest.snapshot}",
            "re-ranking": ", then ".join(steps) or "none",
            "search": f"approximate, at a recall of {options.recall:g}"
            if options.recall
            else "exact",
            "versions": {
                "cbir": code_version(),
                "Python": platform.python_version(),
                "numpy": np.__version__,
            },
        }
        given = options.labels, options.query_labels
        files = [Location.of(file) for file in given if isinstance(file, str | os.PathLike)]
        views = [
            view.key
            for view in (*self._views, *self._query_views, self._checker, self._points)
            if view
        ]
        words = self.relevance.words and self.relevance.words.paths.to_pylist()
        settings = code_version(), views, self.measures, steps, options.recall, self.keep, words
        with checkpoints(self.relevance, settings) as self._saved:
            results = [
                stage(f"rank {case.name}", partial(self._rank, number))
                for number, case in enumerate(self._cases)
            ]
            yield Evaluation(
                self.relevance, asked or gallery, gallery, self.measures, results, provenance, files
            )

    def runs(self) -> dict[str, Iterator[tuple[slice, Array]]]:
        """Each recipe's blocks with their nearest rows, if TREC files were asked for."""
        depth = self.options.trec
        return {
            case.name: ((block, near[:, :depth]) for block, _, near in self._finished(number))
            for number, case in enumerate(self._cases if depth else [])
        }

    def _finished(self, number: int) -> Iterator[tuple[slice, BlockScores, Array]]:
        """The blocks of one of the cases in order, with their scores and nearest rows."""
        return ((block, *self._saved.load(number, block)) for block in self.blocks)

    def _reranker(self, view: View) -> Reranker:
        reranker = open_diffusion(view, self.cluster) if self.options.rerank else Reranker()
        if self._checker is None:
            return reranker
        from ..search.keypoints import KeypointCheck

        return KeypointCheck(self._checker, reranker)

    def _rank(self, number: int) -> RecipeResult:
        name, place, recall = self._cases[number]
        view, relevance, cluster = self._views[place], self.relevance, self.cluster
        asked = self._query_views[place] if self.queries else None
        left = [block for block in self.blocks if not self._saved.has(number, block)]
        count = sum(block.stop - block.start for block in left)
        if count < len(relevance.queries):
            cluster.monitor.note(f"Resuming {name}: {count:,} queries are left.")
        checker: View | None
        points: View | None
        if view.recipe.recipe.has_keypoints:
            reranker, checker, points = Reranker(), view, asked or view
        else:
            reranker, checker, points = self._reranker(view), self._checker, self._points
        scoring = Scoring(
            view, asked, relevance, self.measures, reranker, self.keep, recall, points
        )
        here = cluster.stays_here(view.is_small(count) and (checker or view).is_small(count))
        if here and left:  # Once, and not by each thread.
            if checker:
                _ = checker.keypoints
            if checker is not view:
                view.index_for(recall)
        with cluster.monitor.progress(f"Ranking {name}", count) as advance:
            for block, found in cluster.map(score, scoring, left, here=here) if left else ():
                self._saved.save(number, block, *found)
                advance(block.stop - block.start)
        parts = [(s, near[:, :NEAREST_DEPTH].copy()) for _, s, near in self._finished(number)]
        definition = view.recipe.recipe.model_dump(mode="json", exclude_none=True)
        return RecipeResult(
            name, definition, [s for s, _ in parts], np.vstack([near for _, near in parts])
        )


def _recipes(gallery: Snapshot, options: EvaluateOptions) -> list[StoredRecipe]:
    if not options.wording:
        return [choose_recipe(gallery, r) for r in options.recipes] or gallery.manifest.recipes
    known = [r.name for r in gallery.manifest.recipes if known_to_take_words(gallery, r)]
    return [word_recipe(gallery, r) for r in options.recipes or known] or [word_recipe(gallery)]


def _counterpart(queries: Snapshot, gallery: View) -> View:
    recipe = gallery.recipe
    theirs = choose_recipe(queries, recipe.name) if recipe.imported else recipe
    if not queries.has(theirs) or RawValues(queries, theirs).shapes != gallery.raw.shapes:
        raise CbirError(
            f"The store of queries lacks the gallery's features of {recipe.name}. "
            "Index both with the same recipe."
        )
    return View(queries, theirs)


def _images(views: Sequence[View]) -> Images:
    snapshot = views[0].snapshot
    usable = np.logical_and.reduce([view.raw.covered() for view in views])
    contents = snapshot.columns("content")[0]
    paths, prefixes = snapshot.paths.cast("string"), snapshot.manifest.prefixes()
    return Images(paths, contents, usable, prefixes, snapshot)

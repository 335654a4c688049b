"""The stages of an evaluation: judge relevance, then rank for each recipe. It resumes."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..cluster import Cluster, build
from ..errors import CbirError
from ..locations import Place
from ..recipes.loading import RecipeLike
from ..search.graph import ViewOrder
from ..search.reranking import open_graph
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from .blocks import Scoring, score, split_queries
from .checkpoints import checkpoints
from .measures import BlockScores, parse_measures
from .relevance import Images, Relevance, build_relevance
from .results import NEAREST_DEPTH, Evaluation, RecipeResult


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    labels: Place = "folder"
    recipes: Sequence[RecipeLike] = ()
    """By default all of the store's."""
    measures: Sequence[str] = ()
    rerank: bool = False
    sample: int | None = None
    seed: int = 0
    query_labels: Place | None = None
    trec: int = 0
    """How deep a run file to keep for each recipe."""


class Job:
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
        chosen = [gallery.recipe(wanted) for wanted in options.recipes] or gallery.manifest.recipes
        self.recipes = [r for n, r in enumerate(chosen) if r not in chosen[:n]]
        if len({recipe.name for recipe in self.recipes}) < len(self.recipes):
            raise CbirError("Two different recipes have the same name. Rename one.")
        self._orders = [
            (ViewOrder(gallery, r), ViewOrder(queries, self._counterpart(r)) if queries else None)
            for r in self.recipes
        ]

    @contextmanager
    def run(self) -> Iterator[Evaluation]:
        """The results, which stay resumable until the caller is done with them."""
        options, stage = self.options, self.cluster.monitor.stage
        gallery, asked = _images(self.gallery, self.recipes), None
        if self.queries:
            asked = _images(self.queries, [self._counterpart(recipe) for recipe in self.recipes])
        judge = partial(
            build_relevance,
            options.labels,
            gallery,
            asked,
            sample=options.sample,
            seed=options.seed,
            query_labels=options.query_labels,
        )
        self.relevance: Relevance = stage("judge relevance", judge)
        self.keep = max(NEAREST_DEPTH, min(options.trec, self.relevance.counts["gallery"]))
        self.blocks = list(split_queries(self.relevance, self.keep))
        facts = {
            "store": str(self.gallery.files.location),
            "snapshot": self.gallery.manifest.snapshot,
            "query store": self.queries
            and f"{self.queries.files.location}, snapshot {self.queries.manifest.snapshot}",
            "re-ranking": "diffusion" if options.rerank else "none",
            "versions": {
                "cbir": build(),
                "Python": platform.python_version(),
                "numpy": np.__version__,
            },
        }
        views = [order and order.key for pair in self._orders for order in pair]
        settings = views, self.measures, options.rerank, self.keep
        with checkpoints(self.relevance, settings) as self._saved:
            results = [
                stage(f"rank {recipe.name}", partial(self._rank, number))
                for number, recipe in enumerate(self.recipes)
            ]
            yield Evaluation(
                self.relevance, asked or gallery, gallery, self.measures, results, facts
            )

    def finished(self, number: int) -> Iterator[tuple[slice, BlockScores, Array]]:
        """The blocks of one of the recipes in order, with their scores and nearest rows."""
        return ((block, *self._saved.load(number, block)) for block in self.blocks)

    def _counterpart(self, recipe: StoredRecipe) -> StoredRecipe:
        assert self.queries
        theirs = self.queries.recipe(recipe.name) if recipe.imported else recipe
        have = self.queries.manifest.features.keys() >= set(theirs.fingerprints)
        if not have or self.queries.shapes(theirs) != self.gallery.shapes(recipe):
            raise CbirError(
                f"The store of queries lacks the gallery's features of {recipe.name}. "
                "Index both with the same recipe."
            )
        return theirs

    def _rank(self, number: int) -> RecipeResult:
        (order, asked), relevance, cluster = self._orders[number], self.relevance, self.cluster
        recipe = order.recipe
        left = [block for block in self.blocks if not self._saved.has(number, block)]
        count = sum(block.stop - block.start for block in left)
        if count < len(relevance.queries):
            cluster.monitor.note(f"Resuming {recipe.name}: {count:,} queries are left.")
        graph = open_graph(order, cluster) if self.options.rerank else None
        scoring = Scoring(order, asked, relevance, self.measures, graph, self.keep)
        here = cluster.stays_here(order.is_small(count))
        with cluster.monitor.progress(f"Ranking {recipe.name}", count) as advance:
            for block, found in cluster.map(score, scoring, left, here=here) if left else ():
                self._saved.save(number, block, *found)
                advance(block.stop - block.start)
        parts = [(s, near[:, :NEAREST_DEPTH].copy()) for _, s, near in self.finished(number)]
        definition = recipe.recipe.model_dump(mode="json", exclude_none=True)
        return RecipeResult(
            recipe.name, definition, [s for s, _ in parts], np.vstack([near for _, near in parts])
        )


def _images(snapshot: Snapshot, recipes: Sequence[StoredRecipe]) -> Images:
    usable = np.logical_and.reduce([snapshot.covered(recipe) for recipe in recipes])
    contents = snapshot.columns("content")[0]
    return Images(snapshot.paths.cast("string"), contents, usable, snapshot.manifest.source)

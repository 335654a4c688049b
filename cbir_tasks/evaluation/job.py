"""The stages of an evaluation: judge relevance, then rank for each recipe. It resumes."""

import pickle
import platform
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from ..arrays import Array
from ..cache import cached
from ..cluster import Cluster, build
from ..errors import CbirError
from ..locations import Place
from ..recipes.loading import RecipeLike
from ..search.graph import ViewOrder
from ..search.reranking import open_graph
from ..store.files import new_name
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from .blocks import Scoring, score, split_queries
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
    """One evaluation. Finished blocks wait in the local cache until `forget` is called."""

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
        self._folders: dict[str, Path] = {}

    def run(self) -> Evaluation:
        options, stage = self.options, self.cluster.monitor.stage
        gallery, asked = _images(self.gallery, self.recipes), None
        if self.queries:
            asked = _images(self.queries, [self._counterpart(recipe) for recipe in self.recipes])
        choices = {
            "sample": options.sample,
            "seed": options.seed,
            "query_labels": options.query_labels,
        }
        self.relevance: Relevance = stage(
            "judge relevance",
            partial(build_relevance, options.labels, gallery, asked, **choices),  # type: ignore[arg-type]
        )
        self.keep = max(NEAREST_DEPTH, min(options.trec, self.relevance.counts["gallery"]))
        self.blocks = list(split_queries(self.relevance, self.keep))
        results = [stage(f"rank {r.name}", partial(self._rank, r)) for r in self.recipes]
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
        return Evaluation(self.relevance, asked or gallery, gallery, self.measures, results, facts)

    def finished(self, name: str) -> Iterator[tuple[slice, BlockScores, Array]]:
        """A recipe's blocks in order, with their scores and nearest rows."""
        for block in self.blocks:
            with np.load(self._folders[name] / f"{block.start}.npz") as saved:
                *scores, nearest = saved.values()
            yield block, BlockScores(*scores), nearest

    def forget(self) -> None:
        for folder in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)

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

    def _rank(self, recipe: StoredRecipe) -> RecipeResult:
        order, relevance, cluster = ViewOrder(self.gallery, recipe), self.relevance, self.cluster
        asked = ViewOrder(self.queries, self._counterpart(recipe)) if self.queries else None
        key = xxhash.xxh3_128(repr([order.key, asked and asked.key, self.measures]).encode())
        key.update(pickle.dumps([self.options.rerank, self.keep]))
        for values in (relevance.queries, relevance.sets, relevance.own, relevance.gallery):
            key.update(values.tobytes())
        for groups in (relevance.topics, relevance.members):
            key.update(groups.offsets.tobytes() + groups.values.tobytes())
        key.update(b"" if relevance.gains is None else relevance.gains.tobytes())
        folder = self._folders[recipe.name] = cached(f"blocks-{key.hexdigest()}", lambda _: None)

        left = [block for block in self.blocks if not (folder / f"{block.start}.npz").exists()]
        count = sum(block.stop - block.start for block in left)
        if count < len(relevance.queries) and list(self._folders.values()).count(folder) == 1:
            cluster.monitor.note(f"Resuming {recipe.name}: {count:,} queries are left.")
        graph = open_graph(order, cluster) if self.options.rerank else None
        scoring = Scoring(order, asked, relevance, self.measures, graph, self.keep)
        here = cluster.stays_here(order.is_small(count))
        with cluster.monitor.progress(f"Ranking {recipe.name}", count) as advance:
            for block, (scores, nearest) in (
                cluster.map(score, scoring, left, here=here) if left else ()
            ):
                draft = folder / f"{new_name()}.npz"
                np.savez(draft, *scores, nearest)
                draft.replace(folder / f"{block.start}.npz")
                advance(block.stop - block.start)
        parts = [(s, near[:, :NEAREST_DEPTH].copy()) for _, s, near in self.finished(recipe.name)]
        definition = recipe.recipe.model_dump(mode="json", exclude_none=True)
        return RecipeResult(
            recipe.name, definition, [s for s, _ in parts], np.vstack([near for _, near in parts])
        )


def _images(snapshot: Snapshot, recipes: Sequence[StoredRecipe]) -> Images:
    usable = np.logical_and.reduce([snapshot.covered(recipe) for recipe in recipes])
    contents = snapshot.columns("content")[0]
    return Images(snapshot.paths.cast("string"), contents, usable, snapshot.manifest.source)

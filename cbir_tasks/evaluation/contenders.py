"""The recipes that an evaluation compares, how each is fitted, and which are ranked together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import CbirError, OptionError
from ..neighbors.weightings import REWEIGHED_DISTANCES
from ..recipes.loading import RecipeLike
from ..recipes.model import Projection
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from ..views.building import Subset
from ..views.choosing import choose_recipe
from ..views.keys import view_key
from ..views.raw import RawValues
from ..views.scaling import is_centered
from ..views.view import View
from ..views.words import known_to_take_words, word_recipe
from .judgments import Images
from .relevance import Relevance

FIT_SPLITS = ("train", "gallery")
WHITENING = Projection(dimensions=256, whitening=1.0)
"""That of `standard`."""


class Batch(NamedTuple):
    """Rows of results that come from one pass over the gallery."""

    recipes: dict[str, StoredRecipe]
    """By the row's name."""
    viewed: StoredRecipe
    """The only recipe, or that with weights of 1 if several differ in nothing else."""
    recall: float | None = None

    @property
    def weights(self) -> list[list[float]] | None:
        if len(self.recipes) == 1:
            return None
        return [[group.weight for group in each.recipe.groups] for each in self.recipes.values()]


def choose_contenders(
    gallery: Snapshot, wanted: Sequence[RecipeLike], worded: bool, whiten: bool
) -> list[StoredRecipe]:
    own = gallery.manifest.recipes
    if worded:
        known = [recipe.name for recipe in own if known_to_take_words(gallery, recipe)]
        chosen = [word_recipe(gallery, r) for r in wanted or known] or [word_recipe(gallery)]
    else:
        chosen = [choose_recipe(gallery, recipe) for recipe in wanted] or own
    chosen = [recipe for n, recipe in enumerate(chosen) if recipe not in chosen[:n]]
    if len({recipe.name for recipe in chosen}) < len(chosen):
        raise CbirError("Two different recipes have the same name. Rename one.")
    return list(map(_whitened, chosen)) if whiten else chosen


def _whitened(stored: StoredRecipe) -> StoredRecipe:
    recipe = stored.recipe
    if recipe.distance not in REWEIGHED_DISTANCES:
        raise OptionError(
            "whiten",
            f"needs vectors, and {recipe.name} is compared by {recipe.distance}. "
            "Name the other recipes with --recipe",
        )
    groups = recipe.groups
    if recipe.distance == "cosine" and not is_centered(recipe):  # It is blind to length.
        groups = [group.model_copy(update={"normalize": True}) for group in groups]
    update = {"groups": groups, "distance": "cosine", "projection": WHITENING}
    return stored.model_copy(update={"recipe": recipe.model_copy(update=update)})


def batches(recipes: Sequence[StoredRecipe], recall: float | None, reranked: bool) -> list[Batch]:
    """A search at a `recall` gets an exact one beside it."""
    if recall is not None:
        exact = [each for each in recipes if not each.recipe.has_keypoints]
        approximate = [Batch({each.name: each}, each, recall) for each in recipes]
        return approximate + [Batch({f"{each.name} (exact)": each}, each) for each in exact]
    alike: dict[str, list[StoredRecipe]] = {}
    for each in recipes:
        recipe = each.recipe
        is_sum = recipe.distance in REWEIGHED_DISTANCES and not recipe.projection
        shares = is_sum and len(recipe.groups) > 1 and not reranked
        key = view_key(_unweighted(each)) if shares else f"only {each.name}"
        alike.setdefault(key, []).append(each)
    return [
        Batch({each.name: each for each in group}, _unweighted(group[0]) if group[1:] else group[0])
        for group in alike.values()
    ]


def _unweighted(stored: StoredRecipe) -> StoredRecipe:
    groups = [group.model_copy(update={"weight": 1.0}) for group in stored.recipe.groups]
    return stored.model_copy(update={"recipe": stored.recipe.model_copy(update={"groups": groups})})


def counterpart(queries: Snapshot, gallery: RawValues) -> View:
    """The same recipe in the store of queries, where imported vectors go by their names."""
    theirs = recipe = gallery.recipe
    if recipe.imported:
        theirs = choose_recipe(queries, recipe.definition)
    if not queries.has(theirs) or RawValues(queries, theirs).shapes != gallery.shapes:
        raise CbirError(
            f"The store of queries lacks the gallery's features of {recipe.name}. "
            "Index both with the same recipe."
        )
    return View(queries, theirs)


@dataclass(frozen=True, eq=False)
class Fitting:
    """Which images the recipes learn from."""

    subset: Subset
    which: str
    """Words for those images."""

    @classmethod
    def of(cls, relevance: Relevance, images: Images, split: str | None, alike: bool) -> Fitting:
        """With `alike`, no recipe learns from images that another one lacks."""
        fitted, which = ~relevance.ignored, "evaluated images"
        if split == "train":
            fitted, which = relevance.train, "training images"
        elif split == "gallery":
            fitted, which = relevance.gallery, "gallery images"
        elif relevance.train.any():
            which = "evaluated and training images"
        elif relevance.kind not in ("leave-one-out", "split"):
            which = "gallery images"
        if alike or split:
            fitted = fitted & images.usable
        if not fitted.any():
            raise OptionError(
                "fit_on",
                "finds no training images. Mark them train in a split column of the labels, "
                "or name their classes with --train-classes",
            )
        return cls(Subset(~relevance.ignored & ~relevance.train, fitted), which)

    def view(self, snapshot: Snapshot, recipe: StoredRecipe, has_neighbors: bool) -> View:
        """The usual view, unless other images would shape its fit or, if used, its neighbors."""
        view, subset = View(snapshot, recipe), self.subset
        is_fitted = is_centered(recipe.recipe) or recipe.recipe.has_keypoints
        differing = [subset.fitted] * is_fitted + [subset.fitted, subset.covered] * has_neighbors
        if any((view.raw.covered() & ~mask).any() for mask in differing):
            return View(snapshot, recipe, subset)
        return view

    def describe(self, view: View, projected: bool) -> str:
        """What was fitted on what."""
        recipe = view.recipe.recipe
        if recipe.has_keypoints:
            what = "vocabulary"
        elif projected and recipe.projection:
            what = "PCA and whitening" if recipe.projection.whitening else "PCA"
        elif is_centered(recipe):
            what = "scaling"
        else:
            return "nothing"
        if view.stored and view.stored.changed:
            return f"{what} on the {view.stored.images:,} images of snapshot {view.stored.snapshot}"
        count = np.count_nonzero(self.subset.fitted & view.raw.covered())
        return f"{what} on the {count:,} {self.which}"

"""What an index run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import CbirError, unknown
from ..files.locations import Place
from ..recipes.loading import (
    COPIES_RECIPE,
    DEFAULT_RECIPE,
    RecipeLike,
    features_of,
    load_among,
    load_recipe,
    pinned,
    preset_names,
)
from ..recipes.model import Feature
from ..runtime.watchdog import IMAGE_TIMEOUT
from ..sources.lists.downloads import Downloads
from ..store.manifest import Manifest, StoredRecipe, stored_form


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """The options of `cbir_tasks.index`, which describes them."""

    recipes: Sequence[RecipeLike] = ()
    drop_recipes: Sequence[str] = ()
    drop_sources: Sequence[Place] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    clear_patterns: bool = False
    rehash: bool = False
    retry_skipped: bool = False
    relocate: bool = False
    allow_removals: bool = False
    dry_run: bool = False
    max_failed_reads: int | None = None
    image_timeout: float = IMAGE_TIMEOUT
    partition_size: int | None = None
    downloads: Downloads = field(default_factory=Downloads)


def intended(base: Manifest, options: IndexOptions) -> tuple[Manifest, dict[str, Feature]]:
    """The manifest with the recipes and patterns that it is to have, and its features."""
    recipes, copies = _recipes(base, options), stored_form(load_recipe(COPIES_RECIPE))
    computed = [stored.recipe for stored in (*recipes, copies) if not stored.imported]
    features = {f.fingerprint: f for each in computed for group in features_of(each) for f in group}
    update = {"recipes": recipes, "copies": copies.fingerprints}
    kept = Manifest() if options.clear_patterns else base
    patterns = {
        "include": list(options.include) or kept.include,
        "exclude": list(options.exclude) or kept.exclude,
    }
    return base.model_copy(update=update | patterns), features


def _recipes(base: Manifest, options: IndexOptions) -> list[StoredRecipe]:
    """The store's recipes with the asked changes, under the fingerprints of today's code."""
    recipes = {stored.name: stored for stored in base.recipes}
    for name in options.drop_recipes:
        if name not in (known := [stored.name for stored in base.recipes]):
            raise unknown("recipe of the store", name, known)
        recipes.pop(name, None)
    asked = list(options.recipes)
    if not asked and all(stored.imported for stored in recipes.values()):
        if options.drop_recipes:
            raise CbirError("That would leave no recipe to index with. Add one with --recipe.")
        asked = [DEFAULT_RECIPE]
    for wanted in asked:
        if isinstance(wanted, str) and wanted in recipes and wanted not in preset_names():
            continue
        recipe = pinned(load_among(base.definitions(), wanted))
        if recipe.has_imported:
            raise CbirError(
                f"{recipe.name} uses imported vectors, so there is nothing to index. "
                "Give it as the --recipe of a query or an evaluation."
            )
        if recipe.name in recipes and recipes[recipe.name].imported:
            raise CbirError(
                f"{recipe.name!r} names imported vectors. Give the recipe another name."
            )
        recipes[recipe.name] = StoredRecipe(recipe=recipe, features=[])
    return [
        stored if stored.imported else stored_form(load_recipe(stored.recipe))
        for stored in recipes.values()
    ]

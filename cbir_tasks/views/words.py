"""The view in which words are compared with pictures."""

from ..descriptors.neural.wording import takes_words, why_no_words
from ..errors import CbirError
from ..recipes.loading import RecipeLike, features_of
from ..recipes.model import Feature, Group, Recipe
from ..store.manifest import StoredRecipe, stored_form
from ..store.models import with_model
from ..store.snapshot import Snapshot
from .choosing import choose_recipe


def word_recipe(snapshot: Snapshot, wanted: RecipeLike | None = None) -> StoredRecipe:
    """The recipe for a search by words: by default, the store's first that takes them.

    Words lie apart from all pictures, so the statistics of pictures would distort them. Of a
    recipe that centers, projects or fuses, only the model's own vectors are therefore used.
    """
    recipes = snapshot.manifest.recipes if wanted is None else [choose_recipe(snapshot, wanted)]
    # A model that the store does not keep has to be converted before it can be asked.
    for recipe in sorted(recipes, key=lambda each: not known_to_take_words(snapshot, each)):
        for feature in _with_models(snapshot, recipe):
            if feature.model and takes_words(feature.model):
                return _alone(recipe, feature)
    models = [each.model for recipe in recipes for each in _with_models(snapshot, recipe)]
    reasons = dict.fromkeys(f"{why_no_words(model)}. " for model in models if model)
    subject = "No recipe of the store takes" if wanted is None else f"{recipes[0].name} takes no"
    raise CbirError(
        f"{subject} words. {''.join(reasons)}\n"
        "Add a recipe that does with `cbir index SOURCE STORE --recipe text`."
    )


def known_to_take_words(snapshot: Snapshot, recipe: StoredRecipe) -> bool:
    """Whether a model that the store keeps for this recipe takes words."""
    return any(each.kept and takes_words(each.kept) for each in _with_models(snapshot, recipe))


def _with_models(snapshot: Snapshot, recipe: StoredRecipe) -> list[Feature]:
    """The recipe's features that run a model. Others may be of plugins that this reader lacks."""
    groups = [
        group.model_copy(update={"descriptors": [use]})
        for group in recipe.recipe.groups
        for use in group.descriptors
        if use.name == "embedding"
    ]
    features = features_of(recipe.recipe.model_copy(update={"groups": groups}))
    return [with_model(each, snapshot.files, snapshot.manifest.models) for (each,) in features]


def _alone(recipe: StoredRecipe, feature: Feature) -> StoredRecipe:
    """A recipe of the same name with nothing but the cosine of this feature."""
    use = {"name": feature.descriptor.name, **feature.parameters}
    tiling = {"size": feature.size, "max_pixels": feature.max_pixels, "grid": feature.grid}
    group = Group.model_validate({"descriptors": [use], **tiling})
    plain = Recipe(
        name=recipe.name, description=recipe.recipe.description, distance="cosine", groups=[group]
    )
    return stored_form(plain)

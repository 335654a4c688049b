"""The recipe that a user means, among those that a snapshot can serve."""

import os

from ..errors import CbirError, unknown
from ..recipes.loading import RecipeLike, is_recipe_file, load_recipe, pinned, preset_names
from ..recipes.model import Recipe
from ..store.manifest import StoredRecipe, stored_form
from ..store.snapshot import Snapshot


def choose_recipe(snapshot: Snapshot, wanted: RecipeLike | None = None) -> StoredRecipe:
    """A recipe of the store, by default its first; or any other whose features it has."""
    own = {stored.name: stored for stored in snapshot.manifest.recipes}
    if wanted is None:
        return snapshot.manifest.recipes[0]
    if isinstance(wanted, str) and wanted in own:
        return own[wanted]
    if isinstance(wanted, str) and not is_recipe_file(wanted) and wanted not in preset_names():
        raise unknown("recipe", wanted, own)
    stored = stored_form(pinned(load_recipe(wanted)))
    if not snapshot.has(stored):
        name = wanted.name if isinstance(wanted, Recipe) else os.fspath(wanted)
        raise CbirError(
            f"The store lacks the features of {name}; it has {', '.join(own)}. "
            f"Add them with `cbir index SOURCE STORE --recipe {name}`."
        )
    return stored


def keypoint_recipe(snapshot: Snapshot) -> StoredRecipe:
    """The store's first recipe that has keypoints."""
    own = (stored for stored in snapshot.manifest.recipes if stored.recipe.has_keypoints)
    return next(own, None) or choose_recipe(snapshot, "instances")

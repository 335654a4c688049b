"""The recipe that a user means, among those that a snapshot can serve."""

import os

from ..errors import CbirError, unknown
from ..recipes.loading import RecipeLike, is_recipe_file, load_among, pinned, preset_names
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
    stored = stored_form(
        pinned(load_among(snapshot.manifest.definitions(), wanted)), snapshot.manifest.recipes
    )
    if not snapshot.has(stored):
        name = os.fspath(wanted) if isinstance(wanted, str | os.PathLike) else stored.name
        remedy = f"Add them with `cbir index SOURCE STORE --recipe {name}`."
        if stored.imported:
            remedy = "Index a recipe that has its other descriptors."
        raise CbirError(
            f"The store lacks the features of {name}; it has {', '.join(own)}. {remedy}"
        )
    return stored


def keypoint_recipe(snapshot: Snapshot) -> StoredRecipe:
    """The store's first recipe that has keypoints."""
    own = (stored for stored in snapshot.manifest.recipes if stored.recipe.has_keypoints)
    return next(own, None) or choose_recipe(snapshot, "instances")

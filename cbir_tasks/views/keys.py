"""The names of a view and of its contents, and the sizes that matter. No kernel is loaded."""

from typing import Any

import xxhash

from ..store.manifest import Manifest, StoredRecipe, StoredView

VIEW_VERSION = 1
"""Raise it when a fit, rows, codes, lists or a graph would come out otherwise."""
FEWEST_LISTED = 4096
"""Up to this many images, an exact search is as quick as one through inverted lists."""
LASTING_IMAGES = 32768
"""Up to this many images, a fit is made anew after each change."""
LASTING_KEYPOINT_IMAGES = 4096
"""The same for a vocabulary, since an image's keypoints take far longer to file."""
MOST_EXACT_IMAGES = 2**17
"""Up to this many, the search for every image's neighbors is exact, and takes about a minute."""


def view_key(recipe: StoredRecipe) -> str:
    """Equal for recipes whose rows are made in the same way from the same features."""
    definition = recipe.recipe.model_dump_json(
        exclude={"name", "description"}, exclude_defaults=True
    )
    return xxhash.xxh3_64_hexdigest(repr([VIEW_VERSION, recipe.features, definition]).encode())


def view_digest(manifest: Manifest, recipe: StoredRecipe) -> str:
    """It changes with the recipe, with the images and with their values."""
    digests = [manifest.features[key].digest for key in recipe.fingerprints]
    return xxhash.xxh3_64_hexdigest(repr([view_key(recipe), digests]).encode())


def stored_view(manifest: Manifest, recipe: StoredRecipe) -> StoredView | None:
    """The recipe's view, if the store has one that is up to date."""
    view = manifest.views.get(view_key(recipe))
    return view if view and view.digests[-1] == view_digest(manifest, recipe) else None


def wants_lists(manifest: Manifest) -> bool:
    """A large store's graph is found through them too."""
    for_graph = "rerank" in manifest.prepared and manifest.images > MOST_EXACT_IMAGES
    return "recall" in manifest.prepared or for_graph


def lacks_lists(manifest: Manifest, view: StoredView) -> bool:
    live = view.images + view.added - view.removed
    return wants_lists(manifest) and view.lists is None and live > FEWEST_LISTED


def describe_fit(manifest: Manifest, recipe: StoredRecipe) -> dict[str, Any] | None:
    """When a stored view's fit was made and how much has changed since, for people to read."""
    if (view := manifest.views.get(view_key(recipe))) is None:
        return None
    return {
        "recipe": recipe.name,
        **view.model_dump(mode="json", include={"snapshot", "created", "images"}),
        "changed": view.changed,
        "bytes": sum(blob.size for blob in view.blobs()),
    }

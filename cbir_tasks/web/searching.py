"""Turn a request into a query, giving the store nothing that it would open as a file or URL."""

from typing import Any

from ..api.store import Store
from ..errors import BadImageError, CbirError, unknown
from ..images import decoding
from ..images.crops import Box, as_box
from ..images.thumbnails import small_jpeg
from .browsing import check_folders, exact_row, items
from .models import MAX_UPLOAD_PIXELS, Hit, Results, SearchRequest


def search(store: Store, asked: SearchRequest, upload: bytes | None) -> Results:
    recipe = _recipe(store, asked)
    if upload is None and not (asked.id or asked.text):
        raise CbirError(
            "Give an example: a stored path as `id`, words as `text`, or an image as a POST's body."
        )
    check_folders(asked.folder)
    for path in asked.id + asked.unlike_id:
        exact_row(store, path)

    crop = as_box(asked.crop)
    image: Any = None if upload is None else _decode(upload, crop).pixels
    if upload is not None and (asked.keypoints or recipe["keypoints"]):
        image = upload  # It is within the limits, and keypoints need a larger working image.
    elif upload is not None:
        crop = None
    table = store.query(
        image,
        asked.k,
        crop=crop,
        id=asked.id,
        unlike_id=asked.unlike_id,
        text=asked.text,
        unlike_text=asked.unlike_text,
        combine=len(asked.id) + len(asked.text) + (image is not None) > 1,
        recipe=recipe["name"],
        rerank=asked.rerank,
        keypoints=asked.keypoints,
        recall=asked.recall,
        max_distance=asked.max_distance,
        folder=asked.folder,
        glob=asked.glob,
        where=asked.where,
    )
    lines = table.drop_columns(["query", "path"]).to_pylist()
    found = items(store, [exact_row(store, path) for path in table["path"].to_pylist()])
    hits = [Hit(**item, **line) for item, line in zip(found, lines, strict=True)]
    return Results(snapshot=store.snapshot, recipe=recipe["name"], results=hits)


def _recipe(store: Store, asked: SearchRequest) -> dict[str, Any]:
    """The description of the recipe that was asked for, or of the first that fits the request."""
    recipes = [
        each for each in store.describe_recipes() if asked.recipe in (None, "", each["name"])
    ]
    if not recipes:
        raise unknown("recipe", str(asked.recipe), store.recipes)
    if not (asked.text or asked.unlike_text):
        return recipes[0]
    if worded := [each for each in recipes if each["text"]]:
        return worded[0]
    subject = f"{asked.recipe} takes no" if asked.recipe else "No recipe of the store takes"
    raise CbirError(f"{subject} words. The recipe `text` does.")


def preview(upload: bytes) -> bytes:
    return small_jpeg(_decode(upload, None).pixels, 768)


def _decode(upload: bytes, crop: Box | None) -> decoding.WorkingImage:
    try:
        return decoding.decode(upload, crop, MAX_UPLOAD_PIXELS)
    except BadImageError as error:
        raise BadImageError(f"Cannot use this file as a query: {error}.") from None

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
    recipe = asked.recipe or store.recipes[0]
    if recipe not in store.recipes:
        raise unknown("recipe", recipe, store.recipes)
    if upload is None and not asked.id:
        raise CbirError("Give an example: a stored path as `id`, or an image as a POST's body.")
    check_folders(asked.folder)
    for path in asked.id + asked.unlike_id:
        exact_row(store, path)

    crop = as_box(asked.crop)
    image: Any = None if upload is None else _decode(upload, crop).pixels
    by_keypoints = {each["name"]: each["keypoints"] for each in store.describe_recipes()}
    if upload is not None and (asked.keypoints or by_keypoints[recipe]):
        image = upload  # It is within the limits, and keypoints need a larger working image.
    elif upload is not None:
        crop = None
    table = store.query(
        image,
        asked.k,
        crop=crop,
        id=asked.id,
        unlike_id=asked.unlike_id,
        combine=len(asked.id) + (image is not None) > 1,
        recipe=recipe,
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
    return Results(snapshot=store.snapshot, recipe=recipe, results=hits)


def preview(upload: bytes) -> bytes:
    return small_jpeg(_decode(upload, None).pixels, 768)


def _decode(upload: bytes, crop: Box | None) -> decoding.WorkingImage:
    try:
        return decoding.decode(upload, crop, MAX_UPLOAD_PIXELS)
    except BadImageError as error:
        raise BadImageError(f"Cannot use this file as a query: {error}.") from None

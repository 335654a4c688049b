"""Turn a request into a query, giving the store nothing that it would open as a file or URL."""

from typing import Any

from ..errors import BadImageError, CbirError, unknown
from ..images import decoding
from ..images.thumbnails import small_jpeg
from ..opened import Store
from .browsing import check_folders, exact_row, items
from .models import MAX_UPLOAD_PIXELS, Hit, Results, Search


def search(store: Store, asked: Search, upload: bytes | None) -> Results:
    recipe = asked.recipe or store.recipes[0]
    if recipe not in store.recipes:
        raise unknown("recipe", recipe, store.recipes)
    if upload is None and not asked.id:
        raise CbirError("Give an example: a stored path as `id`, or an image as a POST's body.")
    check_folders(asked.folder)
    for path in asked.id + asked.unlike_id:
        exact_row(store, path)

    # `Store.query` would crop every example, and a box drawn on one means nothing on the others.
    crop, paths, cropped = _box(asked.crop), asked.id, None
    image = None if upload is None else _decode(upload, crop).pixels
    if crop and upload is None:
        cropped, *paths = paths
        image = decoding.decode(store.contents.read_image(cropped), crop).pixels
    table = store.query(
        image,
        asked.k + (cropped is not None),
        id=paths,
        unlike_id=asked.unlike_id,
        combine=len(paths) + (image is not None) > 1,
        recipe=recipe,
        rerank=asked.rerank,
        max_distance=asked.max_distance,
        folder=asked.folder,
        glob=asked.glob,
        where=asked.where,
    )
    lines: list[dict[str, Any]] = table.to_pylist()
    lines = [line for line in lines if line["path"] != cropped][: asked.k]
    found = items(store, [exact_row(store, line["path"]) for line in lines])
    hits = [
        Hit(**item, rank=rank, distance=line["distance"], score=line.get("score"))
        for rank, (item, line) in enumerate(zip(found, lines, strict=True), 1)
    ]
    return Results(snapshot=store.snapshot, recipe=recipe, results=hits)


def preview(upload: bytes) -> bytes:
    return small_jpeg(_decode(upload, None).pixels, 768)


def _decode(upload: bytes, crop: decoding.Box | None) -> decoding.Picture:
    # A few kilobytes of PNG can unpack to a gigabyte, so the header is read first.
    try:
        width, height = decoding._open(upload).size
    except Exception:  # Decoding fails the same way, and has the words for it.
        width = height = 0
    try:
        if width * height > MAX_UPLOAD_PIXELS:
            raise BadImageError(f"over the limit of {MAX_UPLOAD_PIXELS:,} pixels")
        return decoding.decode(upload, crop)
    except BadImageError as error:
        raise BadImageError(f"Cannot use this file as a query: {error}.") from None


def _box(text: str | None) -> decoding.Box | None:
    if not text:
        return None
    try:
        left, top, right, bottom = map(float, text.split(","))
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    except ValueError:
        pass
    raise CbirError("A crop is left, top, right and bottom as fractions, such as 0,0,0.5,1.")

"""Refuse a run that looks like an absent mount or a mistyped name. Each source stands by itself."""

from collections.abc import Iterable

import numpy as np

from ..errors import CbirError
from ..files.columns import Column
from ..kernels.arrays import Array
from ..sources.combined import Sources
from ..sources.listing import Listing
from ..store.catalog import Catalog, is_image


def check_found(sources: Sources, listing: Listing, had_images: bool, patterns: str) -> None:
    """Refuse a listing in which one of the given sources has no image."""
    counts = _by_root(sources, (run["path"] for run in listing.runs))
    for root, count in zip(sources.roots.values(), counts, strict=True):
        # One of many shards may well have none, and a shell makes a source of each.
        among_many = root.kind == "shards" and not root.pattern and len(listing)
        if not count and root.name in sources.named and not among_many:
            remedy = " To remove its images, add --allow-removals." if had_images else ""
            raise CbirError(
                f"Found no images in {root.place}{patterns}, so nothing was changed.{remedy}"
            )


def check_loss(sources: Sources, catalog: Catalog, lost: Column) -> None:
    """Refuse to lose over half of any source's images. Those of a dropped source do not count."""
    if not (losses := _by_root(sources, [lost])).any():
        return
    had = np.array([catalog.manifest.images])
    if len(sources.roots) > 1 or len(catalog.manifest.sources) > 1:
        stretches = catalog.stretches(["path", "reason"])
        had = _by_root(sources, (rows["path"].filter(is_image(rows)) for rows in stretches))
    for root, loss, count in zip(sources.roots.values(), losses, had, strict=True):
        if 2 * loss > count:
            whose = "the store's" if len(sources.roots) == 1 else f"{root.place}'s"
            raise CbirError(
                f"This run would remove {loss:,} of {whose} {count:,} images, so nothing was "
                "changed. If that is right, add --allow-removals."
            )


def _by_root(sources: Sources, columns: Iterable[Column]) -> Array:
    """How many of the paths each source has."""
    counts = np.zeros(len(sources.roots), int)
    for owners in map(sources.owners, columns):
        counts += np.bincount(owners[owners >= 0], minlength=len(counts))
    return counts

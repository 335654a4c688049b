"""Compare the next catalog with the last: what was added, changed, moved and removed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import flags, integers, nullable, pick, put
from ..kernels.arrays import Array
from ..store.catalog import is_image, user_columns
from .planning import Draft, Plan


@dataclass(frozen=True)
class Changes:
    counts: dict[str, int]
    origin: Array
    """For each file, the old row that it continues, at the same path or another; or -1."""
    lost: int
    """Images that the store had and would not have: gone, or now skipped."""


def compare(plan: Plan, draft: Draft) -> Changes:
    old, new = plan.old, draft.catalog
    indexed, replaces = is_image(new), pick(is_image(old), plan.before, False)
    earlier = old["content"].take(nullable(plan.before))
    # A row that came from an import has no content until its file is first read.
    first_read = replaces & flags(earlier.is_null()) & flags(new["size"].is_valid())
    same = (
        replaces & indexed & (flags(pc.equal(earlier, new["content"])) | flags(earlier.is_null()))
    )
    origin = np.where(same, plan.before, -1)

    gone, arrived = vanished(plan), np.flatnonzero(indexed & ~replaces)
    sources, targets = _pair(old["content"].take(gone), new["content"].take(arrived))
    origin[arrived[targets]] = gone[sources]
    counts = {
        "added": len(arrived) - len(targets) + np.sum(first_read & same),
        "changed": np.sum(replaces & indexed & ~same),
        "moved": len(targets),
        "unchanged": np.sum(same & plan.listed & ~draft.stale & ~first_read),
        "stale": np.sum(draft.stale),
        "skipped": np.sum(~indexed & plan.listed),
        "removed": len(gone) - len(sources),
    }
    lost = counts["removed"] + np.sum(replaces & ~indexed)
    return Changes({name: int(count) for name, count in counts.items()}, origin, int(lost))


def vanished(plan: Plan) -> Array:
    """The old images whose paths are gone."""
    gone = is_image(plan.old)
    gone[plan.before[plan.before >= 0]] = False
    return np.flatnonzero(gone)


def surely_removed(plan: Plan) -> int:
    """How many vanished images cannot have moved, since no new image has their size."""
    if not len(gone := vanished(plan)):
        return 0
    sizes = plan.files["size"].filter(~pick(is_image(plan.old), plan.before, False)).drop_null()
    return int(np.sum(~flags(pc.is_in(plan.old["size"].take(gone), sizes))))


def carry(plan: Plan, catalog: pa.Table, changes: Changes) -> pa.Table:
    """Let imported vectors and annotations follow their files. A change outdates only vectors."""
    for name in plan.imported:
        catalog = put(catalog, name, plan.old[name].take(nullable(changes.origin)))
    rows = nullable(np.where(changes.origin >= 0, changes.origin, plan.before))
    for name in user_columns(plan.old.column_names):
        catalog = put(catalog, name, plan.old[name].take(rows))
    return catalog


def _pair(left: pa.ChunkedArray, right: pa.ChunkedArray) -> tuple[Array, Array]:
    """Positions of equal values, each used at most once."""
    if not len(left) or not len(right):
        return np.empty(0, int), np.empty(0, int)
    values, keys = pc.unique(left).drop_null(), []
    for side, column in enumerate((left, right)):
        ids = integers(pc.index_in(column, values))
        order = np.argsort(ids, kind="stable")
        repeat = np.empty_like(ids)
        repeat[order] = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
        keys.append(np.where(ids >= 0, ids, -1 - side) << 32 | repeat)
    _, lefts, rights = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    return lefts, rights

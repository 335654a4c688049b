"""What an index run tells of itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..files.names import to_text
from ..kernels.arrays import Array
from ..recipes.model import Feature
from ..runtime.progress import Monitor
from ..sources.listing import Listing
from ..store.catalog import is_damaged, is_image
from ..store.manifest import Manifest
from .planning import Plan
from .succession import Succession
from .surveying import Survey

Summary = dict[str, Any]
_EXAMPLES, _SUFFIXES = 10, 20


def summarize(
    manifest: Manifest, survey: Survey, succession: Succession, decoded: int, listing: Listing
) -> Summary:
    rows, counts = succession.rows, succession.changes.counts()
    arrivals = {kind: counts[kind] for kind in ("added", "changed", "moved", "returned")}
    images, damaged, stale = (
        int(np.sum(mask)) for mask in (is_image(rows), is_damaged(rows), succession.stale)
    )
    kinds = max(1, sum(count > 0 for count in counts.values()))
    return {
        "snapshot": manifest.snapshot,
        "images": manifest.images,
        **arrivals,
        "unchanged": survey.unchanged + images - stale - sum(arrivals.values()),
        "stale": stale,
        "skipped": survey.skipped + len(rows) - images - damaged,
        "damaged": damaged,
        "removed": counts["removed"],
        "missing": manifest.missing,
        "computed": decoded,
        "failed_reads": int(np.sum(succession.failed)),
        "unlisted_folders": len(listing.unlisted),
        "passed_over": _by_suffix(listing),
        "examples": succession.changes.table(_EXAMPLES // kinds).to_pylist(),
    }


def tell_of_trouble(monitor: Monitor, succession: Succession, seen: pa.Table, alarm: bool) -> None:
    """Name the files that have become damaged, and one that cannot be read unless an alarm does."""
    files = seen.select(["path", "reason"])
    damaged = files.filter(succession.changes.are("damaged"))
    for row in damaged[:_EXAMPLES].to_pylist():
        monitor.note(f"{row['path']} was an image and is now damaged: {row['reason']}.")
    if len(damaged) > _EXAMPLES:
        monitor.note(f"So are {len(damaged) - _EXAMPLES:,} more, which `cbir changes` lists.")
    if not alarm and len(failed := files.filter(succession.failed)):
        row = failed[:1].to_pylist()[0]
        others = f" It is one of {len(failed):,} failed reads." if len(failed) > 1 else ""
        monitor.note(f"{row['path']}: {row['reason']}.{others}")


def preview(
    base: Manifest, features: Mapping[str, Feature], plan: Plan, pending: Array, listing: Listing
) -> Summary:
    """What a dry run returns."""
    vanished = plan.vanished()
    return {
        "snapshot": base.snapshot,
        "dry_run": True,
        "listed": plan.survey.listed,
        "passed_over": _by_suffix(listing),
        "to_read": len(pending),
        "new_paths": int(np.sum(plan.before[pending] < 0)),
        "vanished_paths": len(vanished),
        "surely_removed": len(plan.surely_removed()),
        "new_descriptors": [
            feature.descriptor.name for key, feature in features.items() if key not in base.features
        ],
        "read_examples": plan.survey.files["path"].take(pending[:_EXAMPLES]).to_pylist(),
        "vanished_examples": plan.survey.old["path"].take(vanished[:_EXAMPLES]).to_pylist(),
    }


def _by_suffix(listing: Listing) -> dict[str, int]:
    """The commonest first. Files without a suffix, and those of any beyond, count as `other`."""
    ranked = sorted(listing.passed_over.items(), key=lambda pair: (-pair[1], pair[0]))
    named = {to_text(suffix): count for suffix, count in ranked[:_SUFFIXES] if suffix}
    others = listing.passed_over.total() - sum(named.values())
    return named | ({"other": others} if others else {})

"""Merge small segments, expire old snapshots, and delete what nothing needs.

Deleting comes after a commit. A writer that planned before it loses its own commit and plans
again, so no snapshot can name a deleted file.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from ..files.columns import integers, nullable, put
from ..files.locations import Place
from ..files.storage import Files, open_files
from ..kernels.arrays import Array
from ..runtime.threads import prefetch
from .catalog import read_catalog, with_catalog
from .commits import STUB, commit, existing_manifest, manifest_name, read_manifest, until_committed
from .manifest import Manifest, StoredFeature
from .reading import DamagedError, Reader
from .receipts import read_receipts
from .segments import SEGMENT_BYTES, by_segment, read_rows, segment_files, write_segment

_DAY = 86400
# Files that no snapshot ever named may belong to a running writer, and receipts to a paused one.
_GRACE, _RECEIPT_LIFE = _DAY, 30 * _DAY
_ID = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"segments/[0-9a-f]{{16}}/{_ID}\.zarr/(c\.0\.0\.0|zarr\.json)|catalogs/{_ID}\.parquet"
    rf"|work/{_ID}\.(parquet|here|away)|.*/\.{_ID}\.draft(/manifest\.json)?"
)


def run_compaction(store: Place, keep_days: float, tolerate: int) -> dict[str, int]:
    files = open_files(store)
    return until_committed(lambda: _compact(files, min(keep_days, 36500), tolerate))


def needed_files(manifest: Manifest) -> set[str]:
    assert manifest.catalog
    return {manifest.catalog.name, *_segment_names(manifest.features)}


def _compact(files: Files, keep_days: float, tolerate: int) -> dict[str, int]:
    latest, now = existing_manifest(files), datetime.now(UTC)
    present = {
        name: entry
        for folder in ("manifests", "segments", "catalogs", "work")
        for name, entry in files.walk(folder).items()
    }
    ages = {name: time.time() - e.modified for name, e in present.items() if _OURS.fullmatch(name)}
    work = {name: age for name, age in ages.items() if name.startswith("work/")}
    lapsed = [name for name, age in work.items() if age > _RECEIPT_LIFE]
    files.delete(lapsed)
    receipts = read_receipts(files, [name for name in work if name.endswith(".parquet")])

    manifest, merged = _merge(files, latest, tolerate)
    horizon = now - timedelta(days=keep_days)
    kept = [e for e in latest.history if e.pinned or (e.superseded or now) > horizon]
    expired = {event.snapshot for event in latest.history} - {event.snapshot for event in kept}
    needed = needed_files(manifest).union(
        work,
        _needed_by(files, (e.snapshot for e in kept)),
        *(_segment_names(r.features) for r in receipts),
    )
    released: set[str] = set()
    for number in expired:
        with suppress(DamagedError):  # Its files then go as those that no snapshot names.
            released |= needed_files(read_manifest(files, number))
    garbage = [n for n, age in ages.items() if n not in needed and (n in released or age > _GRACE)]

    # Expiring takes a commit. If that commit's own expiry took another, a store would never rest.
    idle = {e.snapshot for e in latest.history if keep_days and e.action == "compact"}
    changed = merged or garbage or lapsed or expired - idle - {latest.snapshot}
    if changed:
        latest = commit(files, manifest.model_copy(update={"history": kept}), "compact")
    live = {manifest_name(event.snapshot) for event in latest.history}
    # A stub keeps the number taken, so that a slow writer cannot win it again.
    numbered = map(manifest_name, range(1, latest.snapshot))
    stubs = [n for n in numbered if n not in live and n in present and present[n].size > len(STUB)]
    files.write(dict.fromkeys(stubs, STUB))
    files.delete(garbage)
    return {
        "snapshot": latest.snapshot,
        "merged_segments": merged,
        "expired_snapshots": len(expired) if changed else 0,
        "freed_bytes": sum(present[name].size for name in garbage),
    }


def _needed_by(files: Files, snapshots: Iterable[int]) -> set[str]:
    names: set[str] = set()
    for manifest in prefetch(lambda n: read_manifest(files, n), snapshots, 4, lambda n: 0):
        names |= needed_files(manifest)
    return names


def _segment_names(features: dict[str, StoredFeature]) -> set[str]:
    return {
        name
        for key, feature in features.items()
        for segment in feature.segments
        for name in segment_files(key, segment)
    }


def _merge(files: Files, manifest: Manifest, tolerate: int) -> tuple[Manifest, int]:
    """Copy the live rows of small and of half-dead segments into full ones."""
    catalog = read_catalog(Reader(files), manifest)
    features, merged = dict(manifest.features), 0
    for key, feature in manifest.features.items():
        addresses = integers(catalog[key])
        live = np.unique(addresses)
        groups = by_segment(feature, live)
        chosen = [p for s, p in groups if 2 * s.rows * feature.row_bytes < SEGMENT_BYTES]
        if len(chosen) <= tolerate:
            chosen = []
        sparse = [positions for segment, positions in groups if 2 * len(positions) < segment.rows]
        if not chosen and not sparse:
            continue
        merged += len({int(positions[0]) for positions in chosen + sparse})
        moving = live[np.unique(np.concatenate(chosen + sparse))]
        step = max(1, SEGMENT_BYTES // feature.row_bytes)
        segments = [
            write_segment(files, key, _gather(files, key, feature, moving[start : start + step]))
            for start in range(0, len(moving), step)
        ]
        features[key] = feature.extended(segments)
        first = features[key].segments[len(feature.segments)].first
        moved = np.where(
            np.isin(addresses, moving), first + np.searchsorted(moving, addresses), addresses
        )
        catalog = put(catalog, key, nullable(moved))
    if merged:
        manifest = with_catalog(files, manifest.model_copy(update={"features": features}), catalog)
    return manifest, merged


def _gather(files: Files, key: str, feature: StoredFeature, ascending: Array) -> Array:
    return np.concatenate(
        [values for _, values in read_rows(Reader(files), key, feature, ascending)]
    )

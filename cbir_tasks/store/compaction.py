"""Merge small segments, expire old snapshots, and delete what nothing needs.

Deleting comes after a commit. A writer that planned before it loses its own commit and plans
again, so no snapshot can name a deleted file.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..files.columns import put
from ..files.locations import Place
from ..files.storage import Files, open_files
from ..runtime.threads import prefetch
from .catalog import CATALOG, is_damaged
from .commits import STUB, commit, existing_manifest, manifest_name, read_manifest, until_committed
from .manifest import Finish, Manifest, StoredFeature
from .merging import merge_segments
from .reading import DamagedError
from .receipts import read_receipts
from .retention import Clock, retained
from .revising import Revision
from .segments import segment_files

# Files that no snapshot ever named may belong to a running writer, and receipts to a paused one.
_GRACE_DAYS, _RECEIPT_DAYS = 1, 30
_ID = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"segments/[0-9a-f]{{16}}/{_ID}\.zarr/(c\.0\.0\.0|zarr\.json)|catalogs/{_ID}\.parquet"
    rf"|views/{_ID}\.(npz|rows|codes|graph)|models/{_ID}\.(json|onnx|pixels|weights)"
    rf"|work/{_ID}\.(parquet|here|away|probe)|.*/\.{_ID}\.draft(/manifest\.json)?"
)


def run_compaction(
    store: Place, keep_days: float, tolerate: int, forget_missing: bool, finish: Finish
) -> dict[str, int]:
    files = open_files(store)
    return until_committed(lambda: _compact(files, keep_days, tolerate, forget_missing, finish))


def needed_files(manifest: Manifest) -> set[str]:
    return {blob.name for blob in manifest.blobs()} | _segment_names(manifest.features)


def _compact(
    files: Files, keep_days: float, tolerate: int, forget_missing: bool, finish: Finish
) -> dict[str, int]:
    latest, clock = existing_manifest(files), Clock(files)
    present = {
        name: entry
        for folder in ("manifests", "segments", "catalogs", "views", "models", "work")
        for name, entry in files.walk(folder).items()
    }
    ours = {name: entry.modified for name, entry in present.items() if _OURS.fullmatch(name)}
    work = [name for name in ours if name.startswith("work/")]
    lapsed = [name for name in work if clock.passed(_RECEIPT_DAYS, ours[name])]
    files.delete(lapsed)
    receipts = read_receipts(files, [name for name in work if name.endswith(".parquet")])

    revision = Revision(files, latest)
    forgotten = _forget_missing(revision) if forget_missing else 0
    features, merged = merge_segments(revision, latest.features, tolerate)
    manifest = latest.model_copy(update={"features": features})
    if revision.changed:
        manifest = revision.finish(manifest, same_values=True)
    manifest = finish(files, manifest)

    kept = retained(latest.history, keep_days, present, clock)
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
    unneeded = [name for name in ours if name not in needed]
    garbage = [n for n in unneeded if n in released or clock.passed(_GRACE_DAYS, ours[n])]

    # Expiring takes a commit. If that commit's own expiry took another, a store would never rest.
    idle = {e.snapshot for e in latest.history if keep_days and e.action == "compact"}
    due = expired - idle - {latest.snapshot}
    if changed := revision.changed or manifest != latest or garbage or lapsed or due:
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
        "forgotten": forgotten,
    }


def _forget_missing(revision: Revision) -> int:
    """Forget the departed, make plain skipped files of the damaged, and count both."""
    revision.forget(np.arange(sum(file.rows for file in revision.departed_files)))
    old = revision.take(np.flatnonzero(is_damaged(revision.read(["content", "reason"]))))
    new = old.select([name for name in CATALOG.names if name != "content"])
    ids = pa.array(revision.new_ids(len(new)))
    revision.replace(old, put(put(new, "id", ids), "version", ids))
    return revision.manifest.missing + len(old)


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

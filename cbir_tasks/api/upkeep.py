"""Keep a store sound and small, and choose among its snapshots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import at_least
from ..files.locations import Place
from ..runtime.progress import Monitor
from .options import Several, several

if TYPE_CHECKING:
    import pyarrow as pa


def verify(store: Place, *, repair: bool = False, drop_imported: bool = False) -> dict[str, Any]:
    """Check the size and checksum of every file of every kept snapshot, and of the local cache.

    Args:
        repair: Rewrite what follows from the manifest, and forget damaged features, so that the
            next index run computes them again.
        drop_imported: Repair, and forget damaged imported vectors too, though no run can compute
            them again.

    Returns:
        The latest `snapshot`; how many `files` and `bytes` were read; what is `damaged`, as rows of
        a `file`, the `snapshots` that need it, and whether it holds `imported` vectors; the files
        that were `rewritten`; and the `damaged_cache` entries, which are removed.

    Example:
        >>> cbir.verify("photos.cbir")["damaged"]
        []
    """
    from ..files.cache import check_cache
    from ..runtime.cluster import Cluster
    from ..search.preparing import Preparer
    from ..store.verification import run_verification

    result = run_verification(
        store, repair or drop_imported, drop_imported, Preparer(Cluster(workers=0))
    )
    return result | {"damaged_cache": check_cache()}


def changes(store: Place, start: int | None = None, end: int | None = None) -> pa.Table:
    """List what happened to images between two snapshots.

    Args:
        start: The earlier snapshot, or 0 for none. By default, the one before the last index run,
            import or restore.
        end: The later snapshot. By default, the latest.

    Returns:
        An Arrow table of `path`, `change` and `before`. A change is "damaged", "removed",
        "returned", "changed", "moved" or "added", in that order. `before` is an image's earlier
        path, if it had another.

    Example:
        >>> import os
        >>> os.rename("photos/cat/00.jpg", "photos/cat/first.jpg")
        >>> _ = cbir.index("photos", "photos.cbir")
        >>> cbir.changes("photos.cbir").to_pylist()
        [{'path': 'cat/first.jpg', 'change': 'moved', 'before': 'cat/00.jpg'}]
    """
    from ..indexing.comparing import list_changes

    return list_changes(store, start, end)


def compact(
    store: Place,
    *,
    keep_days: float = 30,
    tolerate: int = 1,
    forget_missing: bool = False,
    prepare: Several[str] = (),
    refit: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, int]:
    """Merge small segments, expire old snapshots, and delete the files that nothing needs.

    It is safe beside readers, writers and unfinished runs. Pinned snapshots stay.

    Args:
        keep_days: Expire a snapshot this many days after the next one replaced it.
        tolerate: Merge a feature's small segments only if it has more than this many.
        forget_missing: Forget missing and damaged images, with their columns and imported vectors.

    Returns:
        The latest `snapshot`, the `merged_segments`, `expired_snapshots` and `freed_bytes`, and how
        many images were `forgotten`.

    Example:
        >>> cbir.compact("photos.cbir", keep_days=7)["expired_snapshots"]
        0
    """
    from ..runtime.cluster import Cluster
    from ..search.preparing import Preparer
    from ..store.compaction import run_compaction

    at_least(0, keep_days=keep_days, tolerate=tolerate)
    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        finish = Preparer(cluster, several(prepare), refit, tolerate)
        return run_compaction(store, keep_days, tolerate, forget_missing, finish)


def restore(store: Place, snapshot: int) -> int:
    """Bring back an earlier snapshot's contents, as a new snapshot.

    Args:
        snapshot: The number of a snapshot that is still kept.

    Returns:
        The number of the new snapshot.

    Example:
        >>> cbir.restore("photos.cbir", 1)
        2
    """
    from ..store.history import run_restore

    return run_restore(store, snapshot)


def pin(store: Place, snapshot: int | None = None, *, pinned: bool = True) -> int:
    """Keep a snapshot from expiring, as for a paper that cites it.

    Args:
        snapshot: Its number. By default, the latest.
        pinned: With False, let it expire after all.

    Returns:
        The number of that snapshot.

    Example:
        >>> cbir.pin("photos.cbir")
        1
    """
    from ..store.history import run_pin

    return run_pin(store, snapshot, pinned)

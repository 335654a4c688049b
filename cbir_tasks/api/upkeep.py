"""Keep a store sound and small, and choose among its snapshots."""

from __future__ import annotations

from typing import Any

from ..errors import at_least
from ..files.locations import Place


def verify(store: Place, *, repair: bool = False) -> dict[str, Any]:
    """Check the size and checksum of every file of every kept snapshot.

    Args:
        repair: Forget damaged segments, so that the next index run computes them again.

    Returns:
        The latest `snapshot`, how many `files` and `bytes` were read, and what is `damaged`: rows
        of a `file` and the `snapshots` that need it.

    Example:
        >>> cbir.verify("photos.cbir")["damaged"]
        []
    """
    from ..store.verification import run_verification

    return run_verification(store, repair)


def compact(store: Place, *, keep_days: float = 30, tolerate: int = 1) -> dict[str, int]:
    """Merge small segments, expire old snapshots, and delete the files that nothing needs.

    It is safe beside readers, writers and unfinished runs. Pinned snapshots stay.

    Args:
        keep_days: Expire a snapshot this many days after the next one replaced it.
        tolerate: Merge a feature's small segments only if it has more than this many.

    Returns:
        The latest `snapshot`, and the `merged_segments`, `expired_snapshots` and `freed_bytes`.

    Example:
        >>> cbir.compact("photos.cbir", keep_days=7)["expired_snapshots"]
        0
    """
    from ..store.compaction import run_compaction

    at_least(0, keep_days=keep_days, tolerate=tolerate)
    return run_compaction(store, keep_days, tolerate)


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

"""Bring back an earlier snapshot, or keep one for good."""

from ..locations import Place
from .commits import commit, until_committed
from .files import open_files
from .snapshot import existing_manifest, kept_manifest


def restore(store: Place, snapshot: int) -> int:
    """Commit an earlier snapshot's contents as a new snapshot, and return its number."""
    files = open_files(store)

    def work() -> int:
        latest = existing_manifest(files)
        earlier = kept_manifest(files, latest, snapshot)
        update = {"snapshot": latest.snapshot, "history": latest.history}
        return commit(files, earlier.model_copy(update=update), f"restore {snapshot}").snapshot

    return until_committed(work)


def pin(store: Place, snapshot: int | None = None, *, pinned: bool = True) -> int:
    """Exempt a snapshot, by default the latest, from expiring, and return its number.

    A pin is itself a commit, so that it cannot cross with a compaction.
    """
    files = open_files(store)

    def work() -> int:
        latest = existing_manifest(files)
        number = kept_manifest(
            files, latest, latest.snapshot if snapshot is None else snapshot
        ).snapshot
        history = [
            event.model_copy(update={"pinned": pinned}) if event.snapshot == number else event
            for event in latest.history
        ]
        if history != latest.history:
            action = f"{'pin' if pinned else 'unpin'} {number}"
            commit(files, latest.model_copy(update={"history": history}), action)
        return number

    return until_committed(work)

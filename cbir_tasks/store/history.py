"""Bring back an earlier snapshot, or keep one for good."""

from ..files.locations import Place
from ..files.storage import open_files
from .commits import commit, existing_manifest, kept_manifest, until_committed


def run_restore(store: Place, snapshot: int) -> int:
    """Commit an earlier snapshot's contents as a new snapshot, and return its number."""
    files = open_files(store)

    def work() -> int:
        latest = existing_manifest(files)
        earlier = kept_manifest(files, latest, snapshot)
        update = {"snapshot": latest.snapshot, "history": latest.history, "next_id": latest.next_id}
        return commit(files, earlier.model_copy(update=update), f"restore {snapshot}").snapshot

    return until_committed(work)


def run_pin(store: Place, snapshot: int | None, pinned: bool) -> int:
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

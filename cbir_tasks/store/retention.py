"""Tell what is old enough to delete, though some machine's clock may be wrong."""

import time
from collections.abc import Mapping, Sequence

from ..files.storage import Entry, Files, new_name
from ..once import cached_property
from .commits import manifest_name
from .manifest import Event

DAY = 86400


class Clock:
    """Time has passed only if it has both here and where the store's files get their times."""

    def __init__(self, files: Files) -> None:
        self._files, self._now = files, time.time()

    def passed(self, days: float, since: float) -> bool:
        return self._now - since > days * DAY and self._stores_now - since > days * DAY

    @cached_property
    def _stores_now(self) -> float:
        name = f"work/{new_name()}.probe"
        self._files.write({name: b"What time is it?\n"})
        try:
            return self._files.walk("work")[name].modified
        finally:
            self._files.delete([name])


def retained(
    history: Sequence[Event], days: float, present: Mapping[str, Entry], clock: Clock
) -> list[Event]:
    """The snapshots that stay. With no days to keep, those are only the pinned ones."""

    def expired(event: Event) -> bool:
        if event.superseded is None:
            return False
        successor = present.get(manifest_name(event.snapshot + 1), Entry(0, 0))
        told = max(event.superseded, event.created).timestamp()
        return clock.passed(days, max(told, successor.modified))

    return [event for event in history if event.pinned or (days and not expired(event))]

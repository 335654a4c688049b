"""Run work that may hang, and give it up if it does."""

import faulthandler
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager

from .errands import Errand

IMAGE_TIMEOUT = 120.0
"""The seconds that one image may take, unless a job is told otherwise."""
_LONGEST = 1e6  # Timers refuse infinity.


class WorkerDied(Exception):
    """The process that ran a task ended or hung, which may or may not be the task's doing."""


class Watch:
    """With `expendable`, a hang ends this process, which must be ours and run nothing else."""

    def __init__(self, timeout: float, *, expendable: bool) -> None:
        self._timeout, self._expendable = min(timeout, _LONGEST), expendable
        self._deadline, self._given_up = float("inf"), False

    @contextmanager
    def limit(self, images: int) -> Iterator[None]:
        """Allow the enclosed step the time of so many images."""
        if self._given_up:
            raise WorkerDied
        self._deadline = time.monotonic() + self._timeout * images
        try:
            yield
        finally:
            self._deadline = float("inf")

    def run[Result](
        self, work: Callable[[], Result], batch: int, wanted: Callable[[], bool]
    ) -> Result | WorkerDied:
        """Run `work` on a thread until it ends, hangs, or is no longer wanted."""
        self._arm(batch)  # First, since the work may never hand the GIL back.
        try:
            outcome = Errand(work).start().outcome
            while not outcome.done() and time.monotonic() < self._deadline and wanted():
                if not wait([outcome], 0.25).done:
                    self._arm(batch)
        finally:
            if self._expendable:
                faulthandler.cancel_dump_traceback_later()
        if outcome.done() and not isinstance(outcome.exception(), MemoryError):
            return outcome.result()
        if self._expendable:  # A thread cannot be stopped.
            os._exit(1)
        self._given_up = True
        wait([outcome], 1)  # Native code can crash if Python exits under it.
        return WorkerDied()

    def _arm(self, batch: int) -> None:
        """Code that hangs with the GIL stops the watching too, but not this timer."""
        if self._expendable:
            faulthandler.dump_traceback_later(self._timeout * batch + 2, file=2, exit=True)

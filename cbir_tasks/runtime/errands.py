"""Work that may block for good, as a read does on a hard NFS mount whose server is gone.

No call interrupts it, so it runs on a daemon thread, which is left behind. What is slow is told
from what is stuck by the thread's processor time, which grows whenever a little more arrives.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

_SLOWEST = 1e6
"""The bytes a second that are asked of a read which shows no progress until its end."""
_BUSY = 20
"""A thread that polls looks busy though nothing arrives. It gets this many times as long."""


class Stalled(TimeoutError):
    """An errand was given up."""


class Errand[Result]:
    """A call for another thread to make."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self.outcome: Future[Result] = Future()
        self._work = work
        self._clock = time.CLOCK_MONOTONIC  # Until its thread has one, it counts as busy.

    def start(self) -> Self:
        """Run it on a thread of its own."""
        threading.Thread(target=self.run, daemon=True).start()
        return self

    def run(self) -> None:
        """Run it on this thread, unless its outcome was canceled."""
        if self.outcome.set_running_or_notify_cancel():
            if hasattr(time, "pthread_getcpuclockid"):  # macOS lacks it.
                self._clock = time.pthread_getcpuclockid(threading.get_ident())
            try:
                self.outcome.set_result(self._work())
            except BaseException as error:
                self.outcome.set_exception(error)

    def result(self, silence: float, longest: float = math.inf) -> Result:
        """Wait for it. Raise Stalled after `silence` seconds without progress, or `longest`."""
        step = min(silence / 4, 1.0)
        # Steps are counted, since the clock also runs on while the process is suspended.
        used, silent, waited = 0, 0.0, 0.0
        while not self._ends_within(step):
            before, used = used, self._used()
            silent, waited = silent + step if used == before else 0, waited + step
            if silent >= silence or waited >= longest:
                raise Stalled(f"no answer for {silence:,.0f} s")
        return self.outcome.result()

    def read(self, size: int, patience: float) -> Result:
        """As `result`, for a read of so many bytes, which gets time for them too."""
        silence = patience + size / _SLOWEST
        return self.result(silence, _BUSY * silence)

    def _ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            self.outcome.exception(seconds)
        return self.outcome.done()

    def _used(self) -> int:
        try:
            return time.clock_gettime_ns(self._clock)
        except OSError:  # The thread has just ended.
            return -1

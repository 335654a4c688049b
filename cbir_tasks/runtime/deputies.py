"""On a worker that is not ours, tasks run in a deputy: a child process for each busy thread.

A task that hangs or crashes then ends no one else's, and a large picture does not count against
the limit at which Dask pauses or kills the worker.
"""

import os
import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from .children import start_for_tasks, stop
from .tuning import tune_own_process
from .watchdog import WorkerDied
from .worker import run_task

_IDLE_SECONDS = 60
"""How long a deputy keeps its kernels and models for another task."""
_idle: list[_Deputy] = []


def delegate(job: str, shared: bytes, item: bytes) -> bytes:
    """`run_task` in a deputy. If that dies, the result is WorkerDied."""
    try:
        deputy = _idle.pop()
    except IndexError:
        deputy = _Deputy()
    return deputy.run(job, shared, item)


class _Deputy:
    def __init__(self) -> None:
        self._process, self._line = start_for_tasks(__name__)
        self._timer: threading.Timer | None = None

    def run(self, *task: object) -> bytes:
        if self._timer:
            self._timer.cancel()
        try:
            self._line.send(task)
            answer = self._line.recv_bytes()
        except EOFError, OSError:
            self._end()
            return pickle.dumps((None, WorkerDied()))
        self._timer = threading.Timer(_IDLE_SECONDS, self._retire)
        self._timer.daemon = True
        self._timer.start()
        _idle.append(self)
        return answer

    def _retire(self) -> None:
        with suppress(ValueError):  # A task has just taken it.
            _idle.remove(self)
            self._end()

    def _end(self) -> None:
        self._line.close()
        stop(self._process, 1)


def _serve(line: Connection) -> None:
    def follow_worker() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=follow_worker, daemon=True).start()
    tune_own_process()
    with suppress(EOFError, ConnectionError):
        while True:
            line.send_bytes(run_task(*line.recv()))
            sys.stdout.flush()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))

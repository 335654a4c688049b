"""End `cbir schedule` with a clear error once its Prefect server is gone."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context

import psutil

from .own_server import Server
from .server import SERVER_DIED, api_fault

PATIENCE = 120
"""The seconds for which a user's own API may be away, as it is during a restart."""


@contextmanager
def ending_with(server: Server | None, tell: Callable[[str], None]) -> Iterator[None]:
    """Within this, the process and its runs end if this server does, or else the configured API.

    They end at once, as a job may. To stop in order, Prefect's runner would need the server, and
    would try it for minutes, with a traceback for each try.
    """
    finished = threading.Event()

    def watch() -> None:
        fault = _await_death(server) if server else _await_outage(finished)
        if finished.is_set():
            return
        logging.disable()
        try:
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            tell(f"Error: {fault}")
        finally:
            os._exit(1)

    threading.Thread(target=copy_context().run, args=[watch], daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _await_death(server: Server) -> str:
    server.process.wait()
    return SERVER_DIED


def _await_outage(finished: threading.Event) -> str | None:
    seen = time.monotonic()
    while not finished.wait(PATIENCE / 12):
        if not (fault := api_fault()):
            seen = time.monotonic()
        elif time.monotonic() > seen + PATIENCE:
            return fault
    return None

"""The Prefect API that a command or a flow uses: the user's, or a server of our own."""

import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from cbir_tasks.errors import CbirError
from cbir_tasks.files.locations import redact

from .own_server import Server, own_server
from .passwords import known_password
from .settings import configured_api, load_prefect, private_defaults

SERVER_DIED = "The Prefect server has died. Start again; finished work is kept."


@contextmanager
def prefect_api(port: int | None = None) -> Iterator[Server | None]:
    """Give a command a working API. This yields the server, if one had to be started."""
    load_prefect()
    if configured_api():
        with known_password():
            if fault := api_fault():
                raise CbirError(fault)
            yield None
    else:
        with own_server(port) as server, _clients_set_up(), _using(server):
            yield server


@contextmanager
def private_server() -> Iterator[None]:
    """Run the flows within it on an embedded server with a password, unless an API is configured.

    The flows of cbir do so by themselves. Put it around a flow of your own, for which Prefect
    would start a server that every user of the machine can use.
    """
    load_prefect()
    from prefect.settings import get_current_settings

    if get_current_settings().api.url:
        with private_defaults(), known_password():
            yield
    else:
        with _embedded.borrow() as server, _using(server):
            yield


def api_fault() -> str | None:
    """What keeps the configured API from being used, with the remedy."""
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        url = str(client.api_url).rstrip("/")
        try:
            client.hello()  # Unlike the health check, this needs the password.
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 401:
                return redact(
                    f"The Prefect API at {url} needs its password or key.\n"
                    "Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Prefect Cloud."
                )
            return (
                redact(f"Cannot reach the Prefect API at {url}: {error}".splitlines()[0])
                + "\nStart it, or take PREFECT_API_URL out of the environment or the profile."
            )
    return None


class _Embedded:
    """One server for all the flows of a program, on any threads, since it is slow to start."""

    def __init__(self) -> None:
        self._lock, self._server_life, self._use = threading.Lock(), ExitStack(), ExitStack()
        self._server: Server | None = None
        self._borrowers = 0
        atexit.register(self._server_life.close)

    @contextmanager
    def borrow(self) -> Iterator[Server]:
        with self._lock:
            if self._server is None or self._server.process.poll() is not None:
                self._server = self._server_life.enter_context(own_server())
            if not self._borrowers:
                self._use.enter_context(_clients_set_up())
            self._borrowers += 1
            server = self._server
        try:
            yield server
        finally:
            with self._lock:
                self._borrowers -= 1
                if not self._borrowers:
                    self._use.close()


_embedded = _Embedded()


@contextmanager
def _using(server: Server) -> Iterator[None]:
    import httpx

    try:
        with private_defaults(), server.as_api():
            yield
    except httpx.TransportError as error:
        if server.process.poll() is None:
            raise
        raise CbirError(SERVER_DIED) from error


@contextmanager
def _clients_set_up() -> Iterator[None]:
    """Change what all of the process's clients share, and afterwards put it back."""
    before = os.environ.get("no_proxy")
    # A proxy must neither get these requests nor answer them.
    spared = before or os.environ.get("NO_PROXY")
    if spared != "*":
        os.environ["no_proxy"] = f"{spared},127.0.0.1" if spared else "127.0.0.1"
    try:
        _flush()
        yield
    finally:
        _flush()
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


def _flush() -> None:
    """Send the queued logs and task states, and end their senders, which keep to one API."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # On a thread with an event loop, such as a notebook's, Prefect would not wait.
    with ThreadPoolExecutor(1) as thread:
        for worker in (APILogWorker, EventsWorker):
            thread.submit(worker.drain_all, timeout=10).result()

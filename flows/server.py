"""The Prefect API that a command uses: the user's, or a server of its own on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cbir_tasks.errors import CbirError
from cbir_tasks.files.locations import redact
from cbir_tasks.runtime.children import start_module, stop

from .settings import configured_api, load_prefect, private_defaults

_START_SECONDS = 300


@contextmanager
def prefect_api(port: int | None = None) -> Iterator[str]:
    """The URL of a working API. Only a server on a given `port` has the UI and runs schedules."""
    load_prefect()
    from prefect import get_client, settings

    if url := configured_api():
        with get_client(sync_client=True) as client:
            if fault := client.api_healthcheck():
                raise CbirError(
                    redact(f"Cannot reach the Prefect API at {url}: {fault}".splitlines()[0])
                    + "\nStart it, or take PREFECT_API_URL out of the environment or the profile."
                )
        yield redact(url)
        return
    lasting, port = port is not None, _free(port or 0)
    origin = f"http://127.0.0.1:{port}"
    # A proxy must neither get these requests nor answer them.
    spared = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{spared},127.0.0.1" if spared else "127.0.0.1"
    with (
        private_defaults(),
        settings.temporary_settings(
            updates={settings.PREFECT_API_URL: f"{origin}/api"},
            set_defaults={
                # Any page in a browser can reach loopback; only the server's own may use it.
                settings.PREFECT_SERVER_CORS_ALLOWED_ORIGINS: origin,
                settings.PREFECT_UI_API_URL: f"{origin}/api",
            },
        ),
        _serving(port, lasting=lasting) as server,
    ):
        _await_health(f"{origin}/api", server)
        try:
            yield f"{origin}/api"
        finally:
            _flush()


def _free(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise CbirError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another with --port, "
            f"or if a Prefect server is there, set PREFECT_API_URL=http://127.0.0.1:{port}/api."
        ) from None


@contextmanager
def _serving(port: int, *, lasting: bool) -> Iterator[subprocess.Popen[bytes]]:
    import platformdirs
    from prefect.settings import get_current_settings

    variables: dict[str, Any] = get_current_settings().to_environment_variables(exclude_unset=True)
    if lasting:
        # Prefect would unpack its UI into the install, which may be read-only.
        static = platformdirs.user_cache_path("cbir") / "prefect-ui"
        variables = {"PREFECT_UI_STATIC_DIRECTORY": str(static)} | variables
    else:
        variables |= {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_SERVER_UI_ENABLED": "0"}
    server = start_module(f"{__package__}.server_process", port, stdout=2, env=variables)
    try:
        yield server
    finally:
        stop(server, 10)


def _await_health(url: str, server: subprocess.Popen[bytes]) -> None:
    import httpx

    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                client.get(f"{url}/health").raise_for_status()
                return
            time.sleep(0.1)
    raise CbirError(
        "The Prefect server did not start. `prefect server start` shows why; "
        "another PREFECT_HOME gives it a new database."
    )


def _flush() -> None:
    """Send the logs and task states that are still queued."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=10)

"""A Prefect server of our own on loopback. Whoever gets in can run code, so it has a password."""

import os
import secrets
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from cbir_tasks.errors import CbirError
from cbir_tasks.runtime.children import start_module, stop

from .passwords import chosen_password
from .settings import private_defaults

_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    origin: str
    password: str = field(repr=False)
    process: subprocess.Popen[bytes]
    has_ui: bool

    def as_api(self) -> AbstractContextManager[Any]:
        """Within this, Prefect's clients use this server, and so do the runs that they start."""
        from prefect.settings import temporary_settings

        page = self.origin if self.has_ui else ""  # Each run logs a link to it.
        return temporary_settings(
            {"api.url": f"{self.origin}/api", "api.auth_string": self.password, "ui_url": page}
        )


@contextmanager
def own_server(port: int | None = None) -> Iterator[Server]:
    """A server that is ready to answer. Only one on a given `port` has the UI and schedules."""
    password = chosen_password() or f"cbir:{secrets.token_hex(16)}"
    # The port is ours from before the server starts until its clients have finished. A stranger
    # who took it in between would be sent the password, and could hand out runs.
    with _listen(port or 0) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = start_module(
            f"{__package__}.server_process",
            listener.fileno(),
            pass_fds=[listener.fileno()],
            stdout=2,
            env=_variables(origin, password, lasting=port is not None),
        )
        closing = threading.Event()
        stand_in = threading.Thread(
            target=_hang_up_after, args=(process, listener, closing), daemon=True
        )
        stand_in.start()
        try:
            _await_health(origin)
            yield Server(origin, password, process, has_ui=port is not None)
        finally:
            closing.set()
            stop(process, 10)
            stand_in.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CbirError(f"Cannot use port {port}: {cause}. Choose another with --port.") from None


def _variables(origin: str, password: str, *, lasting: bool) -> dict[str, str]:
    """The server's settings. Unlike its arguments, its environment is hidden from other users."""
    import platformdirs
    from prefect.settings import temporary_settings

    with (
        private_defaults(),
        temporary_settings(
            updates={"api.url": f"{origin}/api", "server.api.auth_string": password},
            set_defaults={
                # Any page in a browser can reach loopback; only the server's own may use it.
                "server.api.cors_allowed_origins": origin,
                "server.ui.api_url": f"{origin}/api",
            },
        ) as settings,
    ):
        variables = settings.to_environment_variables(exclude_unset=True)
    if not lasting:
        return variables | {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_SERVER_UI_ENABLED": "0"}
    # Prefect would unpack its UI into the install, which may be read-only.
    static = platformdirs.user_cache_path("cbir") / "prefect-ui"
    return {"PREFECT_UI_STATIC_DIRECTORY": str(static)} | variables


def _hang_up_after(
    process: subprocess.Popen[bytes], listener: socket.socket, closing: threading.Event
) -> None:
    """Once the server has died, its clients should fail at once, and not wait on the open port."""
    while process.poll() is None:  # `wait` would hold a lock, which a fork of the host inherits.
        if closing.wait(0.2):
            return
    listener.settimeout(0.1)
    while not closing.is_set():
        with suppress(OSError):
            listener.accept()[0].close()


def _await_health(origin: str) -> None:
    import httpx

    try:
        # The request waits in the port's queue until the server is ready.
        answer = httpx.get(f"{origin}/api/health", timeout=_START_SECONDS, trust_env=False)
        answer.raise_for_status()
    except httpx.HTTPError:
        raise CbirError(
            "The Prefect server did not start. `prefect server start` shows why; "
            "another PREFECT_HOME gives it a new database."
        ) from None

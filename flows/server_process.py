"""A Prefect server as a process, on a socket that it inherits. The argument is its descriptor.

Unlike Prefect's own embedded server, this one ends when its standard input closes, and so does not
outlive an owner that was killed.
"""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import uvicorn


def main(listener: socket.socket) -> None:
    server = uvicorn.Server(
        uvicorn.Config(
            "prefect.server.api.server:create_app",
            factory=True,
            log_level="critical",
            lifespan="on",
            timeout_graceful_shutdown=2,
        )
    )

    def follow_owner() -> None:
        os.read(0, 1)
        server.should_exit = True
        time.sleep(8 if server.started else 0)
        os._exit(0)

    threading.Thread(target=follow_owner, daemon=True).start()
    _keep_files_private()
    server.run([listener])


def _keep_files_private() -> None:
    """The database holds paths, logs and the secrets of blocks, with the key to those."""
    from prefect.settings import PREFECT_SERVER_DATABASE_CONNECTION_URL
    from sqlalchemy import make_url

    os.umask(0o077)
    url = make_url(PREFECT_SERVER_DATABASE_CONNECTION_URL.value())
    if url.get_backend_name() == "sqlite" and url.database:
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError, PermissionError):
                Path(url.database + suffix).chmod(0o600)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))

"""A Prefect server on loopback, as a process: `python -m cbir_flows.server_process PORT`.

Unlike Prefect's own embedded server, this one ends when its standard input closes, and so does not
outlive an owner that was killed.
"""

import os
import sys
import threading
import time

import uvicorn


def main(port: int) -> None:
    server = uvicorn.Server(
        uvicorn.Config(
            "prefect.server.api.server:create_app",
            factory=True,
            log_level="critical",
            lifespan="on",
            host="127.0.0.1",
            port=port,
            timeout_graceful_shutdown=2,
        )
    )

    def follow_owner() -> None:
        os.read(0, 1)
        server.should_exit = True
        time.sleep(8 if server.started else 0)
        os._exit(0)

    threading.Thread(target=follow_owner, daemon=True).start()
    server.run()


if __name__ == "__main__":
    main(int(sys.argv[1]))

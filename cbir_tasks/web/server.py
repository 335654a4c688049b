"""Listen on an address and run the application there."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from ..api.store import Store
from ..errors import CbirError
from ..files.locations import why
from ..runtime.threads import lone_threads
from .api import application
from .connections import IdentifiedConnection
from .following import Follower
from .guards import Guard, is_loopback
from .peers import knows_own_user


def serve(
    store: Store, host: str, port: int, token: str | None, tell: Callable[[str], None]
) -> None:
    """Serve the page and the API until interrupted. Port 0 takes any free port.

    With a token, whoever has it gets in. Without one, only the user who runs this does.
    """
    if not token and not is_loopback(host):
        raise CbirError(
            f"Other machines could reach {host or 'every address'}, so it needs a token. "
            "Set CBIR_TOKEN to a long random text, or leave out --host."
        )
    made = None if token or knows_own_user() else secrets.token_hex(16)
    follower = Follower(store, tell)
    del store  # This frame lasts as long as the server, and must not pin the first snapshot.
    # Left on, the threads of BLAS would spin for a tenth of a second after each query.
    with listen(host, port) as listener, suppress(KeyboardInterrupt), follower, lone_threads():
        server = web_server(follower, token or made)
        tell(f"Serving {len(follower.store):,} images at {url_of(listener)}")
        if token:
            tell("To sign a browser in, open that address once with ?token= and the token.")
        elif made:
            tell("This system does not say whose a connection is, so every request needs a token.")
            tell(f"Sign in at {url_of(listener)}?token={made}")
        server.run([listener])


def web_server(follower: Follower, token: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        Guard(application(follower), token),
        http=IdentifiedConnection,
        access_log=False,  # It would record the token of a sign-in link.
        log_config=None,
        server_header=False,
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CbirError(f"A port is a number from 0 to 65535, not {port}.")
    # A hosts file could point this name anywhere.
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=1024)
    except OSError as error:
        cause = why(error).partition(" (while")[0].lower()
        raise CbirError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each body waits 40 ms for its headers' acknowledgment.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

"""TLS for Dask, in which the failure of one connection does not end another.

After a failed system call, Python leaves the error in OpenSSL's queue for the thread, and then
reports it again for a healthy connection (python/cpython#148594). Dask serves all connections on
one thread, so a worker that has died could cost a job its scheduler.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import distributed


def _forgetting(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: ssl.SSLSocket, *arguments: Any, **options: Any) -> Any:
        try:
            return method(self, *arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Refusing this list of ciphers empties the queue.
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _forgetting(ssl.SSLSocket.do_handshake)
    read = _forgetting(ssl.SSLSocket.read)
    send = _forgetting(ssl.SSLSocket.send)


class Security(distributed.Security):  # type: ignore[misc]
    """Dask's own, with those sockets."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments

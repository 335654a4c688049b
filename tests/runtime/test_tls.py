import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from cbir_tasks.runtime.tls import Security


def connected(security):
    """The two ends of a TLS connection."""
    ours, theirs = socket.socketpair()
    listening = security.get_listen_args("scheduler")["ssl_context"]
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(listening.wrap_socket, theirs, server_side=True)
        client = security.get_connection_args("worker")["ssl_context"].wrap_socket(ours)
    return client, server.result()


@pytest.mark.parametrize("side", [0, 1])
def test_a_broken_connection_leaves_the_others_whole(side):
    security = Security.temporary()
    broken, healthy = connected(security), connected(security)
    with broken[side], healthy[side], healthy[1 - side]:
        broken[1 - side].close()
        with pytest.raises(OSError):
            broken[side].send(b"lost")
        healthy[side].setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy[side].recv(4)
        healthy[1 - side].send(b"kept")
        assert healthy[side].recv(4) == b"kept"

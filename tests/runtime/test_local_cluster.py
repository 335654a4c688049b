"""The cluster that a job starts for itself."""

import os
import socket
import ssl
import stat
from contextlib import suppress
from pathlib import Path

import distributed
import psutil
import pytest

from cbir_tasks.runtime.cluster import Cluster


@pytest.fixture(scope="module")
def started():
    """A cluster's client, and the addresses on which its processes listen."""
    variables, others = dict(os.environ), set(psutil.Process().children(recursive=True))
    with Cluster(workers=1) as cluster:
        assert sorted(cluster.map(pow, 2, [3, 4], here=False)) == [(3, 8), (4, 16)]
        assert dict(os.environ) == variables
        processes = set(psutil.Process().children(recursive=True)) - others
        sockets = [each for process in processes for each in process.net_connections()]
        yield cluster._client, [tuple(each.laddr) for each in sockets if each.status == "LISTEN"]


def answer(address, context):
    """What a caller hears, by TLS or else by HTTP. Dask greets whomever it lets in."""
    with (
        socket.create_connection(address, 60) as plain,
        suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain) if context else plain as line,
    ):
        if not context:
            line.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return line.recv(64)
    return b""


def test_only_the_owners_key_opens_its_ports(started):
    client, addresses = started
    assert [host for host, _ in addresses] == ["127.0.0.1"] * 3  # Scheduler, nanny and worker.
    owner, stranger = (
        security.get_connection_args("client")["ssl_context"]
        for security in (client.security, distributed.Security.temporary())
    )
    keyless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for context in (stranger, keyless):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for address in addresses:
        assert answer(address, owner)
        assert [answer(address, context) for context in (None, keyless, stranger)] == [b""] * 3


def test_workers_import_from_no_folder_that_others_can_reach(started):
    (worker,) = started[0].scheduler_info(1)["workers"].values()
    folder = Path(worker["local_directory"]).parents[1]
    assert (folder.stat().st_uid, stat.S_IMODE(folder.stat().st_mode)) == (os.getuid(), 0o700)


def test_dask_neither_pauses_nor_kills_a_worker_for_its_memory(started):
    client = started[0]
    workers = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
    nannies = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit, nanny=True)
    assert [*workers.values(), *nannies.values()] == [None, None]

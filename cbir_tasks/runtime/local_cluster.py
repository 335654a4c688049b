"""A Dask cluster on this machine, kept by a child process.

Dask's `LocalCluster` changes the environment and the logging of the process that starts it, and
its workers run that process's main script again. In a child, none of that reaches the caller.
"""

import gc
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any

from ..errors import CbirError
from .children import start_module, stop

_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
}
_ENVIRONMENT = {
    # Workers fill the cores, so no library is to start threads of its own.
    **{f"{name}_NUM_THREADS": "1" for name in ("MKL", "OMP", "OPENBLAS")},
    "OPENCV_FOR_THREADS_NUM": "1",
}


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """The client of a new cluster, whose workers have one thread each."""
    import dask.config

    ours, theirs = socket.socketpair()
    with theirs:
        descriptor, variables = theirs.fileno(), _ENVIRONMENT | dict(os.environ)
        keeper = start_module(__name__, descriptor, pass_fds=[descriptor], env=variables)
    try:
        with Connection(ours.detach()) as line:
            try:
                line.send((workers, dask.config.config))
                from distributed import Client  # Meanwhile, the child imports it too.

                address, security = line.recv()
            except (EOFError, ConnectionError):
                raise CbirError(
                    "The local Dask cluster did not start. With --workers 0, a job needs none."
                ) from None
        with Client(address, security=security, set_as_default=False) as client:
            yield client
    finally:
        stop(keeper, 20)


def _keep(line: Connection) -> None:
    """Run the cluster until standard input closes."""
    # Workers are forked from a process that imports Dask once, and at the same time as this one.
    forkserver.set_forkserver_preload(["distributed", "distributed.worker", "numpy"])
    forkserver.ensure_running()
    import dask.config
    from distributed import LocalCluster

    workers, settings = line.recv()
    dask.config.update(dask.config.config, settings)
    dask.config.set(_SETTINGS)
    logging.disable()
    encrypted = dask.config.get("distributed.comm.require-encryption")
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tls://" if encrypted else "tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        preload=["cbir_tasks.runtime.tuning"],
    ) as cluster:
        with suppress(BrokenPipeError):  # The owner was interrupted meanwhile.
            line.send((cluster.scheduler_address, cluster.security))
        sys.stdin.buffer.read()


if __name__ == "__main__":
    _keep(Connection(int(sys.argv[1])))
    gc.freeze()  # The owner waits for the exit, which a last search for garbage would slow.

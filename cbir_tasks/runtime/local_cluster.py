"""A Dask cluster on this machine, kept by a child process.

Dask's `LocalCluster` changes the environment and the logging of the process that starts it, and
its workers run that process's main script again. In a child, none of that reaches the caller.
"""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import CbirError
from .children import start_for_tasks, stop

_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """The client of a new cluster, whose workers have one thread each."""
    import dask.config

    keeper, line = start_for_tasks(__name__)
    try:
        with line:
            try:
                line.send((workers, dask.config.config))
                from .clients import connect  # Meanwhile, the child imports Dask too.

                address, security = line.recv()
            except EOFError, ConnectionError:
                raise CbirError(
                    "The local Dask cluster did not start. With --workers 0, a job needs none."
                ) from None
        with connect(address=address, security=security) as client:
            yield client
    finally:
        stop(keeper, 20)


def _keep(line: Connection) -> None:
    """Run the cluster until standard input closes."""
    # If this process is killed, Python's tracker would warn as it removes the semaphores.
    sys.warnoptions.append("ignore::UserWarning:multiprocessing.resource_tracker")
    # Workers are forked from a process that imports Dask once, and at the same time as this one.
    forkserver.set_forkserver_preload(["distributed", "distributed.worker", "numpy"])
    forkserver.ensure_running()
    import dask.config

    from .nodes import private_cluster

    workers, settings = line.recv()
    dask.config.update(dask.config.config, settings)
    dask.config.set(_SETTINGS)
    logging.disable()
    with (
        # Workers import from their scratch folders, whose usual parent another user could own.
        TemporaryDirectory(prefix="cbir-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({"temporary-directory": scratch}),
        private_cluster(workers) as cluster,
    ):
        with suppress(BrokenPipeError):  # The owner was interrupted meanwhile.
            line.send((cluster.scheduler_address, cluster.security))
        sys.stdin.buffer.read()


if __name__ == "__main__":
    _keep(Connection(int(sys.argv[1])))
    gc.freeze()  # The owner waits for the exit, which a last search for garbage would slow.

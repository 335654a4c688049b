"""What a Dask worker does around each task."""

import os
import pickle
import socket
import traceback
from collections.abc import Callable
from functools import lru_cache

from ..errors import CbirError
from ..files.locations import forget_connections

Process = tuple[str, int]


def this_process() -> Process:
    return socket.gethostname(), os.getpid()


def entry_point() -> Callable[[str, Process | None, str, bytes, bytes], tuple[str, bytes]]:
    """The function to submit. It returns the host, and an answer like that of `run_task`.

    `guest` is the job's own process if the cluster is not ours, and else None.
    """

    # Nested, it is pickled by value, and so can speak up on a worker with another cbir or none.
    def cbir_task(
        expected: str, guest: Process | None, job: str, shared: bytes, item: bytes
    ) -> tuple[str, bytes]:
        import importlib

        host = socket.gethostname()
        try:
            found = importlib.import_module("cbir_tasks.runtime.version").code_version()
        except (ImportError, AttributeError) as error:
            found = f"none ({error})"
        if found != expected:
            fault = f"has cbir version {found}. Install {expected} there too."
            return host, pickle.dumps((fault, None))
        # Workers that are threads of the job's own process may need what lives only there.
        worker = importlib.import_module("cbir_tasks.runtime.worker")
        if guest in (None, worker.this_process()):
            return host, worker.run_task(job, shared, item)
        deputies = importlib.import_module("cbir_tasks.runtime.deputies")
        return host, deputies.delegate(job, shared, item)

    return cbir_task


def run_task(job: str, shared: bytes, item: bytes) -> bytes:
    """A pickled pair: a fault or None, and the result. A fault in words is said of the worker."""
    import cloudpickle

    _enter_job(job)
    try:
        function, context = pickle.loads(shared)
    except (ImportError, SystemExit) as error:
        fault = f"cannot import code that this job needs ({error!r}). Install it there."
        return pickle.dumps((fault, None))
    try:
        return bytes(cloudpickle.dumps((None, function(context, pickle.loads(item)))))
    except Exception as error:
        if not isinstance(error, CbirError | OSError):
            error.add_note(f"On the worker:\n{traceback.format_exc()}")
        return bytes(cloudpickle.dumps((error, None)))


@lru_cache(maxsize=64)
def _enter_job(job: str) -> None:
    """Once for each job on a worker, which may outlive credentials and archives."""
    forget_connections()

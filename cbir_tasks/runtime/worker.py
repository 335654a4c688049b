"""What a Dask worker does around each task."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..files.locations import forget_connections


def entry_point() -> Callable[[str, str, bytes, bytes], tuple[str, Any, Any]]:
    """The function to submit. It returns the host, a fault or None, and the result."""

    # Nested, it is pickled by value, and so can speak up on a worker with another cbir or none.
    def cbir_task(expected: str, job: str, shared: bytes, item: bytes) -> tuple[str, Any, Any]:
        import importlib
        import pickle
        import socket

        host = socket.gethostname()
        try:
            found = importlib.import_module("cbir_tasks.runtime.version").code_version()
        except (ImportError, AttributeError) as error:
            found = f"none ({error})"
        if found != expected:
            return host, f"has cbir version {found}. Install {expected} there too.", None
        from cbir_tasks.errors import CbirError
        from cbir_tasks.runtime.worker import enter_job

        enter_job(job)
        try:
            function, context = pickle.loads(shared)
        except ImportError as error:
            return host, f"lacks code that this job needs ({error}). Install it there.", None
        try:
            return host, None, function(context, pickle.loads(item))
        except (CbirError, OSError) as error:
            return host, error, None

    return cbir_task


@lru_cache(maxsize=64)
def enter_job(job: str) -> None:
    """Once for each job on a worker, which may outlive credentials and archives."""
    forget_connections()

"""The scheduler and workers of a local cluster, which let no other user of the machine in."""

import logging
from typing import Any

from distributed import Nanny, Scheduler, SpecCluster, Worker

from .tls import Security


def private_cluster(workers: int) -> Any:
    """A running cluster on loopback. Each of its ports asks for a key that is made for it alone."""
    security = Security.temporary()
    shared = {"host": "127.0.0.1", "protocol": "tls://", "security": security, "dashboard": False}
    scheduler = {"cls": _Scheduler, "options": {**shared, "port": 0}}
    options = {
        **shared,
        "worker_class": _Worker,
        "nthreads": 1,
        # With a limit, Dask pauses a worker until it has spilled data, of which ours have none,
        # and kills one whose picture takes more than an even share of the memory.
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
        "preload": [f"{__package__}.tuning"],
    }
    nannies = {number: {"cls": Nanny, "options": options} for number in range(workers)}
    return SpecCluster(nannies, scheduler, security=security)


class _NoHttp:
    """Dask serves logs and tasks over HTTP to anyone, with or without a dashboard."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class _Scheduler(_NoHttp, Scheduler):  # type: ignore[misc]
    pass


class _Worker(_NoHttp, Worker):  # type: ignore[misc]
    pass

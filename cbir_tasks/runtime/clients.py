"""The Dask clients that we open ourselves."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.comm import CommClosedError

from ..errors import CbirError

_LOGS = "distributed.client", "distributed.batched", "tornado.application"


@contextmanager
def connect(**where: Any) -> Iterator[Any]:
    """A client that leaves it to the job to tell of a lost scheduler."""
    client = Client(**where, set_as_default=False)

    def is_news(record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(record.exc_info[1], CommClosedError):
            return False
        return record.name != "distributed.client" or bool(client.status == "running")

    with ExitStack() as stack:
        for log in map(logging.getLogger, _LOGS):
            log.addFilter(is_news)
            stack.callback(log.removeFilter, is_news)
        yield stack.enter_context(client)


@contextmanager
def join(scheduler: str) -> Iterator[Any]:
    """The client of a user's scheduler, given its address or its file."""
    if not scheduler:
        raise CbirError("The scheduler is empty text. Give an address or a scheduler file.")
    is_file = scheduler.endswith(".json") or Path(scheduler).is_file()
    if is_file and not Path(scheduler).is_file():
        raise CbirError(f"No scheduler file at {scheduler}. Start the scheduler first.")
    where = {"scheduler_file" if is_file else "address": scheduler}
    with ExitStack() as stack:
        try:
            client = stack.enter_context(connect(**where))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise CbirError(
                f"Cannot join the Dask scheduler {scheduler}: {cause}\n"
                "Check its address, and for TLS, Dask's distributed.comm.tls settings."
            ) from None
        yield client

"""How a job tells its caller what it is doing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


class Monitor:
    """Runs a job's stages and hears of its progress. This one only logs; the command line draws
    bars, and the flows make each stage a Prefect task."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        """Run one stage. A stage may safely be run again after a fault."""
        return work()

    @contextmanager
    def progress(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each amount done."""
        yield lambda amount: None

    def note(self, text: str) -> None:
        """Something that the user should know."""
        logging.getLogger("cbir").warning(text)

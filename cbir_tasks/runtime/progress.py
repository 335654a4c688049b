"""How a job tells its caller what it is doing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Monitor:
    """Runs a job's stages and hears of its progress. Subclass it to follow a job.

    This one only sends notes to the logger `cbir`. The command line's draws bars, and that of the
    flows makes each stage a Prefect task.

    Example:
        >>> class Stages(cbir.Monitor):
        ...     def stage(self, name, work):
        ...         print(name)
        ...         return work()
        >>> summary = cbir.index("photos", "photos.cbir", monitor=Stages())
        list
        plan
        commit
    """

    def stage[Result](self, name: str, work: Callable[[], Result]) -> Result:
        """Run one stage and return its result. A stage may safely be run again after a fault."""
        return work()

    @contextmanager
    def progress(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """A context manager that gives a function, which the job calls with each amount done."""
        yield lambda amount: None

    def note(self, text: str) -> None:
        """Hear something that the user should know."""
        logging.getLogger("cbir").warning(text)

    def finished(self, job: str, result: Any) -> None:
        """Hear the result of the job "index", "evaluate" or "reproduce", also within a pipeline."""

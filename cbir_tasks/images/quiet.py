"""Keep decoders from printing. What they have to say of a file becomes its reason."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


class NoisyError(Exception):
    """The decoder that a file needs prints from C, so it must run where that goes nowhere."""


@contextmanager
def quiet_logs() -> Iterator[list[str]]:
    """Hold back what tifffile and imagecodecs log meanwhile on this thread, and only that."""
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).addFilter(_passes)
    messages: list[str] = []
    with _heard.set(messages):
        yield messages


def _passes(record: logging.LogRecord) -> bool:
    if (messages := _heard.get()) is not None:
        messages.append(record.getMessage())
    return messages is None

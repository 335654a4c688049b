"""Keep decoders from printing. What they have to say of a file becomes its reason."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_decoding = ContextVar("decoding", default=False)


class NoisyError(Exception):
    """The decoder that a file needs prints from C, so it must run where that goes nowhere."""


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Drop what tifffile and imagecodecs log meanwhile on this thread, and only that."""
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).addFilter(_passes)
    token = _decoding.set(True)
    try:
        yield
    finally:
        _decoding.reset(token)


def _passes(record: logging.LogRecord) -> bool:
    return not _decoding.get()

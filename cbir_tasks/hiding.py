"""Keep a library from importing another that it only probes for."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Refusal:
    def __init__(self, name: str) -> None:
        self._name, self._thread = name, threading.get_ident()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == self._name and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


@contextmanager
def hidden(name: str) -> Iterator[None]:
    """Within, this thread cannot import the module, unless it is loaded already."""
    refusal = _Refusal(name)
    # New lists, since another thread may be walking the old one.
    sys.meta_path = [refusal, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refusal]

"""Attributes that are computed when they are first needed, by one thread only."""

import functools
import threading
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

_locks: WeakValueDictionary[tuple[int, int], Any] = WeakValueDictionary()
"""One for each attribute that is being computed. On its object, it could not be pickled."""
_guard = threading.Lock()

if TYPE_CHECKING:  # Type checkers know only the standard one as a property.
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """The standard one lets several threads compute a value each, and keeps only the last.

        Besides the wasted work, a kernel that was given the address of an earlier one would read
        freed memory.
        """

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            with _guard:
                lock = _locks.setdefault((id(instance), id(self)), threading.RLock())
            with lock:
                return super().__get__(instance, owner)

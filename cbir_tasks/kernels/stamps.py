"""A digest of all that is compiled into a kernel.

Numba copies into a kernel the other kernels that it calls and the constants that it reads, from
whatever file. The digest is taken of the loaded objects, since their files may have been replaced
while this process was running.
"""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash


def stamp(kernel: Any) -> bytes:
    """It changes with the code and the constants that the kernel reaches within its package."""
    package = kernel.__module__.partition(".")[0]
    return xxhash.xxh3_128_digest(repr(list(_Walk(package).parts(kernel))).encode())


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: set[Any] = set()

    def parts(self, thing: Any, names: tuple[str, ...] = ()) -> Iterator[Any]:
        """Plain values that describe the thing. Of a module, only these `names` matter."""
        if options := getattr(thing, "targetoptions", None):
            yield from self.parts(options)
        thing = inspect.unwrap(thing)  # Kernels and intrinsics wrap functions.
        if isinstance(thing, FunctionType | ModuleType | type):
            yield thing.__name__
            home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
            if home.partition(".")[0] == self._package and (thing, names) not in self._seen:
                self._seen.add((thing, names))
                yield from self._definition(thing, names)
        elif isinstance(thing, tuple | list | dict):
            yield len(thing)
            for each in thing.items() if isinstance(thing, dict) else thing:
                yield from self.parts(each)
        elif isinstance(thing, set | frozenset):
            yield sorted(map(repr, thing))
        elif isinstance(thing, np.ndarray):
            yield thing.dtype, thing.shape, xxhash.xxh3_128_digest(thing.tobytes())
        else:
            yield thing

    def _definition(self, thing: Any, names: tuple[str, ...]) -> Iterator[Any]:
        if isinstance(thing, ModuleType):
            yield from self._named(vars(thing), names)
        elif isinstance(thing, type):
            methods = [each for each in vars(thing).values() if isinstance(each, FunctionType)]
            yield from self.parts([getattr(thing, "_fields", ()), methods])
        else:
            enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
            yield from self.parts([thing.__defaults__, enclosed])
            yield from self._code(thing.__code__, thing.__globals__)

    def _code(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        yield code.co_code, code.co_names, code.co_varnames
        for constant in code.co_consts:
            inner = isinstance(constant, CodeType)
            yield from self._code(constant, namespace) if inner else self.parts(constant)
        yield from self._named(namespace, code.co_names)

    def _named(self, namespace: dict[str, Any], names: tuple[str, ...]) -> Iterator[Any]:
        for thing in (namespace[name] for name in names if name in namespace):
            yield from self.parts(thing, names if isinstance(thing, ModuleType) else ())

"""Compile kernels with numba: cached on disk, and free of the GIL."""

import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize

from ..files.cache_folders import cache_folder, is_ours
from ..files.seals import SEALED, read_sealed, write_sealed
from ..once import cached_property
from .stamps import stamp

_TOOLS = repr([numba.__version__, llvmlite.__version__, np.__version__]).encode()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with exact floating-point rules."""
    return _compile(function, fastmath=False)


def fusing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with leave to multiply and add in one step. Sums keep their order."""
    return _compile(function, fastmath={"contract"})


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with leave to reorder floating-point sums, which lets them use SIMD."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _compile[Function: Callable[..., Any]](
    function: Function, fastmath: bool | set[str]
) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    compiled._cache = _Cache(compiled)
    return cast(Function, compiled)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A sealed file for each signature of a kernel.

    That of `cache=True` sees only edits to a kernel's own file, and fails on a damaged one.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    @cached_property
    def _version(self) -> bytes:
        return _TOOLS + stamp(self._compiled)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        saved = read_sealed(self._file(signature, context.codegen()))
        if saved is None or not saved.startswith(self._version):
            _announce()
            return None
        parts = pickle.loads(saved.removeprefix(self._version))
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Those are addresses in this process.
            file = self._file(signature, result.codegen)
            with suppress(OSError):  # On a full disk the kernel runs all the same.
                write_sealed(file, self._version + serialize.dumps(result._reduce()))

    def _file(self, signature: Any, codegen: Any) -> Path:
        function = self._compiled.py_func
        source = Path(function.__code__.co_filename)
        types = [(kind, getattr(kind, "fields", ())) for kind in signature]
        variant = repr([types, codegen.magic_tuple(), sys.implementation.cache_tag])
        name = f"{source.stem}.{function.__name__}-{xxhash.xxh3_64_hexdigest(variant.encode())}"
        return _folder(source.parent) / (name + SEALED)


def _folder(sources: Path) -> Path:
    """Kernels lie beside their source if that is the user's to write to, and else in the cache."""
    beside = sources / "__pycache__"
    place = beside if beside.exists() else sources
    if not numba.config.CACHE_DIR and os.access(place, os.W_OK) and is_ours(place.stat()):
        return beside
    root = Path(numba.config.CACHE_DIR or cache_folder("kernels"))
    return root / f"{sources.name}-{xxhash.xxh3_64_hexdigest(bytes(sources))}"


@cache
def _announce() -> None:
    """Explain the wait, once in a process."""
    logging.getLogger("cbir").warning("Compiling for this machine. Later runs start sooner.")

"""Compile kernels with numba: cached on disk, and free of the GIL."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

from ..files.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]


def kernel(function: Function) -> Function:
    """Compile with exact floating-point rules."""
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder floating-point sums, which lets them use SIMD."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    # This is what `cache=True` does, but with a cache that needs no setting of the whole process.
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Kernels lie beside their source, or in the user's cache if the install is read-only."""

    def get_cache_path(self) -> str:
        beside = Path(super().get_cache_path())
        if not numba.config.CACHE_DIR and os.access(_PACKAGE, os.W_OK):
            return str(beside)
        root = Path(numba.config.CACHE_DIR or cache_folder("kernels"))
        return str(root / self.get_suitable_cache_subpath(self._py_file))


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

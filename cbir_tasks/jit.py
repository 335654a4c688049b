"""Compile kernels with numba: cached on disk, and free of the GIL."""

import ctypes
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from .cache import cache_folder
from .hiding import hidden

Function = TypeVar("Function", bound=Callable[..., Any])

if not numba.config.CACHE_DIR and not os.access(Path(__file__).parent, os.W_OK):
    os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(cache_folder("kernels"))

# This module asks whether there is a BLAS, only to speed up numba's own `convolve`. Importing one
# takes a third of a query's time.
with hidden("scipy.linalg"):
    import numba.np.arraymath

if platform.libc_ver()[0] == "glibc":
    # Kernels allocate buffers of an image's size over and over. Under Dask's setting, glibc gives
    # each back to the system and faults it in again, which costs as much as the kernels do. These
    # are the limits that glibc otherwise reaches by itself: M_MMAP_THRESHOLD, M_TRIM_THRESHOLD.
    ctypes.CDLL(None).mallopt(-3, 32 << 20)
    ctypes.CDLL(None).mallopt(-1, 64 << 20)


def kernel(function: Function) -> Function:
    """Compile with exact floating-point rules."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder floating-point sums, which lets them use SIMD."""
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))

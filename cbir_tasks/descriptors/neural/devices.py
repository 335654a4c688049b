"""Which GPU a process uses, and how many workers a machine should start."""

import ctypes
import logging
import shutil
import socket
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count

from ...runtime.container import memory_limit
from .libraries import onnx_runtime

CUDA = "CUDAExecutionProvider"
_WORKERS_A_GPU = 4
"""Decoding is slower than a GPU, so it takes several workers to keep one fed."""
_WORKER_BYTES = 1e9
_places = ExitStack()
"""The lock on this process's place among the GPU workers, which it holds to its end."""


def suitable_workers() -> int:
    """Each worker holds the model, so memory sets a limit."""
    most = max(1, int(memory_limit() // _WORKER_BYTES))
    if gpus := count_gpus():
        return min(most, _WORKERS_A_GPU * gpus)
    if shutil.which("nvidia-smi") and not _has_cuda():
        logging.getLogger("cbir").warning(
            "The model runs on the CPU. For this machine's GPU, install onnxruntime-gpu in place "
            "of onnxruntime."
        )
    return most


def count_gpus() -> int:
    """Those that ONNX Runtime can use. The driver heeds CUDA_VISIBLE_DEVICES."""
    found = ctypes.c_int(0)
    if _has_cuda():
        with suppress(OSError):
            driver = ctypes.CDLL("libcuda.so.1")
            if driver.cuInit(0) == 0:
                driver.cuDeviceGetCount(ctypes.byref(found))
    return found.value


@cache
def own_gpu() -> int | None:
    """Processes take the GPUs in turn. One that ends leaves its place to the next."""
    from ...files.cache import lock

    if gpus := count_gpus():
        for place in count():
            with suppress(TimeoutError):
                _places.enter_context(lock(f"gpu-{socket.gethostname()}-{place}", wait=False))
                return place % gpus
    return None


def _has_cuda() -> bool:
    return CUDA in onnx_runtime().get_available_providers()

"""Settings of a whole process. Only the start of a process that is ours alone may make them: the
`cbir` command, a scheduled run, a worker of a local cluster, or a deputy."""

import os
import sys
import traceback
import warnings
from dataclasses import dataclass

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_own_process() -> None:
    import ctypes

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # Kernels allocate buffers of an image's size over and over. Unless told to keep them, glibc
        # gives each back to the system and faults it in again, most of all under Dask's setting.
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Untidy tags are everyday, large pictures meet a limit of ours, and no warning names its file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # Numba imports SciPy's BLAS with its first kernel, only to learn whether there is one for its
    # `convolve`. That would take a third of a query's time.
    sys.meta_path.insert(0, RefusedImport("scipy.linalg", within="_check_blas"))


def dask_setup(worker: object) -> None:
    """Dask calls this when a worker preloads this module."""
    tune_own_process()


@dataclass
class RefusedImport:
    """For `sys.meta_path`: a module cannot be imported during calls of the function `within`."""

    module: str
    within: str

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == self.module:
            callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
            if self.within in callers:
                raise ModuleNotFoundError(name)

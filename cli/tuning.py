"""Settings of the whole process, which the command may make because the process is its own."""

import gc
import sys
from typing import Any

from cbir_tasks.runtime.tuning import RefusedImport


def tune_interpreter() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    streams: tuple[Any, ...] = sys.stdout, sys.stderr
    for stream in streams:
        stream.reconfigure(errors="backslashreplace")


def keep_pandas_from_arrow() -> None:
    """pyarrow imports pandas, if it is installed, the first time that it sees a Python value.

    That takes longer than most commands do, so it is shown one while pandas cannot be imported.
    """
    import pyarrow

    sys.meta_path.insert(0, RefusedImport("pandas", within=keep_pandas_from_arrow.__name__))
    pyarrow.array([])

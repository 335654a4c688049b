"""The libraries of the extra `neural`, which may not be installed."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

from ...errors import CbirError


def need(purpose: str, *modules: str) -> None:
    if lacking := [name for name in modules if not find_spec(name)]:
        raise CbirError(
            f"{purpose} needs {', '.join(lacking)}. In a clone of cbir, install the libraries "
            'for neural models with: pip install ".[neural]"'
        )


@cache
def onnx_runtime() -> Any:
    """The module, with its reports to its makers off. They are on by default, from its import."""
    need("Running a model", "onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # The calling program may have imported it before.
    return onnxruntime

"""Run one of a converted model's networks in ONNX Runtime."""

from math import isqrt
from typing import Any

import numpy as np

from ...errors import CbirError
from ...kernels.arrays import Array
from ..declaration import Model
from .devices import CUDA
from .layout import Settings
from .libraries import onnx_runtime

_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class Network:
    """It runs on the calling thread, or on a GPU. Many threads may call it at once."""

    def __init__(self, model: Model, name: str, settings: Settings, gpu: int | None = None) -> None:
        onnxruntime, options = onnx_runtime(), session_options()
        if settings.as_given:  # Any 8-bit weights in it may overflow x86's quickest instructions.
            options.add_session_config_entry("session.x64quantprecision", "1")
        if len(weights := model.read(file := f"{name}.weights")):
            options.add_external_initializers_from_files_in_memory(
                [file], [weights], [len(weights)]
            )
        providers: list[Any] = ["CPUExecutionProvider"]
        if gpu is not None:
            onnxruntime.preload_dlls()  # It finds the CUDA libraries that pip installed.
            providers.insert(0, (CUDA, {"device_id": gpu, "use_tf32": 0}))
        graph = bytes(model.read(f"{name}.onnx"))
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        self._session.disable_fallback()
        self._output, self._inputs = settings.output, self._session.get_inputs()
        self.on_gpu = gpu is not None and CUDA in self._session.get_providers()

    def __call__(self, *inputs: Array) -> Array:
        """A float32 vector for each row of the inputs.

        A CPU takes one row at a time. Its activations then stay in the cache, and its 8-bit
        rounding cannot depend on which other rows came with it.
        """
        count, fixed = len(inputs[0]), self._inputs[0].shape[0]
        step = fixed if isinstance(fixed, int) else count if self.on_gpu else 1
        vectors = []
        for start in range(0, count, step):
            rows = np.arange(start, start + step) % count  # A batch of a fixed size is filled up.
            feed = {
                each.name: np.asarray(values[rows], _DTYPES.get(each.type, each.type[7:-1]))
                for each, values in zip(self._inputs, inputs, strict=False)
            }
            vectors.append(_pooled(self._session.run([self._output], feed)[0].astype(np.float32)))
        return np.vstack(vectors)[:count]


def session_options() -> Any:
    options = onnx_runtime().SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Faults are raised too.
    return options


def _pooled(values: Array) -> Array:
    """One vector of an output that still has positions, as that of a user's file may."""
    if values.ndim == 4:
        values = values.mean(axis=(2, 3))
    elif values.ndim == 3:  # Patches make a square, so any further token is a class token.
        square = isqrt(values.shape[1]) ** 2 == values.shape[1]
        values = values.mean(axis=1) if square else values[:, 0]
    if values.ndim != 2:
        raise CbirError(f"A model's output must be a vector for each picture, not {values.shape}.")
    return values

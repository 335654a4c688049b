"""Write a torch module as ONNX networks, each of them checked against the module itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from ...errors import CbirError
from ...kernels.arrays import Array
from .drafts import Draft
from .layout import CPU, GPU, Settings
from .libraries import onnx_runtime
from .quantizing import linear_layers, quantize
from .sessions import Network, session_options

_OPSET = 20
_ROUNDING = 1e-5
_MOST_LOSS = 0.02
"""Errors are squared, and are shares of how far the samples' vectors lie from their mean."""
_LARGEST_HALF = 2**13
"""An eighth of what half precision holds, since other pictures may go higher than the samples."""


def export(
    tower: Any, inputs: Sequence[Array], draft: Draft, name: str, settings: Settings
) -> None:
    """Write the network `name`. Unless the settings ask for float32, it has 8-bit layers where
    they lose little, and that for pictures gets a twin in half precision."""
    tensors = [torch.from_numpy(np.ascontiguousarray(values)) for values in inputs]
    expected, largest = _run(tower, tensors)
    if not _error(tower(tensors).numpy(), expected) <= _ROUNDING:
        raise CbirError(
            "it does not repeat itself: it gave one picture two different vectors, so search "
            "results would be random"
        )
    model = torch.onnx.export(
        tower,
        ([tensor[:2] for tensor in tensors],),
        dynamic_shapes=([{0: torch.export.Dim.AUTO} for _ in tensors],),
        output_names=[settings.output],
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    ).model
    _pool_globally(model)
    file = draft.save(model, name)
    found, peaks = _calibrate(file, inputs)
    if not _error(found, expected) <= _ROUNDING:
        raise CbirError("its ONNX export gives other vectors than it does in torch")
    if settings.float32:
        return
    if name == CPU:
        draft.save(_halved(model) if largest < _LARGEST_HALF else model, GPU)
    if peaks:
        rounded = model.clone()
        quantize(rounded, peaks)
        draft.save(rounded, name)
        if not _error(Network(draft, name, settings)(*inputs), expected) <= _MOST_LOSS:
            draft.save(model, name)


def _run(tower: Any, tensors: list[Any]) -> tuple[Array, float]:
    """The vectors, and the largest value that any part of the model gave on the way."""
    sizes = [0.0]

    def watch(module: Any, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.is_floating_point() and output.numel():
            sizes.append(float(output.abs().max()))

    with torch.nn.modules.module.register_module_forward_hook(watch):
        return tower(tensors).numpy(), max(sizes)


def _pool_globally(model: Any) -> None:
    """Write means over rows and columns as pooling, for which a CPU need not reorder channels."""
    for node in model.graph:
        if node.op_type == "ReduceMean" and len(node.inputs) == 2 and node.outputs[0].shape:
            axes, rank = node.inputs[1].const_value, len(node.outputs[0].shape)
            kept = rank == 4 and node.attributes.get_int("keepdims", 1)
            if kept and axes is not None and sorted(axes.numpy() % rank) == [2, 3]:
                node.op_type = "GlobalAveragePool"
                node.attributes.clear()
                node.resize_inputs(1)


def _calibrate(file: Path, inputs: Sequence[Array]) -> tuple[Array, dict[str, Array]]:
    """The network's vectors, and the peak of each channel that goes into a linear layer."""
    model = ir.load(file)
    model.graph.outputs.extend(layers := list(linear_layers(model)))
    ir.save(model, watched := file.with_name("watched.onnx"))
    session = onnx_runtime().InferenceSession(watched, session_options(), ["CPUExecutionProvider"])
    watched.unlink()
    names = [each.name for each in session.get_inputs()]
    step = fixed if isinstance(fixed := session.get_inputs()[0].shape[0], int) else 1
    vectors, peaks = [], []
    for start in range(0, len(inputs[0]), step):
        feed = dict(zip(names, (values[start : start + step] for values in inputs), strict=True))
        found, *values = session.run(None, feed)
        vectors.append(found)
        peaks.append([np.abs(each).reshape(-1, each.shape[-1]).max(axis=0) for each in values])
    highest = (np.max(each, axis=0) for each in zip(*peaks, strict=True))
    return np.vstack(vectors), {v.name: peak for v, peak in zip(layers, highest, strict=True)}


def _halved(model: Any) -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    proto = convert_float_to_float16(
        ir.to_proto(model), keep_io_types=True, disable_shape_infer=True
    )
    halved = ir.from_proto(proto)
    halved.graph.sort()
    return halved


def _error(found: Array, expected: Array) -> float:
    spread = np.sum((expected - expected.mean(axis=0)) ** 2)
    # Vectors that hardly differ would make rounding itself look large.
    return float(np.sum((found - expected) ** 2) / (spread + 1e-4 * np.sum(expected**2)))

"""Make a network's linear layers multiply 8-bit integers, with as little loss as will do.

Rounding a layer's whole input by one step loses much, since a few of its channels and tokens are
far larger than the rest. So each channel is first scaled, and its weights the other way, which is
SmoothQuant (Xiao et al., 2023). Where tokens differ most, each is scaled too.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from ...kernels.arrays import Array

_NARROWEST = 64
"""A narrower layer is quick as it is, and has too few terms for its errors to even out."""


def linear_layers(model: Any) -> dict[Any, list[Any]]:
    """Each value that is multiplied by weights, with the nodes that do so."""
    layers = defaultdict(list)
    for node in model.graph:
        if node.op_type == "MatMul" and _is_wide_matrix(node.inputs[1]):
            layers[node.inputs[0]].append(node)
    return layers


def quantize(model: Any, peaks: Mapping[str, Array]) -> None:
    """`peaks` has the largest size of each channel of each of the `linear_layers`, by name."""
    tape = ir.tape.Tape()
    for value, nodes in linear_layers(model).items():
        _quantize_layers(tape, value, nodes, peaks[value.name])
    for node in model.graph:
        if node.op_type == "Gather" and _is_wide_matrix(node.inputs[0]):
            _halve_table(tape, node)
    for value in tape.initializers:
        model.graph.register_initializer(value)
    model.graph.extend(tape.nodes)
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)


def _quantize_layers(tape: Any, value: Any, nodes: list[Any], peaks: Array) -> None:
    """Replace the layers that share one input. ONNX Runtime fuses these steps into one kernel."""
    matrices = [node.inputs[1].const_value.numpy() for node in nodes]
    sizes = np.sqrt(np.mean(np.hstack(matrices) ** 2, axis=1))
    factors = np.sqrt(_floored(peaks, 0.25) / _floored(sizes, 0.1))
    value = tape.op("Mul", [value, _constant(tape, 1 / factors)])
    # A layer that narrows follows an activation function, which leaves some tokens huge.
    if by_token := len(peaks) > matrices[0].shape[1]:
        lengths = tape.op("ReduceMax", [tape.op("Abs", [value]), _constant(tape, np.array([-1]))])
        lengths = tape.op("Add", [lengths, _constant(tape, np.array(1e-12, np.float32))])
        value = tape.op("Div", [value, lengths])
    codes, step, zero = tape.op_multi_out("DynamicQuantizeLinear", [value], num_outputs=3)
    for node, matrix in zip(nodes, matrices, strict=True):
        matrix = matrix * factors[:, None]
        steps = _steps(matrix)
        weights = _constant(tape, np.rint(matrix / steps).astype(np.int8))
        sums = tape.op("MatMulInteger", [codes, weights, zero])
        sums = tape.op("Cast", [sums], {"to": ir.DataType.FLOAT})
        result = tape.op("Mul", [sums, tape.op("Mul", [step, _constant(tape, steps)])])
        _replace(node, tape.op("Mul", [result, lengths]) if by_token else result)


def _steps(matrix: Array) -> Array:
    """For each column, a step by which no weight, and no sum of two neighbors, exceeds 8 bits.

    Without VNNI, x86 adds neighboring products in 16 bits and clips the sum. Under this bound it
    never has to, so every CPU finds the same integers, each with its quickest instructions.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, len(matrix), 2))
    largest = np.maximum(np.abs(matrix).max(axis=0), np.abs(pairs).max(axis=0))
    return np.asarray(np.maximum(largest, 1e-30) / 127)


def _halve_table(tape: Any, node: Any) -> None:
    """Keep a table of tokens in half precision. It can be most of a text model's size."""
    table = _constant(tape, node.inputs[0].const_value.numpy().astype(np.float16))
    rows = tape.op("Gather", [table, node.inputs[1]], node.attributes)
    _replace(node, tape.op("Cast", [rows], {"to": ir.DataType.FLOAT}))


def _replace(node: Any, result: Any) -> None:
    (old,) = node.outputs
    result.name, result.type, result.shape = old.name, old.type, old.shape
    old.replace_all_uses_with(result, replace_graph_outputs=True)
    node.graph.remove(node, safe=True)


def _constant(tape: Any, values: Array) -> Any:
    return tape.initializer(ir.tensor(values), name=f"quantized_{len(tape.initializers)}")


def _floored(sizes: Array, share: float) -> Array:
    """A channel that was quiet in the samples may not be in other pictures."""
    return np.asarray(np.maximum(sizes, share * np.median(sizes) + 1e-12), np.float32)


def _is_wide_matrix(value: Any) -> bool:
    weights = value.const_value if value.is_initializer() else None
    if weights is None or weights.dtype != ir.DataType.FLOAT:
        return False
    return len(weights.shape) == 2 and min(weights.shape) >= _NARROWEST

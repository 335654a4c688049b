"""Linear layers in 16-bit fixed point, which x86 multiplies at twice the rate of float32.

Each row of inputs and of weights is scaled to length 32,000, so by Cauchy and Schwarz no sum
overflows. That keeps about four digits: more than float16, and far more than int8.
"""

from typing import Any

import numpy as np
import torch

from ...kernels.arrays import Array
from ...kernels.compiling import kernel, summing_kernel
from ...kernels.simd import FLOAT_ROWS, LANES, layer_block

_LENGTH = 32000
_CACHED_BYTES = 2**18


def speed_up(model: Any) -> None:
    """Make the model's linear layers compute in fixed point."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and not (
            layer.in_features % 2 or layer.out_features % LANES
        ):
            layer.forward = _FixedPoint(layer)


class _FixedPoint:
    def __init__(self, layer: Any) -> None:
        self.panels, steps = _quantize(layer.weight.detach().contiguous().numpy(), LANES)
        bias = np.zeros_like(steps) if layer.bias is None else layer.bias.detach().numpy()
        self.terms = np.stack([steps, bias.reshape(steps.shape)], axis=1)

    def __call__(self, inputs: Any) -> Any:
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        codes, steps = _quantize(rows, FLOAT_ROWS)
        out = torch.empty(steps.size, len(self.panels) * LANES)
        _multiply(codes, steps, self.panels, self.terms, out.numpy())
        return out[: len(rows)].view(*inputs.shape[:-1], -1)


@summing_kernel
def _quantize(rows: Array, lanes: int) -> tuple[Array, Array]:
    """`groups x pairs x lanes` pairs of int16, each viewed as an int32, and each row's step."""
    count, width = rows.shape
    codes = np.zeros(((count + lanes - 1) // lanes, width // 2, lanes), np.int32)
    steps, line = np.zeros((len(codes), lanes), np.float32), np.empty(width, np.int16)
    pairs = line.view(np.int32)
    for r in range(count):
        row, squares = rows[r], np.float32(1e-30)
        for d in range(width):
            squares += row[d] * row[d]
        scale = np.float32(_LENGTH) / np.sqrt(squares)
        for d in range(width):
            line[d] = np.int32(np.rint(row[d] * scale))
        group, lane = codes[r // lanes], r % lanes
        steps[r // lanes, lane] = 1 / scale
        for pair in range(width // 2):
            group[pair, lane] = pairs[pair]
    return codes, steps


@kernel
def _multiply(codes: Array, steps: Array, panels: Array, terms: Array, out: Array) -> None:
    chunk = max(1, _CACHED_BYTES // panels.strides[0])
    for first in range(0, len(panels), chunk):
        for group in range(len(codes)):
            for panel in range(first, min(first + chunk, len(panels))):
                layer_block(
                    np.int64(codes.ctypes.data) + group * codes.strides[0],
                    np.int64(steps.ctypes.data) + group * steps.strides[0],
                    np.int64(panels.ctypes.data) + panel * panels.strides[0],
                    np.int64(terms.ctypes.data) + panel * terms.strides[0],
                    panels.shape[1],
                    np.int64(out.ctypes.data)
                    + group * FLOAT_ROWS * out.strides[0]
                    + panel * LANES * 4,
                    out.shape[1],
                )

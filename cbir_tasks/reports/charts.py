"""Line charts for the macro `chart`, drawn as inline SVG so that they follow the page's colors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.arrays import Array

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 406, 10, 230


@dataclass(frozen=True)
class Chart:
    """Curves and ticks, placed in a box of 420 x 276."""

    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[str]  # SVG `points`
    box: tuple[int, int, int, int] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def line_chart(title: str, x_label: str, y_label: str, x: Array, curves: Sequence[Array]) -> Chart:
    """Curves over the same ascending `x`, with both axes from zero."""
    highest = max(float(curve.max()) for curve in curves) or 1.0
    y_step = _step(highest)
    top = math.ceil(highest / y_step - 1e-9) * y_step
    x_step = max(_step(x[-1]), 1 if x.dtype.kind == "i" else 0)

    def across(value: float) -> float:
        return round(float(_LEFT + (_RIGHT - _LEFT) * value / x[-1]), 1)

    def up(value: float) -> float:
        return round(float(_BOTTOM - (_BOTTOM - _TOP) * value / top), 1)

    return Chart(
        title,
        x_label,
        y_label,
        [(across(tick), f"{tick:g}") for tick in np.arange(0, x[-1] * 1.001, x_step)],
        [(up(tick), f"{tick:g}") for tick in np.arange(0, top * 1.001, y_step)],
        [" ".join(f"{across(a)},{up(b)}" for a, b in zip(x, y, strict=True)) for y in curves],
    )


def _step(span: float) -> float:
    """A round distance between ticks that gives at most six steps."""
    unit = 10.0 ** math.floor(math.log10(span / 6))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= span * 0.999)

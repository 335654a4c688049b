"""Take in a user's own ONNX file, which runs as it is."""

from pathlib import Path
from typing import Any

import onnx_ir as ir

from ...errors import CbirError
from ..declaration import Parameters
from . import IMAGENET_MEAN, IMAGENET_STD
from .drafts import Draft
from .imitating import as_function, colors_of, framing_of, load_processor, plain_colors, squeezing
from .layout import CPU, Colors, Framing, Settings
from .weights import processor_file

_USUAL_SIDE = 224


def take_in(parameters: Parameters, file: Path, draft: Draft) -> Settings:
    model, name, side = ir.load(file), parameters["model"], parameters.get("side")
    pixels, channels_last = _input(model)
    fixed = [pixels.shape[axis] for axis in ((2, 1) if channels_last else (3, 2))]
    width, height = (each if isinstance(each, int) else side or _USUAL_SIDE for each in fixed)
    framing = Framing(size=(width, height), resized=(width, height), resample="area")
    mean, std = parameters.get("mean", IMAGENET_MEAN), parameters.get("std", IMAGENET_STD)
    colors = plain_colors(mean, std)
    if (processor := processor_file(file)) and not parameters.keys() & {"mean", "std"}:
        process = as_function(load_processor(processor.parent))
        colors = colors_of(process)
        framing = squeezing(side) if side else framing_of(process, colors)
    if pixels.dtype == ir.DataType.UINT8:
        colors = Colors(scale=(1, 1, 1), offset=(0, 0, 0))
    colors = colors.model_copy(update={"channels_last": channels_last})
    output = _output(model, parameters.get("output"))
    draft.save(model, CPU)
    return Settings(name=name, framing=framing, colors=colors, output=output, as_given=True)


def _input(model: Any) -> tuple[Any, bool]:
    """The input for pictures, and whether their channels come last."""
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    if len(inputs) != 1:
        names = ", ".join(value.name for value in inputs) or "nothing"
        raise CbirError(f"it takes {names}, but must take only pictures")
    shape = inputs[0].shape
    if shape is not None and len(shape) == 4:
        if shape[1] == 3 or shape[3] == 3:
            return inputs[0], shape[1] != 3
        if not isinstance(shape[1], int):
            return inputs[0], False
    raise CbirError(
        f"its input is {shape}, but must be pictures x 3 x rows x columns, or have the 3 last"
    )


def _output(model: Any, wanted: str | None) -> str:
    names: list[str] = [value.name for value in model.graph.outputs]
    if wanted and wanted not in names:
        raise CbirError(f"it has no output {wanted!r}, but {', '.join(names)}")
    return wanted or ("image_embeds" if "image_embeds" in names else names[0])

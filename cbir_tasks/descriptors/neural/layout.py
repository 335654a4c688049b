"""What a converted model's files are called and hold. docs/store-format.md describes them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from ..declaration import Model

SETTINGS, TOKENIZER, PROBE = "settings.json", "tokenizer.json", "probe.pixels"
CPU, GPU, WORDS = "cpu", "gpu", "words"
"""The networks. Each has a file `NAME.onnx`, and its weights in `NAME.weights`."""


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Framing(_Data):
    """How a picture is brought to the size of a network's input."""

    size: tuple[int, int]
    """The input's width and height, which are cut from the middle of the resized picture."""
    resized: tuple[int, int] | int
    """The width and height to resize to, or the length of the short side."""
    resample: int | Literal["area"]
    """One of Pillow's filters, or means over areas."""
    rounds: bool = False
    """Whether half of an odd margin is rounded to even, as torchvision does, and not down."""


class Colors(_Data):
    """How pixels from 0 to 255 become a network's input: `pixels[order] * scale + offset`."""

    order: tuple[int, ...] = (0, 1, 2)
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    channels_last: bool = False


class Settings(_Data):
    name: str
    """The model as a recipe names it."""
    framing: Framing
    colors: Colors
    output: str = "vectors"
    float32: bool = False
    """Whether the recipe ruled out lower precision."""
    as_given: bool = False
    """Whether the network is a user's own file."""
    expected: list[float] = []
    """The vector of the picture PROBE on the machine that converted the model."""
    milliseconds: float = 0
    """How long that took."""
    no_words: str = "is no model of both pictures and words"
    """Why there is no network WORDS, if there is none."""

    @classmethod
    def of(cls, model: Model) -> Settings:
        return cls.model_validate_json(bytes(model.read(SETTINGS)))

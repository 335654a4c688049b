"""Options are declared once, as the parameters of the API's functions.

The signature gives an option's name, type and default, and the docstring's `Args` its help. The
command line, the flows and the reference all read them from there.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..errors import unknown

type Several[Item] = Item | Sequence[Item]
"""One value, or a list of them."""

_PLAIN_TYPES = {kind.__name__: kind for kind in (bool, int, float, dict)}
_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)
SHARED_HELP = {
    "store": "The store's folder or URL.",
    "prepare": "From now on, store the graph for `rerank` or the lists for `recall`; `none` stops.",
    "refit": "Fit the recipes to the images anew, though fewer than a fifth have changed.",
    "scheduler": "The address of a Dask scheduler to run on, or its scheduler file.",
    "workers": "Start this many local workers; with 0, use threads. By default, as the job needs.",
    "client": "A `distributed.Client` to run on.",
    "monitor": "A `Monitor`, which hears of stages, progress and notes.",
}
"""The help of options that many functions have, unless a docstring gives its own."""


class Option(NamedTuple):
    parameter: inspect.Parameter
    kind: type
    """The plain type that can stand for it on a command line or in JSON."""
    many: bool
    help: str


@cache
def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """The function's options by name. Its annotations are read as text, so nothing is imported."""
    section = (inspect.getdoc(function) or "").partition("\nArgs:\n")[2].partition("\n\n")[0]
    helps = SHARED_HELP | {
        name: " ".join(text.split()) for name, text in _ARGUMENT.findall(section)
    }
    options = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self":
            first = re.split(r"\W", parameter.annotation)[0]
            kind = _PLAIN_TYPES.get(first, str)
            options[name] = Option(parameter, kind, first == "Several", helps[name])
    return options


def several(value: Any) -> list[Any]:
    """None, one value or many, as a list. An array is one picture, unless it holds several."""
    if value is None:
        return []
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if hasattr(value, "__array_function__"):
        return list(value) if value.ndim == 4 or value.dtype.kind in "UO" else [value]
    # Text, open files and recipes, also as dicts, can be iterated too.
    single = isinstance(value, str | bytes | bytearray | memoryview | dict)
    if single or hasattr(value, "read") or hasattr(value, "model_dump"):
        return [value]
    return list(value) if isinstance(value, Iterable) else [value]


def given(function: Callable[..., Any], values: Mapping[str, Any] | None) -> dict[str, Any]:
    """Options that arrive in a mapping, checked by name, and without those that are None."""
    known = options_of(function)
    for name in (values or {}).keys() - known.keys():
        raise unknown("option", name, known)
    return {name: value for name, value in (values or {}).items() if value is not None}

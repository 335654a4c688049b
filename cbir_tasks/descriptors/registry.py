"""Descriptors by name: the built-in ones, other packages', and a user's own."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from ..errors import CbirError, unknown
from . import keypoints, neural, papers, standard
from .declaration import Descriptor, Parameter, in_a_line

_FAMILIES = papers, standard, neural, keypoints
_BUILT_IN = {d.name: d for family in _FAMILIES for d in family.DESCRIPTORS}
_added: dict[str, Descriptor] = {}


def descriptor[Function: Callable[..., Any]](
    name: str,
    *,
    version: int = 1,
    columns: Callable[[Mapping[str, Any]], Sequence[str]] | None = None,
    batch: int = 0,
    milliseconds: float = 0.3,
) -> Callable[[Function], Function]:
    """A decorator that registers `function(tile, parameter=default, ...)` for use in recipes.

    The function returns a number, a vector, or `regions x values`, of one shape for all images.

    Args:
        name: What recipes call it.
        version: Raise it whenever the values change. Stores then compute them again.
        columns: A function from the parameters to a name for each value.
        batch: If set, the function takes a list of up to this many tiles, and returns a row for
            each.
        milliseconds: The rough cost for one image, which sizes partitions.

    Example:
        >>> @cbir.descriptor("mean-color")
        ... def mean_color(tile):
        ...     return tile.rgb.mean(axis=(0, 1))
        >>> groups = [{"descriptors": ["mean-color"]}]
        >>> recipe = cbir.parse_recipe({"name": "mean", "groups": groups})
        >>> summary = cbir.index("photos", "colors.cbir", recipe)
        >>> cbir.open_store("colors.cbir").features().shape
        (168, 3)
    """

    def register(function: Function) -> Function:
        if name in _BUILT_IN:
            raise CbirError(f"{name!r} is a built-in descriptor. Choose another name.")
        _, *settings = inspect.signature(function).parameters.values()
        for setting in settings:
            if not isinstance(setting.default, bool | int | float | str | tuple):
                raise CbirError(
                    f"Parameter {setting.name!r} of {name} needs a default: "
                    "a number, text, a boolean or a tuple."
                )
        parameters = {setting.name: Parameter(setting.default) for setting in settings}
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        _added[name] = Descriptor(
            name, function, summary, parameters, version, columns, batch, milliseconds=milliseconds
        )
        return function

    return register


def find_descriptor(name: str) -> Descriptor:
    if found := _BUILT_IN.get(name) or _added.get(name) or all_descriptors().get(name):
        return found
    hint = "If it is your own, name its file in CBIR_PLUGINS."
    raise CbirError(f"{unknown('descriptor', name, all_descriptors())} {hint}")


def all_descriptors() -> dict[str, Descriptor]:
    _load_plugins(os.environ.get("CBIR_PLUGINS", ""))
    return _BUILT_IN | _added


@cache
def _load_plugins(files: str) -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group="cbir.descriptors"):
        with _loading(entry.module):
            import_module(entry.module)
    for file in filter(None, files.split(os.pathsep)):
        # Left out of sys.modules, its functions travel to workers by value.
        spec = spec_from_file_location(f"cbir_plugin_{Path(file).stem}", file)
        if spec is None or spec.loader is None or not Path(file).is_file():
            raise CbirError(f"CBIR_PLUGINS names {file}, which is not a Python file.")
        with _loading(file):
            spec.loader.exec_module(module_from_spec(spec))


@contextmanager
def _loading(plugin: str) -> Iterator[None]:
    try:
        yield
    except CbirError:
        raise
    except (Exception, SystemExit) as error:  # A script's exit would pass for the job's success.
        raise CbirError(f"Cannot load the plugin {plugin}: {in_a_line(error)}.") from error

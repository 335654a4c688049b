"""Recipes from presets and TOML files, checked against the registered descriptors."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..descriptors.registry import all_descriptors, find_descriptor
from ..errors import CbirError, unknown
from .model import IMPORTED, Feature, Group, Projection, Recipe, Use

DEFAULT_RECIPE = "standard"
MAIN_RECIPES = (
    DEFAULT_RECIPE,
    "neural",
    "neural-fast",
    "text",
    "instances",
    "tiles",
    "texture-shape",
)
"""The other presets are variants of these, or serve the product itself."""
COPIES_RECIPE = "copies"
RecipeLike = str | os.PathLike[str] | Recipe | Mapping[str, Any]
Known = Mapping[str, Recipe]
"""A store's recipes by name, which others may extend or, if they are imported, use."""

_PRESETS = Path(__file__).parent / "presets"
_TILING_KEYS = ("size", "max_pixels", "grid")
_KEYS = {*Recipe.model_fields, *Group.model_fields, *Projection.model_fields, "extends", "weights"}


def preset_names() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


def is_recipe_file(name: str | os.PathLike[str]) -> bool:
    return os.fspath(name).lower().endswith(".toml")


def load_recipe(recipe: RecipeLike) -> Recipe:
    """A recipe with every parameter checked and written out.

    Args:
        recipe: A preset's name, a TOML file, or a dict as for `parse_recipe`.

    Example:
        >>> [group.grid for group in cbir.load_recipe("tiles").groups]
        [(2, 3), (2, 3)]
    """
    return load_among({}, recipe)


def load_among(known: Known, recipe: RecipeLike) -> Recipe:
    """`load_recipe` for a store that has these recipes."""
    if isinstance(recipe, Recipe):
        return _completed(recipe, recipe.name, known)
    if isinstance(recipe, Mapping):
        return _parse(dict(recipe), str(recipe.get("name", "recipe")), known)
    name = os.fspath(recipe)
    return _parse(_read(Path(name) if is_recipe_file(name) else _preset(name)), name, known)


def parse_recipe(table: dict[str, Any], origin: str = "recipe") -> Recipe:
    """A recipe from a dict, to give wherever a recipe's name is taken.

    One that builds on a store's own recipes or imported vectors is given there as the dict itself.

    Args:
        table: The keys of a recipe file, and a `name`.
        origin: What messages call the recipe.

    Example:
        >>> table = {"name": "more-color", "extends": "tiles", "weights": [0.8, 0.2]}
        >>> [group.weight for group in cbir.parse_recipe(table).groups]
        [0.8, 0.2]
    """
    return _parse(dict(table), origin, {})


def _parse(table: dict[str, Any], origin: str, known: Known) -> Recipe:
    inherited = 0
    if (name := table.pop("extends", None)) is not None:
        base = _base(str(name), table.get("name"), origin, known)
        table, inherited = _extended(base, table), len(base.groups)
    tiling = {key: table.pop(key) for key in _TILING_KEYS if key in table}
    groups, weights = table.get("groups"), table.pop("weights", None)
    if isinstance(groups, list) and all(isinstance(group, dict) for group in groups):
        table["groups"] = groups = [tiling | group for group in groups]
        if weights is not None:
            counts = sorted({inherited or len(groups), len(groups)})
            if not isinstance(weights, list) or len(weights) not in counts:
                count = " or ".join(map(str, counts))
                raise CbirError(f"{origin}: weights must list {count} numbers, one a group.")
            for group, weight in zip(groups, weights, strict=False):
                group["weight"] = weight
    try:
        return _completed(Recipe.model_validate(table), origin, known, inherited)
    except ValidationError as error:
        raise CbirError(f"{origin}: {_explain(error, inherited)}") from None


def _base(name: str, own_name: object, origin: str, known: Known) -> Recipe:
    """The recipe to extend. A preset goes first, so that one may replace it under its name."""
    if name in preset_names():
        return load_recipe(name)
    if name not in known:
        choices = [*known, *preset_names()]
        raise CbirError(f"{origin}: extends: {unknown('recipe', name, choices)}")
    if name == own_name:
        raise CbirError(f"{origin} extends {name} under that same name. Give it another.")
    return known[name]


def _extended(recipe: Recipe, table: dict[str, Any]) -> dict[str, Any]:
    """The recipe with the table's keys in place of its own, and the table's groups after its."""
    base = recipe.model_dump(exclude={"description"})
    for keys in (("size", "max_pixels"), ("grid",)):
        if table.keys() & set(keys):
            for group in base["groups"]:
                for key in keys:
                    del group[key]
    joined = base | table
    if isinstance(table.get("groups"), list | tuple):
        joined["groups"] = [*base["groups"], *table["groups"]]
    if isinstance(table.get("projection"), dict):
        joined["projection"] = (base["projection"] or {}) | table["projection"]
    return joined


def pinned(recipe: Recipe) -> Recipe:
    """The recipe with what it takes from outside, such as a model's weights, fixed."""

    def fixed(use: Use) -> Use:
        pin = None if use.name == IMPORTED else find_descriptor(use.name).pin
        return use.model_copy(update=pin(use.parameters)) if pin else use

    return recipe.with_uses(fixed)


def features_of(recipe: Recipe) -> list[list[Feature]]:
    """The features of each group."""
    return [[feature_of(group, use) for use in group.descriptors] for group in recipe.groups]


def feature_of(group: Group, use: Use) -> Feature:
    found = find_descriptor(use.name)
    return Feature(found, found.complete(use.parameters), group.size, group.max_pixels, group.grid)


def _completed(recipe: Recipe, origin: str, known: Known, inherited: int = 0) -> Recipe:
    table = recipe.model_dump()
    for g, group in enumerate(recipe.groups):
        for d, use in enumerate(group.descriptors):
            try:
                table["groups"][g]["descriptors"][d] |= (
                    _vectors(use, known) or feature_of(group, use).parameters
                )
            except CbirError as error:
                place = _place(("groups", g, "descriptors", d), inherited)
                raise CbirError(f"{origin}: {place}: {error}") from None
    # Through JSON, so that it equals the same recipe read from a manifest.
    return Recipe.model_validate_json(Recipe.model_validate(table).model_dump_json())


def _vectors(use: Use, known: Known) -> dict[str, Any] | None:
    """The descriptor in full if it stands for imported vectors, as their bare name may."""
    imported = [name for name, recipe in known.items() if recipe.has_imported]
    if use.name == IMPORTED:
        name, others = use.parameters.get("recipe"), use.parameters.keys() - {"recipe"}
    elif use.name in imported and use.name not in all_descriptors():
        name, others = use.name, set(use.parameters)
    else:
        return None
    if name not in imported:
        raise unknown("imported recipe", str(name), imported)
    if others:
        raise CbirError(f"Imported vectors have no parameter {min(others)!r}.")
    return {"name": IMPORTED, "recipe": name}


def _preset(name: str) -> Path:
    if name not in preset_names():
        raise CbirError(f"{unknown('recipe', name, preset_names())} A file must end in .toml.")
    return _PRESETS / f"{name}.toml"


def _read(file: Path) -> dict[str, Any]:
    try:
        return {"name": file.stem} | tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise CbirError(f"Cannot read the recipe {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CbirError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise CbirError(f"{file} is not valid TOML: {error}.") from None


def _place(keys: tuple[str | int, ...], inherited: int) -> str:
    """Where a fault lies, with groups counted as in the user's file, without the inherited."""
    match keys:
        case ("groups", int(group), *rest) if group >= inherited:
            keys = ("groups", group - inherited, *rest)
    return "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]


def _explain(error: ValidationError, inherited: int) -> str:
    # A misspelled key also makes the right one missing; the first is the cause.
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = _place(first["loc"], inherited)
    message = first["msg"].removeprefix("Value error, ") + "."
    if first["type"] == "extra_forbidden":
        key = str(first["loc"][-1])
        message = "This key belongs elsewhere." if key in _KEYS else str(unknown("key", key, _KEYS))
    return f"{place}: {message}" if place else message

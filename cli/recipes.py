"""The command that lists recipes and descriptors."""

import json
from typing import Any

import click

from . import options
from .output import print_json, print_table, say


@click.command()
@click.argument("recipe", required=False)
@options.as_json
def recipes(recipe: str | None, as_json: bool) -> None:
    """List recipes and descriptors, or check and show one RECIPE.

    \b
    Examples:
      cbir recipes
      cbir recipes mine.toml
    """
    from cbir_tasks.descriptors.registry import all_descriptors
    from cbir_tasks.recipes.loading import MAIN_RECIPES, load_recipe, preset_names

    if recipe:
        print_json(load_recipe(recipe).model_dump(mode="json", exclude_none=True))
        return
    names = dict.fromkeys([*MAIN_RECIPES, *preset_names()])
    presets = [{"name": name, "description": load_recipe(name).description} for name in names]
    if as_json:
        descriptors = [
            {"name": name, "description": found.summary, "parameters": _defaults(found)}
            for name, found in all_descriptors().items()
        ]
        print_json({"recipes": presets, "descriptors": descriptors})
        return
    main, others = presets[: len(MAIN_RECIPES)], presets[len(MAIN_RECIPES) :]
    for heading, rows in (("Main recipes", main), ("Variants", others)):
        print_table([{heading: row["name"], "": row["description"]} for row in rows])
        say()
    say("Descriptors, for recipes of your own")
    for found in all_descriptors().values():
        say(f"{found.name}: {found.summary}")
        for name, parameter in found.parameters.items():
            default = parameter.default
            chosen = default if isinstance(default, tuple) else [default]
            choices = [choice for choice in parameter.choices if choice not in chosen]
            remark = f"  # or {json.dumps(choices)[1:-1]}" if choices else ""
            say(f"    {name} = {json.dumps(default)}{remark}")


def _defaults(descriptor: Any) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in descriptor.parameters.items()}


COMMANDS = [recipes]

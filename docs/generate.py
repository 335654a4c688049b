"""Write reference.md and commands.md from the docstrings and the options: `make docs`."""

import inspect
import re
from pathlib import Path

import click

import cbir_tasks as cbir
from cbir_cli import cli
from cbir_tasks.api.options import options_of

SECTIONS = {
    "Jobs": ["index", "evaluate", "pipeline", "reproduce"],
    "Reading a store": ["open_store", "Store", "Sheet", "Evaluation"],
    "Your own columns and vectors": ["annotate", "import_vectors"],
    "Upkeep": ["changes", "verify", "compact", "restore", "pin"],
    "Recipes and descriptors": ["load_recipe", "parse_recipe", "descriptor", "Tile"],
    "Progress and errors": ["Monitor", "CbirError", "IncompleteError"],
}
_GENERATED = "<!-- Written by `make docs` from the source. Edit that, not this page. -->"
_REFERENCE = """# Python reference

The examples assume a folder `photos` that holds the sample of `cbir run`, and these lines:

```python
import cbir_tasks as cbir

cbir.index("photos", "photos.cbir")
store = cbir.open_store("photos.cbir")
```

`Several[X]` is one X or a list of them. A `Place` is a path or a URL. A `RecipeLike` is a recipe's
name, a TOML file, or what `parse_recipe` returns. A `TableLike` is a CSV, TSV or Parquet file, a
pandas, Polars or Arrow table, or a dict of columns. The [glossary](glossary.md) has the rest.
"""
_COMMANDS = """# Commands

`cbir COMMAND --help` prints the same. A STORE is a folder or a URL, and a SOURCE may also be
[a shard or a list](sources.md). The exit status is 1 for a fault, 2 for wrong usage, and 130
after an interruption.
"""


def members(name):
    """A public name with its object, and then each public method and property of a class."""
    found = getattr(cbir, name)
    yield name, found
    for member, value in vars(found).items() if inspect.isclass(found) else ():
        function = getattr(value, "fget", None) or getattr(value, "func", value)
        if not member.startswith("_") and inspect.isfunction(function) and function.__doc__:
            yield f"{name}.{member}", value


def reference():
    parts = [_REFERENCE]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        parts += [_entry(*member) for name in names for member in members(name)]
    return "\n".join(parts)


def commands():
    parts = [_COMMANDS]
    for name, command in cli.commands.items():
        context = click.Context(command, info_name=f"cbir {name}")
        usage = " ".join(["cbir", name, *command.collect_usage_pieces(context)])
        text, _, examples = inspect.cleandoc(command.help).partition("\b\n")
        lines = [line.strip() for line in examples.splitlines()[1:]]
        parts += [f"## cbir {name}\n", f"`{usage}`\n", text.strip() + "\n"]
        options = (each for each in command.params if isinstance(each, click.Option))
        records = filter(None, (each.get_help_record(context) for each in options))
        rows = [(f"`{flags}`", meaning.replace("  [", " [")) for flags, meaning in records]
        parts += [_table(["Option", "Meaning"], rows), "```\n" + "\n".join(lines) + "\n```\n"]
    return "\n".join(parts)


def pages():
    """The text of each generated page, by its file."""
    texts = {"reference.md": reference(), "commands.md": commands()}
    return {Path(__file__).with_name(n): f"{_GENERATED}\n{text}" for n, text in texts.items()}


def _entry(name, value):
    text, *rest = re.split(r"\n\n(Args|Returns|Example):\n", inspect.getdoc(value))
    sections = {
        key: inspect.cleandoc("\n" + body) for key, body in zip(rest[::2], rest[1::2], strict=True)
    }
    parts = [f"{'####' if '.' in name else '###'} {name}\n"]
    parameters = []
    if inspect.isfunction(value):
        parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
        positional = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        named = ["*", "..."] * (len(positional) < len(parameters))
        parts.append(f"`{name}({', '.join(positional + named)})`\n")
    parts.append(text + "\n")
    if "Args" in sections:
        helps = options_of(value)
        rows = [(f"`{p.name}`", _type(p), _default(p), helps[p.name].help) for p in parameters]
        parts.append(_table(["Parameter", "Type", "Default", "Meaning"], rows))
    if "Returns" in sections:
        parts.append(f"**Returns:** {sections['Returns']}\n")
    if "Example" in sections:
        parts.append(f"```pycon\n{sections['Example']}\n```\n")
    return "\n".join(parts)


def _type(parameter):
    return f"`{parameter.annotation}`"


def _default(parameter):
    return "" if parameter.default is parameter.empty else f"`{parameter.default!r}`"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *([c.replace("|", r"\|") for c in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    for file, page in pages().items():
        file.write_text(page, "utf-8")

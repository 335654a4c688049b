"""Click's options, made from the parameters of the API's functions, and what commands share."""

from collections.abc import Callable, Collection
from typing import Any, Protocol

import click

import cbir_tasks
from cbir_tasks.api.options import options_of
from cbir_tasks.errors import OptionError

from .tuning import keep_pandas_from_arrow

_METAVARS = {
    "N": "k max_failed_reads partition_size per_host sample seed snapshot train_classes workers",
    "R": "recipe recipes drop_recipes",
    "GLOB": "include exclude glob",
    "PATH": "id unlike_id folder",
    "NAME": "key measures",
    "COLUMN": "columns drop",
    "folder|wang|column:NAME|FILE": "labels query_labels",
    "train|gallery": "fit_on",
    "euclidean|cosine": "metric",
    "rerank|recall|none": "prepare",
    "SHARE": "recall",
    "ADDRESS": "scheduler",
    "D": "max_distance",
    "DAYS": "keep_days",
    "DIR": "out",
    "FILE": "boxes table",
    "FILE.npy": "vector",
    "IMAGE": "unlike",
    "L,T,R,B": "crop",
    "SECONDS": "download_timeout image_timeout",
    "STORE": "queries",
    "TEST": "where",
    "MB": "download_mb",
    "SOURCE": "drop_sources",
    "WORDS": "prompt text unlike_text",
}
_METAVAR = {name: metavar for metavar, names in _METAVARS.items() for name in names.split()}
_PYTHON_ONLY = ("client", "monitor")


class Decorator(Protocol):
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        keep_pandas_from_arrow()
        try:
            return super().invoke(ctx)
        except OptionError as error:
            option = next((each for each in self.params if each.name == error.name), None)
            raise click.BadParameter(f"{error.fault}.", ctx, option) from None


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=Command)


def together(*options: Decorator) -> Decorator:
    def decorate[Function: Callable[..., Any]](function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def flag(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def one_of(function: Callable[..., Any], name: str, **changes: Any) -> Decorator:
    """The option for one parameter of a function. `changes` are settings of `click.option`."""
    option = options_of(function)[name]
    # An option that may be repeated takes one value at a time: `recipes` is --recipe.
    word = (name.removesuffix("s") if option.many else name).replace("_", "-")
    settings: dict[str, Any] = {"help": option.help.replace("`", "")}
    if option.kind is bool:
        settings["is_flag"] = True
    else:
        settings |= {"type": option.kind, "metavar": _METAVAR.get(name), "multiple": option.many}
        if option.many:
            settings["help"] += " May be repeated."
        elif (default := option.parameter.default) is option.parameter.empty:
            settings["required"] = True
        else:
            settings |= {"default": default, "show_default": default is not None}
    return click.option(f"-{word}" if len(word) == 1 else f"--{word}", name, **settings | changes)


def some_of(function: Callable[..., Any], *names: str) -> Decorator:
    return together(*(one_of(function, name) for name in names))


def all_of(function: Callable[..., Any], *, but: Collection[str] = ()) -> Decorator:
    return some_of(function, *(n for n in options_of(function) if n not in (*but, *_PYTHON_ONLY)))


store: Decorator = click.argument("store")
as_json: Decorator = flag("--json", "as_json", help="Print one JSON value, and nothing else.")
as_csv: Decorator = flag("--csv", "as_csv", help="Print CSV.")
snapshot: Decorator = one_of(cbir_tasks.open_store, "snapshot")
prefect: Decorator = flag(
    "--prefect", help="Run as a Prefect flow, also when no API is configured."
)

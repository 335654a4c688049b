"""What several commands share: their options, and how they start."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import click

from cbir_tasks.hiding import hidden

Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        # pyarrow imports pandas, if it is installed, the first time that it sees a Python value.
        # That takes longer than most commands do, so it is shown one with pandas out of sight.
        import pyarrow

        with hidden("pandas"):
            pyarrow.array([])
        return super().invoke(ctx)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=Command)


def together(*options: Decorator) -> Decorator:
    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def flag(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def many(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} May be repeated.")


store: Decorator = click.argument("store")
as_json: Decorator = flag("--json", "as_json", help="Print one JSON value, and nothing else.")
as_csv: Decorator = flag("--csv", "as_csv", help="Print CSV.")
snapshot: Decorator = click.option(
    "--snapshot", type=int, metavar="N", help="Use this snapshot, not the latest."
)
recipe: Decorator = click.option("--recipe", metavar="R", help="A recipe's name or TOML file.")
recipes: Decorator = many("--recipe", "recipes", metavar="R", help="A recipe's name or TOML file.")
rerank: Decorator = flag("--rerank", help="Re-order by diffusion over the neighbor graph.")
prefect: Decorator = flag(
    "--prefect", help="Run as a Prefect flow, also when no API is configured."
)
keep_days: Decorator = click.option(
    "--keep-days",
    type=click.FloatRange(0),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Expire a snapshot this long after the next one replaced it.",
)
cluster: Decorator = together(
    click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, or its scheduler file."),
    click.option(
        "--workers",
        type=click.IntRange(0),
        metavar="N",
        help="Start this many local workers; with 0, use threads. By default, as the job needs.",
    ),
)
indexing: Decorator = together(
    many("--include", metavar="GLOB", help="Index only files that match."),
    many("--exclude", metavar="GLOB", help="Leave out files and folders that match."),
    flag("--rehash", help="Read every file, to catch edits that kept size and time."),
    flag("--relocate", help="Accept a SOURCE other than the store's."),
    flag("--allow-removals", help="Accept an empty source, or losing over half the images."),
    click.option(
        "--max-failed-reads",
        type=click.IntRange(0),
        metavar="N",
        help="Fail if more files than this cannot be read.  [default: 5, or 1%]",
    ),
    click.option(
        "--image-timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Count a worker as hung after this long on one image.  [default: 120]",
    ),
)
labels: Decorator = click.option(
    "--labels", metavar="folder|wang|FILE", help="What is relevant to a query.  [default: folder]"
)
measuring: Decorator = together(
    many("--measure", "measures", metavar="NAME", help="Such as mAP, P@10 or nDCG@20."),
    rerank,
    click.option(
        "--sample", type=click.IntRange(1), metavar="N", help="Use a sample of N queries."
    ),
    click.option(
        "--seed", type=click.IntRange(0), metavar="N", help="The sample's seed.  [default: 0]"
    ),
)
MEASURING = ("measures", "rerank", "sample", "seed")

"""The commands that start a job: run, index, evaluate, reproduce and schedule."""

import os
import re
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

import cbir_tasks
from cbir_flows.settings import configured_api

from . import options
from .options import all_of, command, flag, one_of, some_of
from .output import Console, print_json, print_table, say, tell
from .summaries import print_evaluation, print_index, print_plan

# The options of `index` and `evaluate` that make sense for every run of a pipeline.
_INDEXING = (
    *("include", "exclude", "prepare", "rehash", "relocate", "allow_removals"),
    *("max_failed_reads", "image_timeout", "download_mb", "download_timeout", "per_host"),
)
_MEASURING = ("measures", "whiten", "fit_on", "rerank", "keypoints", "recall", "sample", "seed")
_pipeline_options = options.together(
    some_of(cbir_tasks.pipeline, "recipes", "labels"),
    some_of(cbir_tasks.index, *_INDEXING),
    some_of(cbir_tasks.evaluate, *_MEASURING),
    some_of(cbir_tasks.pipeline, "scheduler", "workers"),
)
_sources: options.Decorator = click.argument("source", nargs=-1, required=True)


def _start(job: str, as_flow: bool, *arguments: Any, **settings: Any) -> Any:
    """Run a job as its flow if asked to or if a Prefect API is configured, and else directly."""
    # The log goes to Prefect's UI. Here it would bury a two-line error under a traceback.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if not as_flow and not configured_api():
        return getattr(cbir_tasks, job)(*arguments, monitor=Console(), **settings)
    if not configured_api():
        tell("Starting an embedded Prefect server...")
    from cbir_flows import definitions
    from cbir_flows.server import prefect_api
    from cbir_flows.stages import console

    console.set(Console())
    with prefect_api():
        return getattr(definitions, f"{job}_flow")(*arguments, **settings)


@command()
@click.argument("source", required=False)
@click.option("--store", help="Where to keep the features.  [default: SOURCE's name with .cbir]")
@one_of(cbir_tasks.pipeline, "out", default="cbir-report", show_default=True)
@options.together(_pipeline_options, options.as_json)
def run(source: str | None, store: str | None, as_json: bool, **settings: Any) -> None:
    """Index, evaluate and report, as one Prefect flow.

    With no SOURCE, it makes a small sample to show what it does.

    \b
    Examples:
      cbir run
      cbir run corel --labels wang --recipe tiles --recipe texture-shape
    """
    from cbir_tasks.files.locations import Location
    from cbir_tasks.runtime.threads import tasks_at_once
    from cbir_tasks.sources.roots import settle_roots
    from cbir_tasks.sources.source import Patterns
    from cbir_tasks.sources.trees import open_tree

    if source is None:
        from cbir_tasks.sources.sample import write_sample

        write_sample(Path(source := "cbir-sample"))
        tell(f"Using ./{source}, cut from scikit-image's photographs. It is only a sample:")
        tell("its scores say nothing about real collections.")
        if not settings["recipes"]:
            settings["recipes"] = ["standard", "tiles", "texture-shape"]
    place = Location.of(source)
    # These say what is wrong, without the wait for a server.
    (root,), _ = settle_roots([], [place], [], relocate=False)
    if root.kind == "folder" and place.is_local and not Path(place.url).is_dir():
        open_tree(place).list(Patterns())
    name = Path(place.without(root.pattern).path() if root.pattern else place.path()).name
    store = store or f"{name or 'images'}.cbir"
    if settings["scheduler"] is None and settings["workers"] is None:
        settings["workers"] = (
            min(tasks_at_once(), 4) if source == "cbir-sample" else tasks_at_once()
        )
    summary = _start("pipeline", True, source, store, **_pipeline_settings(settings))
    if as_json:
        return print_json(summary)
    print_index(summary["index"], store)
    if summary["evaluation"]:
        say()
        print_evaluation(summary["evaluation"])
        say()
        say(f"Report: {summary['report']}")
    quoted = shlex.quote(str(Location(store)))
    click.echo("\nNext:")
    for first in cbir_tasks.open_store(store).table("path")[0][:1].to_pylist():
        say(f"  cbir query {quoted} --id {shlex.quote(first)}")
    say(f"  cbir serve {quoted}")
    if not summary["evaluation"]:
        say(f"  cbir evaluate {quoted} --labels labels.csv --out cbir-report")
    elif source == "cbir-sample":
        say("  cbir run YOUR_FOLDER")
    return None


@command()
@_sources
@options.store
@all_of(cbir_tasks.index, but=["source", "store"])
@options.together(options.prefect, options.as_json)
def index(
    source: tuple[str, ...], store: str, prefect: bool, as_json: bool, **settings: Any
) -> None:
    """Make or update STORE from the images in each SOURCE.

    A SOURCE is a folder, a shard (.tar, .zip, .parquet), a list of paths or URLs, or a pattern of
    shards or lists. Each may be a URL, as may STORE. Only what changed is read. --recipe adds to
    the store's recipes; a new store gets `standard` if none is given.

    \b
    Examples:
      cbir index ~/Pictures pictures.cbir --exclude Screenshots
      cbir index s3://photos/2026 's3://indexes/photos?profile=writer' --recipe neural
      cbir index ~/Pictures /mnt/nas/scans all.cbir
      cbir index 's3://data/shards/{00000..00099}.tar' data.cbir
      cbir index urls.csv web.cbir
    """
    try:
        summary = _start("index", prefect, source, store, **settings)
    except cbir_tasks.IncompleteError as error:
        if as_json:
            print_json(error.summary)
        else:
            print_index(error.summary, store)
        raise
    if as_json:
        print_json(summary)
    elif settings["dry_run"]:
        print_plan(summary)
    else:
        print_index(summary, store)


@command()
@options.store
@one_of(cbir_tasks.evaluate, "text", metavar="classes|column:NAME")
@all_of(cbir_tasks.evaluate, but=["store", "text", "trec"])
@flag("--trec", help="Also write TREC run files and qrels.")
@click.option(
    "--trec-depth",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    metavar="N",
    help="Results for each query in a run file.",
)
@options.together(options.prefect, options.as_json)
def evaluate(
    store: str, trec: bool, trec_depth: int, prefect: bool, as_json: bool, **settings: Any
) -> None:
    """Measure retrieval exactly, over all pairs of images.

    Each image is a query, left out of its own results. Without --recipe, all of the store's
    recipes are compared. An interrupted evaluation goes on where it stopped.

    \b
    Examples:
      cbir evaluate photos.cbir --out report
      cbir evaluate birds.cbir --labels species.csv --measure mAP --measure R@100
      cbir evaluate cub.cbir --labels image_class_labels.txt --train-classes 100 --fit-on train
      cbir evaluate oxford.cbir --labels gnd_roxford5k.mat --whiten
      cbir evaluate birds.cbir --text classes --prompt 'a photo of a {}'
    """
    rows = list(_start("evaluate", prefect, store, trec=trec_depth if trec else 0, **settings))
    if as_json:
        print_json(rows)
        return
    print_evaluation(rows)
    if settings["out"]:
        from cbir_tasks.files.locations import Location

        say(f"Report: {Location.of(settings['out']).child('report.html')}")


@command()
@click.argument("corel_folder")
@all_of(cbir_tasks.reproduce, but=["corel"])
@options.together(options.prefect, options.as_json)
def reproduce(corel_folder: str, prefect: bool, as_json: bool, **settings: Any) -> None:
    """Measure both papers' tables, and judge their claims.

    COREL_FOLDER holds Corel-1000, flat (0.jpg to 999.jpg) or in class folders.

    \b
    Example:
      cbir reproduce corel1k --out papers
    """
    from cbir_tasks.papers.report import verdict_table

    summary = _start("reproduce", prefect, corel_folder, **settings)
    if as_json:
        print_json(summary)
    else:
        print_table(verdict_table(summary["verdicts"]).to_pylist())
        say(f"Report: {summary['report']}")


@command()
@_sources
@options.store
@click.option("--cron", metavar="'M H D M W'", help="When to run, such as '0 2 * * *'.")
@click.option("--every", metavar="INTERVAL", help="Or how often, such as 30m, 6h or 1d.")
@click.option("--timezone", metavar="ZONE", help="For --cron.  [default: this machine's]")
@one_of(cbir_tasks.compact, "keep_days")
@flag("--evaluate", help="Evaluate after indexing. --labels, --floor and --out imply it.")
@click.option(
    "--floor",
    "floors",
    multiple=True,
    metavar="MEASURE=VALUE",
    help="Fail a run that measures less. May be repeated.",
)
@options.together(one_of(cbir_tasks.pipeline, "out"), _pipeline_options)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=4200,
    show_default=True,
    help="For the Prefect server, if it starts one.",
)
def schedule(
    source: tuple[str, ...],
    store: str,
    cron: str | None,
    every: str | None,
    timezone: str | None,
    port: int,
    **settings: Any,
) -> None:
    """Keep STORE up to date on a schedule, until stopped.

    With no Prefect API configured, it runs a server of its own on loopback, with a password. Runs
    never overlap, and compact the store as they go.

    \b
    Examples:
      cbir schedule /mnt/photos photos.cbir --cron '0 2 * * *'
      cbir schedule s3://photos s3://indexes/photos --every 6h --floor mAP=0.6
    """
    if (cron is None) == (every is None):
        raise click.UsageError("Give either --cron or --every.")
    interval = _interval(every) if every is not None else None
    try:
        floors = {
            name: float(value) for name, value in (f.split("=") for f in settings.pop("floors"))
        }
    except ValueError:
        raise click.UsageError("Write a floor as MEASURE=VALUE, such as mAP=0.6.") from None
    from cbir_flows.scheduling import preflight, serve_schedule
    from cbir_tasks.api.pipelines import checked_floors

    wanted = bool(settings.pop("evaluate") or floors or settings["labels"] or settings["out"])
    parameters = {"source": source, "store": store, "keep_days": settings.pop("keep_days")}
    parameters |= {
        "evaluate": wanted,
        "floors": checked_floors(floors),
        **_pipeline_settings(settings),
    }
    serve_schedule(
        preflight(parameters), cron=cron, every=interval, timezone=timezone, port=port, tell=tell
    )


def _pipeline_settings(settings: dict[str, Any]) -> dict[str, Any]:
    own = {
        name: settings.pop(name) for name in ("recipes", "labels", "out", "scheduler", "workers")
    }
    measuring = {name: settings.pop(name) for name in _MEASURING}
    return own | {"evaluate_options": measuring, "index_options": settings}


def _interval(text: str) -> timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    found = re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)\s*([a-z]+)\s*", text.lower())
    unit = found and units.get(found[2][0])
    if (
        not found
        or not unit
        or not float(found[1])
        or not unit.startswith(found[2].rstrip("s") or "s")
    ):
        raise click.UsageError(
            f"Write --every with a unit, such as 90s, 30m, 6h or 1d, not {text!r}."
        )
    return timedelta(**{unit: float(found[1])})


COMMANDS = [run, index, evaluate, reproduce, schedule]

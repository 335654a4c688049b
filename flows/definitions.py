"""The flows. Their options are those of the functions of the same names in `cbir_tasks`."""

from collections.abc import Callable
from typing import Any

from cbir_tasks import jobs
from cbir_tasks.cluster import Cluster
from cbir_tasks.errors import CbirError
from cbir_tasks.locations import Location, Place

from .settings import follow_owner, load_prefect

load_prefect()
follow_owner()

from prefect import get_run_logger  # noqa: E402
from prefect.artifacts import create_markdown_artifact  # noqa: E402

from .stages import FlowMonitor, PrivateFlow  # noqa: E402

# A scheduled run merges a feature's small segments once it has more than this many.
_TOLERATED_SEGMENTS = 16


class BelowFloorError(CbirError):
    """A measure fell below the floor that was set for it."""


def _flow(function: Callable[..., Any]) -> PrivateFlow:
    name = f"cbir-{function.__name__.removesuffix('_flow')}"
    return PrivateFlow(function, name=name, validate_parameters=False, persist_result=False)


@_flow
def index_flow(
    source: str,
    store: str,
    recipes: list[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Bring a store up to date with a source."""
    with Cluster(scheduler, workers, client, FlowMonitor()) as cluster:
        return _index(cluster, source, store, recipes=recipes, **options)


@_flow
def evaluate_flow(
    store: str,
    labels: str = "folder",
    recipes: list[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Measure a store's recipes."""
    with Cluster(scheduler, workers, client, FlowMonitor()) as cluster:
        return _evaluate(cluster, store, labels=labels, recipes=recipes, **options)


@_flow
def reproduce_flow(
    corel: str,
    out: str = "cbir-reproduction",
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
) -> dict[str, Any]:
    """Measure both papers' tables, and judge their claims."""
    from cbir_tasks.reports.reproduction import reproduce_on, verdict_table
    from cbir_tasks.reports.tables import to_markdown

    with Cluster(scheduler, workers, client, FlowMonitor()) as cluster:
        summary = reproduce_on(cluster, corel, out)
    create_markdown_artifact(to_markdown(verdict_table(summary["verdicts"])), "cbir-verdicts")
    return summary


@_flow
def pipeline_flow(
    source: str,
    store: str,
    recipes: list[str] | None = None,
    evaluate: bool = True,
    labels: str | None = None,
    out: str | None = None,
    floors: dict[str, float] | None = None,
    keep_days: float | None = None,
    index_options: dict[str, Any] | None = None,
    evaluate_options: dict[str, Any] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
) -> dict[str, Any]:
    """Index, compact if `keep_days` is given, evaluate, and fail if a measure is under its floor.

    With neither `labels` nor `floors`, a source without class folders is only indexed.
    """
    from cbir_tasks.evaluation.relevance import NoRelevanceError
    from cbir_tasks.store.compaction import compact

    monitor, limits = FlowMonitor(), checked_floors(floors or {})
    summary: dict[str, Any] = {"evaluation": None, "report": None}
    with Cluster(scheduler, workers, client, monitor) as cluster:
        summary["index"] = _index(cluster, source, store, recipes=recipes, **(index_options or {}))
        if keep_days is not None:
            summary["compaction"] = monitor.stage(
                "compact", lambda: compact(store, keep_days=keep_days, tolerate=_TOLERATED_SEGMENTS)
            )
        if not (evaluate or limits):
            return summary
        options = {"labels": labels, "recipes": recipes, "out": out, **(evaluate_options or {})}
        if limits:
            from cbir_tasks.evaluation.measures import DEFAULT_MEASURES

            options["measures"] = [*(options.get("measures") or DEFAULT_MEASURES), *limits]
        try:
            summary["evaluation"] = rows = _evaluate(cluster, store, **options)
        except NoRelevanceError as error:
            if labels or limits:
                raise
            monitor.note(f"Indexed, but not evaluated. {error}")
            return summary
    summary["report"] = out and str(Location.of(out).child("report.html"))
    if low := [(row, name) for row in rows for name in limits if row[name] < limits[name]]:
        raise BelowFloorError(
            "; ".join(f"{n} of {r['recipe']} is {r[n]:.4f}, below {limits[n]:g}" for r, n in low)
            + ". If the new snapshot is at fault, `cbir restore` brings back an earlier one."
        )
    return summary


def checked_floors(floors: dict[str, float]) -> dict[str, float]:
    """The floors under their measures' own names."""
    from cbir_tasks.evaluation.measures import parse_measures

    named = {}
    for name, floor in floors.items():
        measure = parse_measures([name])[0]
        if not measure.definition.higher_is_better or not 0 <= floor <= 1:
            raise CbirError(
                f"A floor is from 0 to 1, for a measure where more is better: not {name}={floor}."
            )
        named[measure.name] = floor
    return named


def _index(cluster: Cluster, source: Place, store: Place, **options: Any) -> dict[str, Any]:
    import pyarrow as pa

    from cbir_tasks.indexing.job import IncompleteError
    from cbir_tasks.reports.tables import to_markdown

    summary = None
    try:
        summary = jobs.index_on(cluster, source, store, **options)
    except IncompleteError as error:
        summary = error.summary
        raise
    finally:
        if summary:
            get_run_logger().info(", ".join(f"{name} {n}" for name, n in summary.items()))
            create_markdown_artifact(to_markdown(pa.Table.from_pylist([summary])), "cbir-index")
    return summary


def _evaluate(cluster: Cluster, store: Place, **options: Any) -> list[dict[str, Any]]:
    from cbir_tasks.reports.evaluation import markdown_summary

    evaluation = jobs.evaluate_on(cluster, store, **options)
    create_markdown_artifact(markdown_summary(evaluation), "cbir-evaluation")
    return evaluation.summary()

"""The order of a whole run: index, compact, evaluate, and check the floors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import CbirError, IncompleteError
from ..files.locations import Location, Place
from ..runtime.progress import Monitor
from .options import Several, given, several
from .upkeep import compact

if TYPE_CHECKING:
    from ..files.tables import TableLike
    from ..recipes.loading import RecipeLike

# A run merges a feature's small segments once it has more than this many.
_TOLERATED_SEGMENTS = 16


class BelowFloorError(CbirError):
    """A measure fell below the floor that was set for it."""


def pipeline(
    source: Several[Place],
    store: Place,
    recipes: Several[RecipeLike] = (),
    evaluate: bool = True,
    labels: TableLike | None = None,
    out: Place | None = None,
    floors: dict[str, float] | None = None,
    keep_days: float | None = None,
    index_options: dict[str, Any] | None = None,
    evaluate_options: dict[str, Any] | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Index, compact and evaluate on one cluster, as `cbir run` and `cbir schedule` do.

    Args:
        source: Where the images are, as for `index`.
        recipes: A recipe to index and measure, by name or TOML file. By default, the store's.
        evaluate: Evaluate after indexing. Floors imply it.
        labels: What is relevant to a query: `folder`, `wang`, `column:NAME`, a table or qrels.
            With neither labels nor floors, a source without class folders is only indexed.
        out: The folder or URL to write the report to.
        floors: The least value of each measure. A run that measures less fails after its commit.
        keep_days: If given, compact the store, and expire snapshots after this many days.
        index_options: Further options of `index`.
        evaluate_options: Further options of `evaluate`.

    Returns:
        The summaries of `index`, `compaction` and `evaluation`, and the place of the `report`.

    Example:
        >>> summary = cbir.pipeline("photos", "photos.cbir", floors={"mAP": 0.5})
        >>> summary["index"]["unchanged"], summary["evaluation"][0]["recipe"]
        (168, 'standard')
    """
    from ..evaluation.measures import DEFAULT_MEASURES
    from ..evaluation.relevance import NoRelevanceError
    from ..runtime.cluster import Cluster
    from . import jobs

    limits = checked_floors(floors or {})
    indexing: dict[str, Any] = {"recipes": recipes} | given(jobs.index, index_options)
    measuring: dict[str, Any] = {"labels": labels, "recipes": recipes, "out": out}
    measuring |= given(jobs.evaluate, evaluate_options)
    if limits:
        measuring["measures"] = [*(several(measuring.get("measures")) or DEFAULT_MEASURES), *limits]
    summary: dict[str, Any] = {"evaluation": None, "report": None}
    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        alarm = None
        try:
            summary["index"] = jobs.index(source, store, client=cluster, **indexing)
        except IncompleteError as error:  # The run has committed, so its upkeep is still due.
            alarm = error
        if keep_days is not None:
            summary["compaction"] = cluster.monitor.stage(
                "compact",
                lambda: compact(
                    store, keep_days=keep_days, tolerate=_TOLERATED_SEGMENTS, client=cluster
                ),
            )
        if alarm:
            raise alarm
        if not (evaluate or limits):
            return summary
        try:
            summary["evaluation"] = jobs.evaluate(store, client=cluster, **measuring).summary()
        except NoRelevanceError as error:
            if labels is not None or limits:
                raise
            cluster.monitor.note(f"Indexed, but not evaluated. {error}")
            return summary
    summary["report"] = out and str(Location.of(out).child("report.html"))
    _check_floors(summary["evaluation"], limits)
    return summary


def checked_floors(floors: dict[str, float]) -> dict[str, float]:
    """The floors under their measures' own names."""
    from ..evaluation.measures import parse_measures

    named = {}
    for name, floor in floors.items():
        measure = parse_measures([name])[0]
        if not measure.definition.higher_is_better or not 0 <= floor <= 1:
            raise CbirError(
                f"A floor is from 0 to 1, for a measure where more is better: not {name}={floor}."
            )
        named[measure.name] = floor
    return named


def _check_floors(rows: list[dict[str, Any]], limits: dict[str, float]) -> None:
    if low := [(row, name) for row in rows for name in limits if row[name] < limits[name]]:
        raise BelowFloorError(
            "; ".join(f"{n} of {r['recipe']} is {r[n]:.4f}, below {limits[n]:g}" for r, n in low)
            + ". If the new snapshot is at fault, `cbir restore` brings back an earlier one."
        )

"""The jobs that may use a cluster, as Python functions."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from .cluster import Cluster
from .errors import CbirError, unknown
from .locations import Place
from .progress import Monitor
from .recipes.loading import RecipeLike
from .recipes.model import Recipe

if TYPE_CHECKING:
    from .evaluation.results import Evaluation
    from .opened import Store

Options = TypeVar("Options")


def index(
    source: Place,
    store: Place,
    recipes: RecipeLike | Sequence[RecipeLike] = (),
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Bring a store up to date with a source, and return the counts of `cbir index --json`.

    `options` are the fields of `IndexOptions`: drop_recipes, include, exclude, rehash,
    retry_skipped, relocate, allow_removals, dry_run, max_failed_reads, image_timeout and
    partition_size.
    """
    with Cluster(scheduler, workers, client, monitor) as cluster:
        return index_on(cluster, source, store, recipes=recipes, **options)


def evaluate(
    store: "Store | Place",
    labels: Place = "folder",
    recipes: RecipeLike | Sequence[RecipeLike] = (),
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
    **options: Any,
) -> "Evaluation":
    """Rank the gallery for every query, and measure. The result is a sequence of summary rows.

    `options` are `out` (a folder for the report), `snapshot`, `queries` (another store), and the
    fields of `EvaluateOptions`: measures, rerank, sample, seed, query_labels and trec.
    """
    with Cluster(scheduler, workers, client, monitor) as cluster:
        return evaluate_on(cluster, store, labels=labels, recipes=recipes, **options)


def reproduce(
    corel: Place,
    out: Place = "cbir-reproduction",
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Measure both papers' tables on Corel-1000, write them beside the claims, and judge those."""
    from .reports.reproduction import reproduce_on

    with Cluster(scheduler, workers, client, monitor) as cluster:
        return reproduce_on(cluster, corel, out)


def index_on(cluster: Cluster, source: Place, store: Place, **options: Any) -> dict[str, Any]:
    from .indexing.job import run_index
    from .indexing.options import IndexOptions

    return run_index(source, store, _checked(IndexOptions, options), cluster)


def evaluate_on(
    cluster: Cluster,
    store: "Store | Place",
    *,
    out: Place | None = None,
    snapshot: int | None = None,
    queries: "Store | Place | None" = None,
    **options: Any,
) -> "Evaluation":
    from .evaluation.job import EvaluateOptions, Job
    from .opened import Store, open_store

    chosen = _checked(EvaluateOptions, options)
    if chosen.trec and out is None:
        raise CbirError("TREC files go beside the report. Name a folder with --out.")
    if isinstance(store, Store) and snapshot is not None:
        store = store.contents.files.location.url
    gallery = store if isinstance(store, Store) else open_store(store, snapshot)
    asked = queries if queries is None or isinstance(queries, Store) else open_store(queries)
    job = Job(gallery.contents, None if asked is None else asked.contents, chosen, cluster)
    with job.run() as evaluation:
        for note in evaluation.notes:
            cluster.monitor.note(note)
        if out is not None:
            from .reports.publishing import publish

            cluster.monitor.stage("write report", lambda: publish(job, evaluation, out))
    return evaluation


def _checked(kind: type[Options], options: dict[str, Any]) -> Options:
    """The options, with a single value accepted wherever several may be given."""
    defaults = {field.name: field.default for field in fields(kind)}  # type: ignore[arg-type]
    chosen = {}
    for name, value in options.items():
        if name not in defaults:
            raise unknown("option", name, defaults)
        if defaults[name] == () and (
            isinstance(value, str | Recipe) or hasattr(value, "__fspath__")
        ):
            value = [value]
        if value is not None:
            chosen[name] = value
    return kind(**chosen)

"""The jobs that may use a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import CbirError, IncompleteError, OptionError, a_share, at_least
from ..files.locations import Place
from ..runtime.progress import Monitor
from ..runtime.watchdog import IMAGE_TIMEOUT
from ..sources.limits import DOWNLOAD_MB, DOWNLOAD_SECONDS, HOST_CONNECTIONS
from .options import Several, several
from .store import Store, snapshot_of

if TYPE_CHECKING:
    from ..evaluation.outcome import Evaluation
    from ..files.tables import TableLike
    from ..recipes.loading import RecipeLike


def index(
    source: Several[Place],
    store: Place,
    recipes: Several[RecipeLike] = (),
    *,
    drop_recipes: Several[str] = (),
    drop_sources: Several[Place] = (),
    include: Several[str] = (),
    exclude: Several[str] = (),
    clear_patterns: bool = False,
    prepare: Several[str] = (),
    refit: bool = False,
    rehash: bool = False,
    retry_skipped: bool = False,
    relocate: bool = False,
    allow_removals: bool = False,
    dry_run: bool = False,
    max_failed_reads: int | None = None,
    image_timeout: float = IMAGE_TIMEOUT,
    download_mb: float = DOWNLOAD_MB,
    download_timeout: float = DOWNLOAD_SECONDS,
    per_host: int = HOST_CONNECTIONS,
    partition_size: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Make a store from a source, or bring it up to date. Only what changed is read.

    Args:
        source: Where the images are: a folder or its URL, a shard (.tar, .zip, .parquet), a list of
            paths or URLs, or a pattern of shards or lists. It is never written to.
        recipes: A recipe to add to the store's, by name or TOML file. A new store with none gets
            `standard`.
        drop_recipes: A recipe to take out of the store.
        drop_sources: A source whose images are to leave the store.
        include: Index only files that match this glob. The store remembers it, in place of any
            earlier ones.
        exclude: Leave out files and folders that match this glob. It is remembered likewise.
        clear_patterns: Forget the globs that the store remembers.
        rehash: Read every file, to catch edits that kept size and time.
        retry_skipped: Try again the files that were skipped, though they are unchanged.
        relocate: Say that a source of the store has moved to the given place.
        allow_removals: Accept an empty source, or the loss of more than half of a source's images.
        dry_run: Tell what would be read and removed, and change nothing.
        max_failed_reads: Fail, after the commit, if more files than this cannot be read and have
            not failed a run before. By default 5 or 1% of the files read, whichever is more, but at
            most half the files listed.
        image_timeout: The seconds after which one image's work, or a read that makes no progress,
            counts as hung.
        download_mb: The most megabytes to fetch from a URL of a list.
        download_timeout: The most seconds that one download may take.
        per_host: The most downloads from one host at once. Each worker gets at least one.
        partition_size: The files in one task. By default, as their cost suggests.

    Returns:
        The number of the `snapshot` and of its `images`; how many listed files are `added`,
        `changed`, `moved`, `returned`, `unchanged`, `stale` (unreadable, with their old features),
        `skipped` and `damaged`; how many images this run `removed`, and how many are `missing` in
        all; how many were `computed`; `failed_reads` and `unlisted_folders`; how many files of each
        suffix were `passed_over`; and as `examples`, up to ten rows of `changes`.

    Example:
        >>> summary = cbir.index("photos", "animals.cbir", "tiles", include="cat")
        >>> summary["snapshot"], summary["added"]
        (1, 21)
    """
    from ..indexing.job import run_index
    from ..indexing.options import IndexOptions
    from ..runtime.cluster import Cluster
    from ..search.preparing import Preparer
    from ..sources.lists.downloads import Downloads

    at_least(0, max_failed_reads=max_failed_reads)
    at_least(
        0.001,
        image_timeout=image_timeout,
        download_timeout=download_timeout,
        download_mb=download_mb,
    )
    at_least(1, partition_size=partition_size, per_host=per_host)
    if not (sources := several(source)):
        raise CbirError("Give a source: a folder, a URL, a shard or a list.")
    options = IndexOptions(
        recipes=several(recipes),
        drop_recipes=several(drop_recipes),
        drop_sources=several(drop_sources),
        include=several(include),
        exclude=several(exclude),
        clear_patterns=clear_patterns,
        rehash=rehash,
        retry_skipped=retry_skipped,
        relocate=relocate,
        allow_removals=allow_removals,
        dry_run=dry_run,
        max_failed_reads=max_failed_reads,
        image_timeout=image_timeout,
        partition_size=partition_size,
        downloads=Downloads(download_mb, download_timeout, per_host),
    )
    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        finish = Preparer(cluster, several(prepare), refit)
        try:
            summary = run_index(sources, store, options, cluster, finish)
        except IncompleteError as error:
            cluster.monitor.finished("index", error.summary)
            raise
        cluster.monitor.finished("index", summary)
    return summary


def evaluate(
    store: Store | Place,
    labels: TableLike = "folder",
    recipes: Several[RecipeLike] = (),
    *,
    text: str | None = None,
    prompt: str | None = None,
    measures: Several[str] = (),
    whiten: bool = False,
    fit_on: str | None = None,
    train_classes: int | None = None,
    boxes: TableLike | None = None,
    rerank: bool = False,
    keypoints: bool = False,
    recall: float | None = None,
    sample: int | None = None,
    seed: int = 0,
    out: Place | None = None,
    queries: Store | Place | None = None,
    query_labels: TableLike | None = None,
    trec: int = 0,
    snapshot: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> Evaluation:
    """Rank the gallery for every query, exactly, and measure where the relevant images stand.

    An evaluation that was interrupted goes on where it stopped. Besides a file, `labels` may be a
    pandas, Polars or Arrow table, or a dict from each path to its label or to a list of labels.

    Args:
        store: A `Store`, or a store's folder or URL.
        labels: What is relevant to a query: `folder`, `wang`, `column:NAME` for a column of the
            store, a table with `path` and `label`, qrels, or a public benchmark's file.
        recipes: A recipe to measure, by name or TOML file. By default, all of the store's.
        text: Query by words, not by images. With `classes`, the name of each class of the labels
            asks for its images. With `column:NAME`, each caption in that column asks for its own.
        prompt: A sentence to put those words in, such as 'a photo of {}'.
        measures: A measure such as mAP, P@10 or nDCG@20, instead of the default ones.
        whiten: Project and whiten every recipe as `standard` is, fitted on the same images.
        fit_on: Fit the recipes on the images of this split alone. By default they are fitted on
            all that are not ignored, those that are evaluated among them.
        train_classes: Make this many classes the training split: the first ones by name.
        boxes: A table with `path` and `box`, or `left`, `top`, `right` and `bottom`: the part of
            each query to search with.
        rerank: Re-order each ranking by diffusion over the neighbor graph.
        keypoints: Re-order the first 100 of each ranking by the keypoints of `instances`.
        recall: Search approximately at this recall, such as 0.95. Each recipe is then measured
            exactly too, in a row of its own.
        sample: Use a sample of this many queries, against the whole gallery.
        seed: The sample's seed.
        out: The folder or URL to write the report and its tables to.
        queries: Take the queries from this other store.
        query_labels: The labels of that store. By default it is labelled as the gallery is.
        trec: Also write TREC qrels, and run files with this many results for each query.
        snapshot: Use this snapshot, not the latest.

    Returns:
        An `Evaluation`, which is a sequence with a row of means for each recipe and protocol.

    Example:
        >>> evaluation = cbir.evaluate("photos.cbir", measures=["mAP", "P@5"])
        >>> evaluation[0]["queries"], evaluation[0]["mAP"] > 0.9
        (168, True)
        >>> labels = {"cat/00.jpg": "cat", "cat/01.jpg": "cat"}
        >>> cbir.evaluate("photos.cbir", labels)[0]["queries"]
        2
    """
    from ..evaluation.contenders import FIT_SPLITS
    from ..evaluation.job import EvaluateOptions, EvaluationJob
    from ..evaluation.truth import Truth
    from ..evaluation.words import CLASSES, Wording
    from ..runtime.cluster import Cluster

    at_least(0, seed=seed, trec=trec)
    at_least(1, sample=sample, train_classes=train_classes)
    a_share(recall=recall)
    if trec and out is None:
        raise CbirError("TREC files go beside the report. Name a folder with --out.")
    if prompt is not None and text is None:
        raise OptionError("prompt", "needs words to go with: add --text classes")
    if text is not None and (keypoints or whiten or queries is not None or boxes is not None):
        raise OptionError("text", "goes with none of --keypoints, --whiten, --queries and --boxes")
    if fit_on not in (None, *FIT_SPLITS):
        raise OptionError("fit_on", f"must be {' or '.join(FIT_SPLITS)}, not {fit_on!r}")
    labels = "folder" if labels is None else labels
    if text not in (None, CLASSES):
        if not (isinstance(labels, str) and labels in ("folder", text)):
            raise OptionError(
                "labels", "cannot go with captions, each of which asks for its images"
            )
        labels = text
    options = EvaluateOptions(
        wording=None if text is None else Wording(text, "{}" if prompt is None else prompt),
        truth=Truth(labels, query_labels, boxes, train_classes or 0),
        whiten=whiten,
        fit_on=fit_on,
        recipes=several(recipes),
        measures=several(measures),
        rerank=rerank,
        keypoints=keypoints,
        recall=recall,
        sample=sample,
        seed=seed,
        trec=trec,
        reported=out is not None,
    )
    gallery, asked = snapshot_of(store, snapshot), None if queries is None else snapshot_of(queries)
    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        job = EvaluationJob(gallery, asked, options, cluster)
        with job.run() as evaluation:
            for note in evaluation.notes:
                cluster.monitor.note(note)
            if out is not None:
                from ..reports.publishing import publish

                runs = job.nearest if trec else None
                cluster.monitor.stage(
                    "write report", lambda: publish(evaluation, out, runs, job.missed)
                )
        cluster.monitor.finished("evaluate", evaluation)
    return evaluation


def reproduce(
    corel: Place,
    out: Place = "cbir-reproduction",
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Measure both papers' tables, write them beside the claims, and judge those.

    Args:
        corel: The folder or URL of Corel-1000, flat (0.jpg to 999.jpg) or in class folders.
        out: The folder or URL to write the report to.

    Returns:
        The number of `images`, the place of the `report`, and the `verdicts`: rows of `paper`,
        `claim`, `claimed`, `measured` and `holds`, with the `grounds` for that, the range that
        each of them `needs`, and the `table` that they are from.

    Example:
        >>> cbir.reproduce("photos", "papers")["verdicts"][0]["paper"]
        'Nair'
    """
    from ..papers.job import run_reproduction
    from ..runtime.cluster import Cluster

    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        summary = run_reproduction(corel, out, cluster)
        cluster.monitor.finished("reproduce", summary)
    return summary

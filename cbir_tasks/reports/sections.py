"""The parts of an evaluation's page, each cut to a size that does not grow with the store."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..evaluation.results import NEAREST_DEPTH, Evaluation, RecipeResult
from ..files.columns import take
from ..kernels.arrays import Array
from .charts import Chart, line_chart
from .confusion import confusion

Thumbnail = Callable[[str, bool], bytes | None]

_CLASSES_SHOWN = 40
_MATRIX_CLASSES = 20
_CONFUSIONS_SHOWN = 10
_THUMBNAIL_THREADS = 4


class ShownImage(NamedTuple):
    """An image on the page."""

    path: str
    in_queries: bool
    label: str
    role: str  # query, hit or miss


@dataclass(frozen=True)
class ShownQuery:
    """A query and its first results."""

    score: float
    relevant: int
    pictures: list[ShownImage]


def leading_column(evaluation: Evaluation) -> int:
    """The measure by which classes and queries are ordered: mAP, or else the first."""
    return evaluation.names.index("mAP") if "mAP" in evaluation.names else 0


def charts(evaluation: Evaluation) -> list[Chart]:
    """Precision against recall, if rankings were complete, and against k."""
    drawn = []
    curves = [result.precision_recall for result in evaluation.results]
    if all(map(len, curves)):
        recall = np.linspace(0, 1, len(curves[0]))
        title = "Precision and recall"
        drawn.append(line_chart(title, "recall", "interpolated precision", recall, curves))
    curves = [result.precision_at for result in evaluation.results]
    if (depth := min(map(len, curves))) > 1:
        ks, curves = np.arange(1, depth + 1), [curve[:depth] for curve in curves]
        drawn.append(line_chart("Precision at k", "k", "precision", ks, curves))
    return drawn


def class_rows(evaluation: Evaluation, per_class: pa.Table) -> list[dict[str, Any] | None]:
    """Classes from hardest to easiest, with each recipe's score. None stands for those cut out."""
    measure = evaluation.measures[leading_column(evaluation)]
    scores = np.array(per_class[measure.name]).reshape(len(evaluation), -1).T
    order = np.argsort(_merit(evaluation, scores.mean(axis=1)), kind="stable")

    def rows(indices: Array) -> list[dict[str, Any] | None]:
        listed = take(per_class["class"], indices), take(per_class["queries"], indices)
        return [
            {"name": name.as_py(), "queries": queries.as_py(), "scores": values}
            for name, queries, values in zip(*listed, scores[indices].tolist(), strict=True)
        ]

    if len(order) <= _CLASSES_SHOWN:
        return rows(order)
    return [*rows(order[: _CLASSES_SHOWN // 2]), None, *rows(order[-_CLASSES_SHOWN // 4 :])]


def confusions(evaluation: Evaluation, result: RecipeResult) -> dict[str, Any] | None:
    """The commonest confusions and, for a few classes, the whole matrix; None for qrels."""
    names = evaluation.relevance.classes
    if not len(names):
        return None
    pairs = confusion(evaluation.relevance, result.nearest[:, :NEAREST_DEPTH])
    top = np.flatnonzero(pairs.asked != pairs.found)[:_CONFUSIONS_SHOWN]
    asked, found = (take(names, side[top]).to_pylist() for side in (pairs.asked, pairs.found))
    commonest = zip(asked, found, pairs.counts[top].tolist(), pairs.shares[top], strict=True)
    matrix = []
    if 1 < len(names) <= _MATRIX_CLASSES:
        shares = np.zeros((len(names), len(names)))
        shares[pairs.asked, pairs.found] = pairs.shares
        matrix = list(zip(names.to_pylist(), shares.tolist(), strict=True))
    return {"commonest": list(commonest), "matrix": matrix}


def examples(evaluation: Evaluation, result: RecipeResult) -> dict[str, list[ShownQuery]]:
    """The best and the worst queries, from different classes where there are enough."""
    # Thumbnails are most of the page's bytes, so many recipes get fewer each.
    count = min(4, max(1, 12 // len(evaluation)))
    scores = result.values[:, leading_column(evaluation)]
    order = np.argsort(-_merit(evaluation, scores), kind="stable")
    half = (len(order) + 1) // 2
    shown = {}
    for title, queries in (("Best", order[:half]), ("Worst", order[half:][::-1])):
        fresh = np.zeros(len(queries), bool)
        fresh[np.unique(evaluation.clusters[queries], return_index=True)[1]] = True
        chosen = queries[np.sort(np.argsort(~fresh, kind="stable")[:count])]
        shown[title] = [_example(evaluation, result, query, scores[query]) for query in chosen]
    return shown


def thumbnails(
    pictures: Iterable[ShownImage], thumbnail: Thumbnail
) -> dict[tuple[str, bool], bytes | None]:
    """Fetch each image once, by its path and whether it is from a separate store of queries."""
    keys = list(dict.fromkeys((picture.path, picture.in_queries) for picture in pictures))
    with ThreadPoolExecutor(_THUMBNAIL_THREADS) as pool:
        return dict(zip(keys, pool.map(lambda key: thumbnail(*key), keys), strict=True))


def _merit(evaluation: Evaluation, scores: Array) -> Array:
    measure = evaluation.measures[leading_column(evaluation)]
    return scores if measure.definition.higher_is_better else -scores


def _example(evaluation: Evaluation, result: RecipeResult, query: int, score: float) -> ShownQuery:
    relevance = evaluation.relevance
    rows = result.nearest[query, :NEAREST_DEPTH]
    rows = rows[rows >= 0]
    path = evaluation.queries.paths[relevance.queries[query]].as_py()
    topics = relevance.topics[relevance.sets[query]]
    label = "; ".join(take(relevance.classes, topics).to_pylist()) if len(relevance.classes) else ""
    pictures = [ShownImage(path, evaluation.queries is not evaluation.gallery, label, "query")]
    for found, name, hit in zip(
        take(evaluation.gallery.paths, rows).to_pylist(),
        relevance.gallery_class_names(rows).to_pylist(),
        np.isin(rows, relevance.relevant_to(query)[0]),
        strict=True,
    ):
        pictures.append(ShownImage(found, False, name, "hit" if hit else "miss"))
    return ShownQuery(float(score), int(relevance.sizes[query]), pictures)

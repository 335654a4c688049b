"""The parts of an evaluation's page, each cut to a size that does not grow with the store."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..evaluation.results import NEAREST_DEPTH, ProtocolResult, RecipeResult
from ..files.columns import take
from ..kernels.arrays import Array
from .charts import Chart
from .confusion import Confusion

Thumbnail = Callable[[str, bool], bytes | None]
Missed = Callable[[str, str, list[int]], dict[int, tuple[int, int]]]
"""From a protocol, a recipe and queries to the row and rank of each one's first image not shown."""

_CLASSES_SHOWN = 40
_MATRIX_CLASSES = 20
_HARD_CLASSES, _CONFUSIONS_SHOWN = 10, 3
_THUMBNAIL_THREADS = 4


class ShownImage(NamedTuple):
    """An image on the page."""

    path: str
    in_queries: bool
    label: str
    role: str  # query, hit, miss or missed
    rank: int = 0


@dataclass(frozen=True)
class ShownQuery:
    """A query and its first results."""

    score: float
    relevant: int
    pictures: list[ShownImage]


def leading_column(protocol: ProtocolResult) -> int:
    """The measure by which classes and queries are ordered: an mAP, or else the first."""
    return next((n for n, name in enumerate(protocol.names) if name.startswith("mAP")), 0)


def charts(protocol: ProtocolResult, dataset: str) -> dict[str, Chart]:
    """By their files' stems: precision against recall, if rankings were complete, and against k."""
    drawn, title = {}, f"{dataset}, {protocol.relevance.kind}"
    curves = {result.name: result.precision_recall for result in protocol.results}
    if levels := min(map(len, curves.values())):
        recall = np.arange(levels) / (levels - 1)
        drawn["precision_recall"] = Chart(title, "recall", "interpolated precision", recall, curves)
    if (depth := min(len(result.precision_at) for result in protocol.results)) > 1:
        curves = {result.name: result.precision_at[:depth] for result in protocol.results}
        drawn["precision_at_k"] = Chart(title, "k", "precision", np.arange(1, depth + 1), curves)
    return drawn


def class_rows(protocol: ProtocolResult, per_class: pa.Table) -> list[dict[str, Any] | None]:
    """Classes from hardest to easiest, with each recipe's score. None stands for those cut out."""
    measure = protocol.measures[leading_column(protocol)]
    scores = np.array(per_class[measure.name]).reshape(len(protocol.results), -1).T
    order = np.argsort(_merit(protocol, scores.mean(axis=1)), kind="stable")

    def rows(indices: Array) -> list[dict[str, Any] | None]:
        listed = take(per_class["class"], indices), take(per_class["queries"], indices)
        return [
            {"name": name.as_py(), "queries": queries.as_py(), "scores": values}
            for name, queries, values in zip(*listed, scores[indices].tolist(), strict=True)
        ]

    if len(order) <= _CLASSES_SHOWN:
        return rows(order)
    return [*rows(order[: _CLASSES_SHOWN // 2]), None, *rows(order[-_CLASSES_SHOWN // 4 :])]


def confusions(protocol: ProtocolResult, result: RecipeResult, pairs: Confusion) -> dict[str, Any]:
    """What ranks ahead of the hardest classes' images and, for a few classes, the whole matrix."""
    names, (present, means) = protocol.relevance.classes, protocol.class_means(result)
    scores, wrong, hard = means[:, leading_column(protocol)], pairs.asked != pairs.found, []
    order = np.argsort(_merit(protocol, scores), kind="stable")
    perfect = protocol.measures[leading_column(protocol)].definition.higher_is_better
    has_fault = np.isin(present, pairs.asked[wrong]) & (scores.round(3) != float(perfect))
    for place in order[has_fault[order]][:_HARD_CLASSES]:
        top = np.flatnonzero(wrong & (pairs.asked == present[place]))[:_CONFUSIONS_SHOWN]
        ahead = zip(take(names, pairs.found[top]).to_pylist(), pairs.shares[top], strict=True)
        hard.append((names[present[place]].as_py(), scores[place], list(ahead)))
    matrix = []
    if 1 < len(names) <= _MATRIX_CLASSES:
        shares = np.zeros((len(names), len(names) + 1))  # The last column has the unlabelled.
        shares[pairs.asked, pairs.found] = pairs.shares
        matrix = list(zip(names.to_pylist(), shares[:, :-1].tolist(), strict=True))
    return {"hard": hard, "matrix": matrix, "depth": result.nearest.shape[1]}


def examples(
    protocol: ProtocolResult, result: RecipeResult, missed: Missed
) -> dict[str, list[ShownQuery]]:
    """The best and the worst queries, from different classes where there are enough."""
    # Thumbnails are most of the page's bytes, so many recipes get fewer each.
    count = min(4, max(1, 12 // len(protocol.results)))
    scores = result.values[:, leading_column(protocol)]
    order = np.argsort(-_merit(protocol, scores), kind="stable")
    half = (len(order) + 1) // 2
    shown = {}
    for title, queries in (("Best", order[:half]), ("Worst", order[half:][::-1])):
        fresh = np.zeros(len(queries), bool)
        fresh[np.unique(protocol.clusters[queries], return_index=True)[1]] = True
        chosen = queries[np.sort(np.argsort(~fresh, kind="stable")[:count])]
        worst = chosen.tolist() if title == "Worst" else []
        later = missed(protocol.relevance.kind, result.name, worst) if worst else {}
        shown[title] = [_example(protocol, result, q, scores[q], later.get(q)) for q in chosen]
    return shown


def thumbnails(
    pictures: Iterable[ShownImage], thumbnail: Thumbnail
) -> dict[tuple[str, bool], bytes | None]:
    """Fetch each image once, by its path and whether it is from a separate store of queries."""
    keys = list(dict.fromkeys((picture.path, picture.in_queries) for picture in pictures))
    with ThreadPoolExecutor(_THUMBNAIL_THREADS) as pool:
        return dict(zip(keys, pool.map(lambda key: thumbnail(*key), keys), strict=True))


def _merit(protocol: ProtocolResult, scores: Array) -> Array:
    measure = protocol.measures[leading_column(protocol)]
    return scores if measure.definition.higher_is_better else -scores


def _example(
    protocol: ProtocolResult,
    result: RecipeResult,
    query: int,
    score: float,
    missed: tuple[int, int] | None,
) -> ShownQuery:
    relevance = protocol.relevance
    rows = result.nearest[query, :NEAREST_DEPTH]
    rows = rows[rows >= 0]
    path = protocol.queries.paths[relevance.queries[query]].as_py()
    topics = relevance.topics[relevance.sets[query]]
    label = "; ".join(take(relevance.classes, topics).to_pylist()) if len(relevance.classes) else ""
    pictures = [ShownImage(path, protocol.queries is not protocol.gallery, label, "query")]
    roles = np.where(np.isin(rows, relevance.relevant_to(query)[0]), "hit", "miss").tolist()
    ranks = list(range(1, len(rows) + 1))
    if missed:
        rows, ranks, roles = np.append(rows, missed[0]), [*ranks, missed[1]], [*roles, "missed"]
    paths, names = take(protocol.gallery.paths, rows), relevance.gallery_class_names(rows)
    for found, name, role, rank in zip(paths, names, roles, ranks, strict=True):
        pictures.append(ShownImage(found.as_py(), False, name.as_py(), role, rank))
    return ShownQuery(float(score), int(relevance.sizes[query]), pictures)

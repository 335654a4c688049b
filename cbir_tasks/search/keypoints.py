"""Search by keypoints, and re-order another recipe's results by them."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from ..descriptors.keypoints.layout import Keypoints
from ..errors import CbirError, OptionError
from ..kernels.arrays import Array
from ..neighbors.index import Neighbors
from ..neighbors.keypoints.index import Ranking
from ..neighbors.keypoints.verdicts import VERIFIED_BELOW, Match, compare
from ..runtime.threads import threads
from ..views.view import View
from .examples import Example
from .origins import origins_of, query_name
from .querying import Search
from .reranking import Ranked, Reranker

_FEWEST_PROMOTED = 4
"""Clear matches. With fewer, the other recipe knows better."""


class KeypointSearch(Search):
    """The search under a recipe with keypoints."""

    def each(self, examples: list[Example], explained: bool = False) -> pa.Table:
        return self._answer([[example] for example in examples])

    def together(self, like: list[Example], unlike: list[Example]) -> pa.Table:
        """The examples are views of one thing. Each image is judged by the one that suits it."""
        return self._answer([like])

    def _answer(self, asked: Sequence[Sequence[Example]]) -> pa.Table:
        index = self.view.keypoints
        masks = index.masks(index.covered if self.allowed is None else self.allowed)

        def nearest(examples: Sequence[Example]) -> list[tuple[int, float, Match]]:
            own = [example.row for example in examples if example.row >= 0]
            rankings = [index.rank(_points(self.view, e), self.k, masks, own) for e in examples]
            best: dict[int, tuple[int, float, Match]] = {}
            heads = [r for pair in zip(examples, rankings, strict=True) for r in self._head(*pair)]
            for result in sorted(heads, key=lambda result: result[1]):
                best.setdefault(result[0], result)
            return list(best.values())[: self.k]

        answers = list(map(nearest, asked) if len(asked) < 4 else threads().map(nearest, asked))
        shape = len(asked), max(map(len, answers))
        rows, distances = np.full(shape, -1), np.ones(shape, np.float32)
        matches = np.empty(shape, object)
        for line, results in enumerate(answers):
            for place, result in enumerate(results):
                rows[line, place], distances[line, place], matches[line, place] = result
        names = [query_name(origins_of(examples)) for examples in asked]
        lost = [names[line] for line in np.flatnonzero((distances >= VERIFIED_BELOW).all(axis=1))]
        table = self._table(names, Ranked(rows, distances, matches=matches))[0]
        return table.replace_schema_metadata({"cbir.not_found": json.dumps(lost)})

    def _head(self, example: Example, ranking: Ranking) -> Iterable[tuple[int, float, Match]]:
        for row, distance in zip(ranking.rows[: self.k].tolist(), ranking.distances, strict=False):
            yield row, distance, _uncropped(ranking.matches.get(row, Match()), example)


class KeypointCheck(Reranker):
    """After another reranker, it moves the results whose keypoints match to the front."""

    CHECKED = 100

    def __init__(self, view: View, first: Reranker) -> None:
        self.keypoints, self._first = view, first
        self.depth = max(self.CHECKED, first.depth)

    def reorder(self, found: Neighbors, asked: Sequence[Sequence[Example]] = ()) -> Ranked:
        rows, distances, scores, _ = self._first.reorder(found)
        scores = -distances if scores is None else scores
        scores = np.where(rows >= 0, scores, -np.inf).astype(float)
        matches = np.empty(rows.shape, object)
        for line, examples in enumerate(asked):
            top = max(scores[line].max(initial=0), 0)
            for place, match in enumerate(self._check(examples, rows[line, : self.CHECKED])):
                matches[line, place] = match
                if match.clear >= _FEWEST_PROMOTED:
                    scores[line, place] = top + 1 - match.distance()
        order = np.argsort(-scores, axis=1, kind="stable")
        arrays = rows, distances, scores, matches
        return Ranked(*(np.take_along_axis(array, order, 1) for array in arrays))

    def _check(self, examples: Sequence[Example], rows: Array) -> Iterable[Match]:
        assert self.keypoints
        index, rows = self.keypoints.keypoints, rows[rows >= 0]
        queries = [(_points(self.keypoints, example), example) for example in examples]
        index.expect(rows)
        for row in rows.tolist():
            best = Match()
            for query, example in queries if index.covered[row] else ():
                for mirrored in (False, True):
                    if not best.verified:
                        match = _uncropped(compare(query, index.stored(row), mirrored), example)
                        best = min(best, match, key=Match.distance)
            yield best


def refuse(view: View, **options: object) -> None:
    """Fail if any of these options, which need vectors, is set."""
    for name in filter(options.get, options):
        raise OptionError(name, f"needs vectors, and {view.recipe.name} has keypoints")


def _points(view: View, example: Example) -> Keypoints:
    if example.points is not None:
        return Keypoints.unpack(example.points)
    if example.row < 0:
        raise CbirError("Keypoints are found in a picture. Give an image or --id, not a vector.")
    if not view.keypoints.covered[example.row]:
        raise CbirError(f"{example.name} has no features of {view.recipe.name}.")
    return view.keypoints.stored(example.row)


def _uncropped(match: Match, example: Example) -> Match:
    """With its outline in the query as fractions of the whole picture."""
    if match.query_outline is None or example.crop is None:
        return match
    near, far = np.reshape(example.crop, (2, 2))
    return match._replace(query_outline=near + match.query_outline * (far - near))

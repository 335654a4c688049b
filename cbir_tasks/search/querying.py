"""Answer queries from a view."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..arrays import Array
from ..columns import strings, take
from ..errors import CbirError
from .diffusion import SHORTLIST
from .examples import Example, raw_values
from .graph import ViewOrder
from .keys import as_float32, read_keys
from .nearest import nearest
from .reranking import Graph, rerank

_MOST_KEYS = 2**23
_PUSH = 0.5
"""How far negative examples push a query, as a share of their distance from it."""
_SHARE = pa.struct([("descriptor", pa.string()), ("tile", pa.int32()), ("share", pa.float64())])


@dataclass(frozen=True)
class Search:
    order: ViewOrder
    k: int
    allowed: Array | None = None
    max_distance: float | None = None
    graph: Callable[[], Graph] | None = None
    """Given to re-rank."""

    def each(self, examples: list[Example], explained: bool = False) -> pa.Table:
        """Results for each example, in one scan. A stored image is left out of its own."""
        if len(examples) > (most := max(1, _MOST_KEYS // self.k)):
            batches = (examples[start : start + most] for start in range(0, len(examples), most))
            return pa.concat_tables(self.each(batch, explained) for batch in batches)
        own = np.array([example.row for example in examples], np.int64)
        names = [example.name for example in examples]
        table, queries, rows = self._run(names, self._rows(examples), own, self._gallery())
        if not explained:
            return table
        from .explaining import explain

        snapshot, recipe, scaling = (
            self.order.snapshot,
            self.order.recipe,
            self.order.open().scaling,
        )
        shares = []
        for number, raw in enumerate(raw_values(snapshot, recipe, examples)):
            found = snapshot.raw(recipe, rows[queries == number])
            shares += explain(snapshot, recipe, scaling, raw, found)
        return table.append_column("explanation", pa.array(shares, pa.list_(_SHARE)))

    def together(self, like: list[Example], unlike: list[Example]) -> pa.Table:
        """Results for the mean of `like`, moved away from that of `unlike` (Rocchio's rule)."""
        center = self._rows(like).mean(axis=0, keepdims=True)
        if unlike:
            center += np.float32(_PUSH) * (center - self._rows(unlike).mean(axis=0))
        allowed = np.array(self._gallery())
        allowed[[example.row for example in like + unlike if example.row >= 0]] = False
        name = " + ".join(e.name for e in like) + "".join(f" - {e.name}" for e in unlike)
        query = self.order.open().distance.settle(center)
        return self._run([name], query, np.array([-1]), allowed)[0]

    def _gallery(self) -> Array:
        covered = self.order.open().covered
        return covered if self.allowed is None else covered & self.allowed

    def _rows(self, examples: list[Example]) -> Array:
        view, recipe = self.order.open(), self.order.recipe
        rows, others = np.empty((len(examples), view.distance.width), np.float32), []
        for number, example in enumerate(examples):
            if example.row < 0 or example.crop:
                others.append(number)
            elif view.covered[example.row]:
                rows[number] = view.matrix[example.row]
            else:
                raise CbirError(f"{example.name} has no features of {recipe.name}.")
        if others:
            raw = raw_values(self.order.snapshot, recipe, [examples[n] for n in others])
            rows[others] = view.scaling.rows(raw)
        return rows

    def _run(
        self, names: list[str], queries: Array, own: Array, allowed: Array
    ) -> tuple[pa.Table, Array, Array]:
        view = self.order.open()
        limit = np.inf if self.max_distance is None else self.max_distance
        if self.graph:
            keys = nearest(view, queries, max(self.k, SHORTLIST), allowed, own, parallel=True)
            rows, distances, scores = rerank(self.graph(), *read_keys(keys, view.by_tie))
        else:
            keys = nearest(view, queries, self.k, allowed, own, limit=limit, parallel=True)
            rows, distances = read_keys(keys, view.by_tie)
        shown = (rows >= 0) & (distances <= as_float32(limit))
        ranks = shown.cumsum(axis=1)
        shown &= ranks <= self.k
        lines = np.nonzero(shown)[0]
        columns = {
            "query": take(strings(names), lines),
            "rank": pa.array(ranks[shown]),
            "path": take(self.order.snapshot.paths, rows[shown]).cast(pa.string()),
            "distance": pa.array(distances[shown].astype(np.float64)),
        }
        if self.graph:
            columns["score"] = pa.array(scores[shown])
        return pa.table(columns), lines, rows[shown]

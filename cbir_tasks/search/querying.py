"""Answer queries from a view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import strings, take
from ..kernels.arrays import Array
from ..neighbors.keys import as_float32
from ..store.catalog import USER
from ..views.view import View
from .examples import Example
from .explaining import SHARES, explain
from .matches import MATCH_COLUMNS, match_columns
from .origins import origins_of, query_name
from .reranking import Ranked, Reranker

_MOST_KEYS = 2**23
_OWN_COLUMNS = ("query", "rank", "distance", "score", "explanation")
_SAMPLE = 1024
_PUSH = 0.5
"""How far negative examples push a query, as a share of their distance from it."""


@dataclass(frozen=True)
class Search:
    """Its examples must have been through `with_values`."""

    view: View
    k: int
    reranker: Reranker
    allowed: Array | None = None
    max_distance: float | None = None
    columns: Sequence[str] = ()
    """The store's columns that each result carries."""
    recall: float | None = None

    def each(self, examples: list[Example], explained: bool = False) -> pa.Table:
        """Results for each example, in one scan. A stored image is left out of its own."""
        if len(examples) > (most := max(1, _MOST_KEYS // self.k)):
            batches = (examples[start : start + most] for start in range(0, len(examples), most))
            return pa.concat_tables(self.each(batch, explained) for batch in batches)
        own = np.array([example.row for example in examples], np.int64)
        names, asked = [e.name for e in examples], [[e] for e in examples]
        table, queries, rows = self._run(names, self._rows(examples), own, self._gallery(), asked)
        if not explained:
            return table
        shares = []
        for number, example in enumerate(examples):
            raw = self.view.raw.read(own[[number]])[0] if example.raw is None else example.raw
            shares += explain(self.view, raw, rows[queries == number])
        return table.append_column("explanation", pa.array(shares, SHARES))

    def together(self, like: list[Example], unlike: list[Example]) -> pa.Table:
        """Results for the mean of `like`, moved away from that of `unlike` (Rocchio's rule)."""
        mixed = len({example.is_words for example in like + unlike}) > 1
        mean = self._balanced_mean if mixed else lambda examples: self._rows(examples).mean(axis=0)
        center = mean(like)[None]
        if unlike:
            center += np.float32(_PUSH) * (center - mean(unlike))
        allowed = np.array(self._gallery())
        allowed[[example.row for example in like + unlike if example.row >= 0]] = False
        name = query_name(origins_of(like, unlike))
        query = self.view.index.distance.settle(center)
        return self._run([name], query, np.array([-1]), allowed, [like])[0]

    def _balanced_mean(self, examples: list[Example]) -> Array:
        """A mean in which the words count as much as the pictures.

        Cosines with words vary far less than those with a picture, which would drown them out. So
        each kind is scaled by how much its cosines vary over the store.
        """
        index = self.view.index
        sample = index.take(index.by_tie[index.covered[index.by_tie]][:_SAMPLE])
        kinds = ([e for e in examples if e.is_words == words] for words in (False, True))
        means = [self._rows(kind).mean(axis=0) for kind in kinds if kind]
        return np.asarray(np.mean([m / ((sample @ m).std() or 1) for m in means], axis=0))

    def _gallery(self) -> Array:
        covered = self.view.index_for(self.recall).covered
        return covered if self.allowed is None else covered & self.allowed

    def _rows(self, examples: list[Example]) -> Array:
        raw = [example.raw for example in examples if example.raw is not None]
        if len(raw) == len(examples):
            return self.view.scaling.rows(np.array(raw))
        index = self.view.index
        rows = np.empty((len(examples), index.distance.width), np.float32)
        stored = np.array([example.raw is None for example in examples])
        numbers = np.array([example.row for example in examples])
        for lacking in np.flatnonzero(stored & ~index.covered[numbers]):
            raise CbirError(f"{examples[lacking].name} has no features of {self.view.recipe.name}.")
        rows[stored] = index.take(numbers[stored])
        if raw:
            rows[~stored] = self.view.scaling.rows(np.array(raw))
        return rows

    def _run(
        self,
        names: list[str],
        queries: Array,
        own: Array,
        allowed: Array,
        asked: Sequence[Sequence[Example]],
    ) -> tuple[pa.Table, Array, Array]:
        """The results, and for each of them the number of its query and its row in the store."""
        limit = np.inf if self.max_distance is None else self.max_distance
        depth = max(self.k, self.reranker.depth)
        # What lies beyond the limit is not shown, but it has its part in re-ranking.
        reach = np.inf if self.reranker.depth else limit
        index = self.view.index_for(self.recall)
        found = index.nearest(queries, depth, allowed, own, limit=reach, parallel=True)
        table, lines, rows = self._table(names, self.reranker.reorder(found, asked))
        measured = self.recall and {"cbir.recall": f"{index.recall_at(depth):.4f}"}
        return table.replace_schema_metadata(measured or None), lines, rows

    def _table(self, names: list[str], found: Ranked) -> tuple[pa.Table, Array, Array]:
        rows, distances, scores, matches = found
        limit = np.inf if self.max_distance is None else self.max_distance
        shown = (rows >= 0) & (distances <= as_float32(limit))
        ranks = shown.cumsum(axis=1)
        shown &= ranks <= self.k
        lines, rows, snapshot = np.nonzero(shown)[0], rows[shown], self.view.snapshot
        columns = {
            "query": take(strings(names), lines),
            "rank": pa.array(ranks[shown]),
            "path": snapshot.paths_at(rows),
            "distance": pa.array(distances[shown].astype(np.float64)),
        }
        if scores is not None:
            columns["score"] = pa.array(scores[shown])
        own: tuple[str, ...] = _OWN_COLUMNS
        if matches is not None:
            columns |= match_columns(matches[shown].tolist())
            own += MATCH_COLUMNS
        if carried := [name for name in self.columns if name != "path"]:
            table = snapshot.table(carried).take(rows)
            for name, column in zip(table.column_names, table.columns, strict=True):
                columns[USER + name if name in own else name] = column
        return pa.table(columns), lines, rows

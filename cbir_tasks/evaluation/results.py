"""What an evaluation found: for each query, for each class, and overall."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, overload

import numpy as np
import pyarrow as pa

from ..files.columns import strings, take
from ..files.locations import Location
from ..kernels.arrays import Array
from .groups import Groups
from .judgments import Images
from .measures import BlockScores, Measure
from .relevance import Relevance
from .significance import estimate, holm

NEAREST_DEPTH = 10


@dataclass(frozen=True, eq=False)
class RecipeResult:
    """One recipe's scores, in the order of `Relevance.queries`."""

    name: str
    recipe: dict[str, Any] = field(repr=False)
    blocks: Sequence[BlockScores] = field(repr=False)
    nearest: Array = field(repr=False)  # int32 queries x depth gallery rows, padded with -1

    @cached_property
    def values(self) -> Array:
        """Queries x measures."""
        return np.concatenate([block.values for block in self.blocks])

    @property
    def precision_recall(self) -> Array:
        """Mean interpolated precision at recall 0, 0.1, ... 1; empty without a full ranking."""
        return self._mean([block.precision_recall for block in self.blocks])

    @property
    def precision_at(self) -> Array:
        """Mean precision at k = 1, 2, ..."""
        return self._mean([block.precision_at for block in self.blocks])

    def _mean(self, sums: list[Array]) -> Array:
        length = min(map(len, sums))
        return np.asarray(np.sum([curve[:length] for curve in sums], axis=0) / len(self.values))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Sequence[dict[str, Any]]):
    """What `evaluate` returns: the results of recipes on the same queries.

    As a sequence, it is the rows of `summary()`.

    Example:
        >>> evaluation = cbir.evaluate("photos.cbir", measures="P@1")
        >>> evaluation.per_query().column_names
        ['recipe', 'query', 'class', 'relevant', 'P@1']
        >>> len(evaluation.per_class())
        8
    """

    relevance: Relevance
    queries: Images  # the same as `gallery` unless the queries came from another store
    gallery: Images
    measures: Sequence[Measure]
    results: Sequence[RecipeResult]
    provenance: dict[str, Any] = field(default_factory=dict)  # store, snapshot, versions
    label_files: Sequence[Location] = ()  # which a report must not replace

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        if isinstance(index, slice):
            return [self._row(result) for result in self.results[index]]
        return self._row(self.results[index])

    def __repr__(self) -> str:
        lines = [self.relevance.protocol]
        for result in self.results:
            means = zip(self.names, result.values.mean(axis=0), strict=True)
            lines.append(f"{result.name}: " + ", ".join(f"{n} {mean:.4f}" for n, mean in means))
        return "\n".join(lines + self.notes)

    @property
    def names(self) -> list[str]:
        """The measures' names."""
        return [measure.name for measure in self.measures]

    @property
    def notes(self) -> list[str]:
        """What was left out, and what else a reader of the scores should know."""
        return list(self.relevance.notes)

    @cached_property
    def clusters(self) -> Array:
        """Of each query, the group that intervals and tests take as one observation.

        That is its class (of several, the one with most queries), or for qrels its relevant set.
        """
        classes = self._classes
        if not len(classes.values):
            return self.relevance.sets
        standing = np.argsort(np.argsort(np.bincount(classes.values), kind="stable"))
        commonest = np.maximum.reduceat(standing[classes.values], classes.offsets[:-1])
        return np.unique(commonest, return_inverse=True)[1]

    def summary(self) -> list[dict[str, Any]]:
        """For each recipe: `recipe`, `queries`, and each measure's mean over queries.

        `class_mean` has the means over classes, and `ci95` each mean's interval, by measure.
        Either is None where it is undefined: for qrels, and for a single class.
        """
        return self[:]

    def per_query(self) -> pa.Table:
        """A row for each recipe and query: its path, class, relevant count and scores."""
        columns = {
            "query": take(self.queries.paths, self.relevance.queries),
            "class": self.relevance.query_class_names(),
            "relevant": pa.array(self.relevance.sizes),
        }
        return self._table(columns, [result.values for result in self.results])

    def per_class(self) -> pa.Table:
        """A row for each recipe and class with queries. A query counts in each of its classes."""
        counts = np.bincount(self._classes.values)
        present = np.flatnonzero(counts)
        columns = {
            "class": take(self.relevance.classes, present),
            "queries": pa.array(counts[present]),
        }
        return self._table(columns, [self._class_means(result) for result in self.results])

    def comparisons(self) -> list[dict[str, Any]]:
        """Paired tests of every two recipes on every measure; none with a single class.

        `difference` is `recipe` minus `other`, and `low` and `high` are its unadjusted interval.
        `p_holm` is `p` corrected for all the pairs tested on that measure.
        """
        rows = []
        pairs = list(combinations(self.results, 2)) if self.clusters.any() else []
        for column, name in enumerate(self.names):
            tests = [
                estimate(first.values[:, column] - second.values[:, column], self.clusters)
                for first, second in pairs
            ]
            adjusted = holm(np.array([test.p for test in tests])).tolist()
            rows += [
                {"measure": name, "recipe": first.name, "other": second.name}
                | {"difference": test.mean, "low": test.low, "high": test.high}
                | {"p": test.p, "p_holm": p}
                for (first, second), test, p in zip(pairs, tests, adjusted, strict=True)
            ]
        return rows

    @cached_property
    def _classes(self) -> Groups:
        return self.relevance.query_classes()

    def _class_means(self, result: RecipeResult) -> Array:
        classes, queries = self._classes.values, self._classes.owners()
        counts = np.bincount(classes)
        sums = np.array([np.bincount(classes, column[queries]) for column in result.values.T])
        return np.asarray(sums.T[counts > 0] / counts[counts > 0, None])

    def _row(self, result: RecipeResult) -> dict[str, Any]:
        estimates = {
            name: estimate(column, self.clusters)
            for name, column in zip(self.names, result.values.T, strict=True)
        }
        by_class = self._class_means(result)
        row: dict[str, Any] = {"recipe": result.name, "queries": len(result.values)}
        row |= {name: found.mean for name, found in estimates.items()}
        row |= {"classes": len(by_class), "class_mean": None, "ci95": None}
        if len(by_class):
            row["class_mean"] = dict(zip(self.names, by_class.mean(axis=0).tolist(), strict=True))
        if self.clusters.any():
            row["ci95"] = {
                name: [max(found.low or 0.0, 0.0), min(found.high or 0.0, 1.0)]
                for name, found in estimates.items()
            }
        return row

    def _table(self, columns: dict[str, pa.Array], scores: list[Array]) -> pa.Table:
        tables = []
        for result, values in zip(self.results, scores, strict=True):
            recipe = take(strings([result.name]), np.zeros(len(values), np.int32))
            measured = dict(zip(self.names, map(pa.array, values.T), strict=True))
            tables.append(pa.table({"recipe": recipe, **columns, **measured}))
        return pa.concat_tables(tables)

"""What was found under one protocol: for each query, for each class, and overall."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from ..files.columns import strings, take
from ..kernels.arrays import Array
from ..once import cached_property
from .groups import Groups
from .judgments import Images
from .measures import BlockScores, Measure
from .relevance import Relevance
from .significance import estimate, holm

NEAREST_DEPTH = 10
CONDITIONS = ("protocol", "fitted", "reranked")
"""The columns that tell, in every table, how a recipe's figures came about."""
_UNCROPPED = "Queries are not cropped to their boxes for {}, as imported vectors are used as given."


@dataclass(frozen=True, eq=False)
class RecipeResult:
    """One recipe's scores, in the order of `Relevance.queries`."""

    name: str
    recipe: dict[str, Any] = field(repr=False)
    blocks: Sequence[BlockScores] = field(repr=False)
    nearest: Array = field(repr=False)  # int32 queries x depth gallery rows, padded with -1
    fitted: str = "nothing"  # what it learned, and from which images
    reranked: str = "no"  # or by what
    cropped: bool | None = None  # whether the queries' boxes were applied, if they have any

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
class ProtocolResult:
    """The results of recipes on the same queries. `Evaluation` describes its tables."""

    relevance: Relevance
    queries: Images  # the same as `gallery` unless the queries came from another store
    gallery: Images
    measures: Sequence[Measure]
    results: Sequence[RecipeResult]

    @property
    def names(self) -> list[str]:
        """The measures' names."""
        return [measure.name for measure in self.measures]

    @property
    def notes(self) -> list[str]:
        notes = list(self.relevance.notes)
        for cropped, what in (
            (True, "Queries are cropped to their boxes for {}."),
            (False, _UNCROPPED),
        ):
            if names := [result.name for result in self.results if result.cropped is cropped]:
                notes.append(what.format(", ".join(names)))
        return notes

    def describe_conditions(self) -> list[str]:
        """Sentences that tell how the recipes' figures came about."""
        alike: dict[tuple[str, str], list[str]] = {}
        for result in self.results:
            alike.setdefault((result.fitted, result.reranked), []).append(result.name)
        return [
            f"For {', '.join(names)}: fitted {fitted}; "
            + ("not re-ranked." if reranked == "no" else f"re-ranked by {reranked}.")
            for (fitted, reranked), names in alike.items()
        ]

    def conditions(self, result: RecipeResult) -> dict[str, str]:
        said = self.relevance.kind, result.fitted, result.reranked
        return dict(zip(CONDITIONS, said, strict=True))

    @cached_property
    def clusters(self) -> Array:
        """Of each query, the group that intervals and tests take as one observation.

        That is its class (of several, the one with most queries), for qrels its relevant set,
        and for Revisited Oxford and Paris its landmark.
        """
        classes = self._classes
        if self.relevance.kin is not None:
            return np.unique(self.relevance.kin, return_inverse=True)[1]
        if not len(classes.values):
            return self.relevance.sets
        standing = np.argsort(np.argsort(np.bincount(classes.values), kind="stable"))
        commonest = np.maximum.reduceat(standing[classes.values], classes.offsets[:-1])
        return np.unique(commonest, return_inverse=True)[1]

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        return [self._row(result) for result in self.results]

    def best(self, measure: str) -> str:
        """The recipe that does best by this measure."""
        higher = self.measures[self.names.index(measure)].definition.higher_is_better
        return str((max if higher else min)(self.summary, key=lambda row: row[measure])["recipe"])

    def per_query(self) -> pa.Table:
        columns = {
            "query": take(self.queries.paths, self.relevance.queries),
            "class": self.relevance.query_class_names(),
            "relevant": pa.array(self.relevance.sizes),
        }
        return self._table(columns, [result.values for result in self.results])

    def per_class(self) -> pa.Table:
        counts = np.bincount(self._classes.values)
        present = np.flatnonzero(counts)
        columns = {
            "class": take(self.relevance.classes, present),
            "queries": pa.array(counts[present]),
        }
        return self._table(columns, [self.class_means(result)[1] for result in self.results])

    @cached_property
    def comparisons(self) -> list[dict[str, Any]]:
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
                | self.conditions(first)
                | {"other_fitted": second.fitted, "other_reranked": second.reranked}
                for (first, second), test, p in zip(pairs, tests, adjusted, strict=True)
            ]
        return rows

    @cached_property
    def _classes(self) -> Groups:
        return self.relevance.query_classes()

    def class_means(self, result: RecipeResult) -> tuple[Array, Array]:
        """The classes that have queries, and their `classes x measures`."""
        classes, queries = self._classes.values, self._classes.owners()
        counts = np.bincount(classes)
        sums = np.array([np.bincount(classes, column[queries]) for column in result.values.T])
        return np.flatnonzero(counts), sums.T[counts > 0] / counts[counts > 0, None]

    def _row(self, result: RecipeResult) -> dict[str, Any]:
        estimates = {
            name: estimate(column, self.clusters)
            for name, column in zip(self.names, result.values.T, strict=True)
        }
        by_class = self.class_means(result)[1]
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
        return row | self.conditions(result)

    def labelled(self, result: RecipeResult, table: pa.Table) -> pa.Table:
        """The table with a recipe's name before each row, and its conditions after."""
        zeros = np.zeros(len(table), np.int32)
        table = table.add_column(0, "recipe", take(strings([result.name]), zeros))
        for name, text in self.conditions(result).items():
            table = table.append_column(name, pa.DictionaryArray.from_arrays(zeros, [text]))
        return table

    def _table(self, columns: dict[str, pa.Array], scores: list[Array]) -> pa.Table:
        return pa.concat_tables(
            self.labelled(result, pa.table(columns | dict(zip(self.names, values.T, strict=True))))
            for result, values in zip(self.results, scores, strict=True)
        )

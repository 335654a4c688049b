"""What an evaluation returns."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, overload

import pyarrow as pa

from ..files.locations import Location
from ..once import cached_property
from .results import ProtocolResult


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Sequence[dict[str, Any]]):
    """What `evaluate` returns: the results of recipes on the same queries.

    As a sequence, it is the rows of `summary()`. The rows of all its tables end with the
    `protocol`, with what was `fitted` on which images, and with how the results were `reranked`.

    Example:
        >>> evaluation = cbir.evaluate("photos.cbir", measures="P@1")
        >>> evaluation.per_query().column_names[:5]
        ['recipe', 'query', 'class', 'relevant', 'P@1']
        >>> len(evaluation.per_class()), evaluation[0]["fitted"]
        (8, 'PCA and whitening on the 168 evaluated images')
    """

    protocols: Sequence[ProtocolResult]
    dataset: str
    provenance: dict[str, Any] = field(default_factory=dict)  # store, snapshot, date, versions
    label_files: Sequence[Location] = ()  # which a report must not replace

    def __len__(self) -> int:
        return sum(len(protocol.results) for protocol in self.protocols)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return deepcopy(self._rows[index])

    def __repr__(self) -> str:
        lines = []
        for protocol in self.protocols:
            lines.append(protocol.relevance.protocol)
            for result in protocol.results:
                means = zip(self.names, result.values.mean(axis=0), strict=True)
                scores = ", ".join(f"{name} {mean:.4f}" for name, mean in means)
                how = f"fitted: {result.fitted}; re-ranked: {result.reranked}"
                lines.append(f"{result.name}: {scores} ({how})")
        return "\n".join(lines + self.notes)

    @property
    def names(self) -> list[str]:
        """The measures' names."""
        return self.protocols[0].names

    @property
    def notes(self) -> list[str]:
        """What was left out, and what else a reader of the scores should know."""
        return list(dict.fromkeys(note for each in self.protocols for note in each.notes))

    def summary(self) -> list[dict[str, Any]]:
        """For each protocol and recipe: `recipe`, `queries`, and each measure's mean over queries.

        `class_mean` has the means over classes, and `ci95` each mean's interval, by measure.
        Either is None where it is undefined: for qrels, and for a single class.
        """
        return self[:]

    def per_query(self) -> pa.Table:
        """A row for each recipe and query: its path, class, relevant count and scores."""
        return pa.concat_tables(protocol.per_query() for protocol in self.protocols)

    def per_class(self) -> pa.Table:
        """A row for each recipe and class with queries. A query counts in each of its classes."""
        return pa.concat_tables(protocol.per_class() for protocol in self.protocols)

    def comparisons(self) -> list[dict[str, Any]]:
        """Paired tests of every two recipes on every measure; none with a single class.

        `difference` is `recipe` minus `other`, and `low` and `high` are its unadjusted interval.
        `p_holm` is `p` corrected for all the pairs tested on that measure.
        """
        return [dict(row) for protocol in self.protocols for row in protocol.comparisons]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return [row for protocol in self.protocols for row in protocol.summary]

"""What each query of a result table was made of, kept in its metadata for contact sheets."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ..images.crops import Box
from .examples import Example

_KEY = b"cbir.examples"
_MOST_QUERIES = 1000
"""A sheet has room for no more."""


class Origin(NamedTuple):
    """One example."""

    name: str
    kind: str
    """`stored`, `outside`, `words` or `vector`."""
    crop: Box | None = None
    unlike: bool = False


def with_origins(
    results: pa.Table, like: Sequence[Example], unlike: Sequence[Example], combined: bool
) -> pa.Table:
    """The results with, for each query in order, its examples."""
    if combined:
        queries = [origins_of(like, unlike)]
    else:
        queries = [[_origin(example, False)] for example in islice(like, _MOST_QUERIES)]
    metadata = (results.schema.metadata or {}) | {_KEY: json.dumps(queries)}
    return results.replace_schema_metadata(metadata)


def origins_of(like: Sequence[Example], unlike: Sequence[Example] = ()) -> list[Origin]:
    """The examples of one combined query, those that it is like first."""
    return [_origin(e, False) for e in like] + [_origin(e, True) for e in unlike]


def read_origins(results: pa.Table) -> list[list[Origin]]:
    """None are known of a table that has been through pandas or a text file."""
    queries = json.loads((results.schema.metadata or {}).get(_KEY, "[]"))
    return [[Origin(*fields) for fields in query] for query in queries]


def query_name(examples: Sequence[Origin]) -> str:
    """What the column `query` has for these examples."""
    first, *others = examples
    return first.name + "".join(f" {'-' if e.unlike else '+'} {e.name}" for e in others)


def _origin(example: Example, unlike: bool) -> Origin:
    kind = "words" if example.is_words else "vector" if example.image is None else "outside"
    return Origin(example.name, "stored" if example.row >= 0 else kind, example.crop, unlike)

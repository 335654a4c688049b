"""The columns of results whose keypoints were compared with the query's."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_OUTLINE = pa.list_(pa.list_(pa.float64()))
MATCH_COLUMNS = ("matches", "verified", "outline", "query_outline")


def match_columns(matches: Sequence[Any]) -> dict[str, pa.Array]:
    """From a `Match` for each result, or None for one that was not checked."""
    columns = {
        "matches": pa.array([each.matches if each else 0 for each in matches], pa.int64()),
        "verified": pa.array([bool(each and each.verified) for each in matches], pa.bool_()),
    }
    for name in MATCH_COLUMNS[2:]:
        outlines = (each and getattr(each, name) for each in matches)
        corners = [None if o is None else o.astype(float).round(4).tolist() for o in outlines]
        columns[name] = pa.array(corners, _OUTLINE)
    return columns

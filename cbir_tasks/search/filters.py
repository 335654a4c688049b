"""Choose the images that a query may return: by folder, glob, and conditions on columns."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import flags
from ..files.names import glob_regex
from ..kernels.arrays import Array
from ..store.snapshot import Snapshot
from .paths import rows_in

_CONDITION = re.compile(r"\s*([^<>=!~]+?)\s*(<=|>=|!=|==|=|<|>|~)\s*(.*?)\s*", re.DOTALL)
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(?:([kmgt])(i?))?b?", re.I)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def select(
    snapshot: Snapshot, folders: Sequence[str], globs: Sequence[str], conditions: Sequence[str]
) -> Array:
    """Which images lie in one of the folders, match one of the globs, and meet every condition."""
    chosen = np.ones(snapshot.manifest.images, bool)
    if folders:
        chosen[:] = False
        for folder in folders:
            chosen[rows_in(snapshot, str(folder))] = True
    if globs:
        chosen &= flags(pc.match_substring_regex(snapshot.paths, glob_regex(globs)))
    for condition in conditions:
        chosen &= _meets(snapshot, condition)
    return chosen


def _meets(snapshot: Snapshot, condition: str) -> Array:
    if not (parsed := _CONDITION.fullmatch(condition)):
        raise CbirError(f"Cannot read the condition {condition!r}. Write it as in 'size > 2MB'.")
    name, test, text = parsed.groups()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    known = {"date": "modified"} | snapshot.table_columns()
    stored = known.get(name) or {key.lower(): value for key, value in known.items()}.get(
        name.lower()
    )
    if stored is None:
        raise unknown("column", name, known)
    column = snapshot.columns(stored)[0]
    if test == "~":
        return flags(pc.match_substring(column.cast(pa.string()), text, ignore_case=True))
    try:
        column, low, high = _span(column, text, ordered=test[0] in "<>")
        before, after = flags(pc.less(column, low)), flags(pc.greater(column, high))
    except (ValueError, KeyError, OverflowError, pa.ArrowException):
        raise CbirError(
            f"Cannot compare {name}, which holds {_kind(column.type)}, with {text!r}."
        ) from None
    outside = before | after
    answer = {"<": before, ">": after, "<=": ~after, ">=": ~before, "!=": outside}.get(
        test, ~outside
    )
    return np.asarray(answer & flags(pc.invert(pc.is_null(column, nan_is_null=True))))


def _span(column: pa.ChunkedArray, text: str, ordered: bool) -> tuple[pa.ChunkedArray, Any, Any]:
    """The column to compare, and the least and greatest of its values that `text` stands for."""
    kind, number = column.type, _NUMBER.fullmatch(text)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        start = datetime.fromisoformat(text)
        # A date stands for its whole day, and a time for its whole second.
        end = start + timedelta(days=1 if len(text) <= 10 else 0, seconds=len(text) > 10)
        zone = getattr(kind, "tz", None)
        start, end = (t.astimezone() if zone else t.replace(tzinfo=None) for t in (start, end))
        column = column.cast(pa.timestamp("us", zone), safe=False)
        bounds = (pa.scalar(t, column.type) for t in (start, end - timedelta(microseconds=1)))
        return column, *bounds
    value: Any = text
    if pa.types.is_boolean(kind):
        value = _TRUTH[text.lower()]
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        if not number:
            raise ValueError
        power = " kmgt".index((number[2] or " ").lower())
        exact = Decimal(number[1]) * (1024 if number[3] else 1000) ** power
        whole = pa.types.is_integer(kind) and exact == int(exact) and abs(exact) < 2**63
        value = int(exact) if whole else float(exact)
        if pa.types.is_floating(kind):
            value = pa.scalar(value, kind)
        elif isinstance(value, float):
            column = column.cast(pa.float64(), safe=False)
    elif ordered and number:
        raise ValueError  # As text, "9" would count as more than "10".
    else:
        column, value = column.cast(pa.string()), unicodedata.normalize("NFC", text)
    return column, value, value


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_temporal(kind):
        return "dates such as 2024-05-31"
    if pa.types.is_boolean(kind):
        return "true or false"
    return "numbers" if pa.types.is_primitive(kind) else "text"

"""Conditions on columns, such as `size > 2MB` or `taken >= 2026-01-01`."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, unknown
from ..files.columns import Column, flags, strings
from ..files.dates import looks_like_date, to_dates
from ..files.numerals import plain_numerals
from ..files.spellings import AmbiguityError, MisfitError, first_of, spelled
from ..files.values import as_dates, as_numbers
from ..kernels.arrays import Array
from ..store.snapshot import Snapshot

_CONDITION = re.compile(r"\s*([^<>=!~]+?)\s*(<=|>=|!=|==|=|<|>|~)\s*(.*?)\s*", re.DOTALL)
# A condition, a word that joins, and what starts as another condition does.
_JOINED = re.compile(
    r"""([^<>=!~]+[<>=!~]+\s*(?:"[^"]*"|'[^']*'|[^"'\s].*?))\s+(and|or|&&?|\|\|?)\s+"""
    r"((?:(?!\s(?:and|or)\s)[^<>=!~])+(?:[<>=~]|!=).*)",
    re.IGNORECASE | re.DOTALL,
)
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(?:([kmgt])(i?))?b?", re.I)
_UNIT = re.compile(r"^(.*?)\s*((?:[kmgt]i?)?b?)$", re.I | re.DOTALL)
# Months, or times of day, whose order as text is their true one.
_SORTABLE = (r"\d{4}-\d\d", r"\d\d:\d\d[:.\d]*")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def meets(snapshot: Snapshot, condition: str) -> Array:
    """Which images meet the condition. One without a value in its column never does."""
    if joined := _JOINED.fullmatch(condition):
        first, word, rest = joined.groups()
        if word.lower() not in ("and", "&", "&&"):
            raise CbirError(
                f"Conditions can be joined by 'and', but not by {word!r} as in {condition!r}. "
                "If that is part of a value, put the value in quotes."
            )
        return np.asarray(meets(snapshot, first) & meets(snapshot, rest))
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
    refusal = f"Cannot compare {name}, which holds {_kind(column.type)}, with {text!r}"
    try:
        if _kind(column.type) == "text":
            column = _read_text(column.cast(pa.string()), text, ordered=test[0] in "<>")
        column, low, high = _span(column, text)
        before, after = flags(pc.less(column, low)), flags(pc.greater(column, high))
    except (MisfitError, AmbiguityError) as error:
        raise CbirError(f"{refusal}: {error}.") from None
    except ValueError, KeyError, OverflowError, pa.ArrowException:
        raise CbirError(f"{refusal}.") from None
    outside = before | after
    answer = {"<": before, ">": after, "<=": ~after, ">=": ~before, "!=": outside}.get(
        test, ~outside
    )
    return np.asarray(answer & flags(pc.invert(pc.is_null(column, nan_is_null=True))))


def _read_text(column: Column, text: str, ordered: bool) -> Column:
    """A column of text as the dates or numbers that a condition takes it for, if it does.

    As text, 9 would come after 10, and 31.01.2020 after 2026-01-01.
    """
    if not ordered:
        return _read_for_equality(column, text)
    if any(re.fullmatch(p, text) and spelled(column.drop_null(), p).all() for p in _SORTABLE):
        return column
    if _is_number(text):
        return as_numbers(column, codes_too=True)
    if looks_like_date(text):
        return as_dates(column)
    if any(map(looks_like_date, column.drop_null()[:100].to_pylist())):
        with suppress(MisfitError):
            return as_dates(column)
    return column


def _read_for_equality(column: Column, text: str) -> Column:
    """As `_read_text`, but codes, and text that has no one reading, are equal only as spelled."""
    is_number = _is_number(text)
    if not is_number and not looks_like_date(text):
        return column
    is_there = pc.any(pc.equal(column, text)).as_py()
    try:
        read = as_numbers if is_number else as_dates
        read(strings([text]))  # The condition's own value may be a code, or ambiguous.
        return read(column)
    except AmbiguityError:
        if not is_there:
            raise
    except MisfitError:
        if is_number and not is_there:
            _refuse_other_spelling(column, text)
    return column


def _refuse_other_spelling(column: Column, text: str) -> None:
    """Whether 1.1 is to find 1.10 depends on whether that is a price or a code."""
    with suppress(MisfitError, pa.ArrowInvalid):
        numbers, value = as_numbers(column, codes_too=True), as_numbers(strings([text]))[0]
        if (equal := flags(pc.equal(numbers, value))).any():
            raise AmbiguityError(
                f"it has {first_of(column, equal)}, which may be that number or another code. "
                "Write the value as the column has it"
            )


def _span(column: Column, text: str) -> tuple[Column, Any, Any]:
    """The column to compare, and the least and greatest of its values that `text` stands for."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = getattr(kind, "tz", None)
        start, end = (t.astimezone() if zone else t.replace(tzinfo=None) for t in _period(text))
        column = column.cast(pa.timestamp("us", zone), safe=False)
        bounds = (pa.scalar(t, column.type) for t in (start, end - timedelta(microseconds=1)))
        return column, *bounds
    value: Any
    if pa.types.is_boolean(kind):
        value = _TRUTH[text.lower()]
    elif _kind(kind) == "numbers":
        exact = _number(text)
        whole = pa.types.is_integer(kind) and exact == int(exact) and abs(exact) < 2**63
        value = int(exact) if whole else float(exact)
        if pa.types.is_floating(kind):
            value = pa.scalar(value, kind)
        elif isinstance(value, float):
            column = column.cast(pa.float64(), safe=False)
    else:
        value = unicodedata.normalize("NFC", text)
    return column, value, value


def _period(text: str) -> tuple[datetime, datetime]:
    """A date stands for its whole day, and a time for its whole second."""
    try:
        start, is_day = datetime.fromisoformat(text), len(text) <= 10
    except ValueError:
        start = to_dates(strings([text]))[0].as_py()
        if is_day := not isinstance(start, datetime):
            start = datetime.combine(start, time())
    return start, start + (timedelta(days=1) if is_day else timedelta(seconds=1))


def _number(text: str) -> Decimal:
    """A number in any notation, times its unit."""
    if not (number := _NUMBER.fullmatch(text)):
        numeral, unit = _UNIT.findall(text)[0]
        number = _NUMBER.fullmatch(plain_numerals(strings([numeral]))[0].as_py() + unit)
    if not number:
        raise MisfitError(f"{text!r} is not a finite number")
    power = " kmgt".index((number[2] or " ").lower())
    return Decimal(number[1]) * Decimal(1024 if number[3] else 1000) ** power


def _is_number(text: str) -> bool:
    try:
        _number(text)
    except (MisfitError, AmbiguityError) as error:
        return isinstance(error, AmbiguityError)
    return True


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "dates such as 2024-05-31"
    if pa.types.is_boolean(kind):
        return "true or false"
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return "numbers" if numeric else "text"

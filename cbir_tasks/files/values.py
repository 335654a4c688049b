"""Read a column of a user's text as numbers, dates or truth values."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from .columns import Column, encode, flags, nullable, only, pick, take, whole
from .dates import to_dates
from .numerals import (
    doubtful_points,
    plain_numerals,
    refuse_codes,
    shows_decimal_comma,
    to_numbers,
)
from .spellings import MISSING, NEVER_TEXT, AmbiguityError, MisfitError, first_of, spelled

Reader = Callable[[pa.Array], pa.Array]
"""From distinct texts, none of them missing, to their values."""


def as_numbers(texts: Column, codes_too: bool = False) -> pa.Array:
    """Text as numbers. `codes_too` also takes those whose spelling is lost by that, as 12e3's."""
    return _Spellings(texts).read(partial(_numbers, codes_too=codes_too))


def as_dates(texts: Column) -> pa.Array:
    """Text as dates, or as timestamps if any has a time of day."""
    return _Spellings(texts).read(to_dates)


class _Spellings:
    """A column of text by its distinct values, so that each is read once."""

    def __init__(self, column: Column) -> None:
        self.codes, texts = encode(column.cast(pa.string()))
        texts = pc.utf8_trim_whitespace(texts)
        self.present = ~spelled(texts, MISSING)
        self.texts = texts.filter(self.present)

    def read(self, reader: Reader) -> pa.Array:
        values = reader(self.texts)
        places = np.where(self.present, np.cumsum(self.present) - 1, -1)
        return take(values, pick(places, self.codes, -1))


def _numbers(texts: pa.Array, codes_too: bool = False, among_fractions: bool = False) -> pa.Array:
    numerals = plain_numerals(texts)
    if not codes_too:
        refuse_codes(numerals, among_fractions)
    return to_numbers(numerals)


def _truths(texts: pa.Array) -> pa.Array:
    if not (known := spelled(texts, "(?i)true|false")).all():
        raise MisfitError(f"{first_of(texts, ~known)} is neither true nor false")
    return texts.cast(pa.bool_())


def _text(column: Column) -> pa.Array:
    texts = whole(column).cast(pa.string())
    return pc.utf8_normalize(only(~spelled(texts, NEVER_TEXT), texts), "NFC")


def _is_text(column: Column) -> bool:
    return column.type in (pa.string(), pa.large_string())


def typed(values: Column) -> Column:
    """Text as numbers, truth values or dates, if every value that is not missing is one."""
    if not _is_text(values):
        return values
    spellings = _Spellings(values)
    for reader in (_numbers, _truths, to_dates) if len(spellings.texts) else ():
        with suppress(MisfitError):
            return spellings.read(reader)
    return _text(values)


def _typed_like(values: Column, kind: pa.DataType) -> Column:
    """Text as values that can join a column of this type."""
    if not _is_text(values):
        return values
    if kind == pa.string():
        return _text(values)
    if not len((spellings := _Spellings(values)).texts):
        return pa.nulls(len(values), kind)
    if pa.types.is_temporal(kind):
        return spellings.read(to_dates)
    if pa.types.is_boolean(kind):
        return spellings.read(_truths)
    return spellings.read(partial(_numbers, among_fractions=not pa.types.is_integer(kind)))


def merged(
    earlier: pa.ChunkedArray | None, values: pa.ChunkedArray, lines: np.ndarray, name: str
) -> pa.ChunkedArray:
    """For each row, the value at its place in `lines`; or, where that is -1, its earlier one."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    remedy = f"Mend the table, or replace the column with --drop {name}."
    try:
        if earlier is None or not (kept := (lines < 0) & flags(earlier.is_valid())).any():
            return pa.chunked_array([take(typed(values), lines)])
        values = _typed_like(values, earlier.type)
    except AmbiguityError as error:
        raise CbirError(f"In the column {name}, {error}.") from None
    except MisfitError as error:
        raise CbirError(f"The column {name} cannot hold text, and {error}. {remedy}") from None
    try:
        both = _joined(values, earlier)
    except pa.ArrowException:
        raise CbirError(
            f"The column {name} holds {earlier.type} in the store and {values.type} in the table. "
            + remedy
        ) from None
    return both.take(nullable(np.where(kept, len(values) + np.arange(len(lines)), lines)))


def _joined(*columns: Column) -> pa.ChunkedArray:
    """End to end, in a type that holds them all. Beside times, a date is its midnight."""
    if any(pa.types.is_timestamp(column.type) for column in columns):
        midnights = pa.timestamp("us")
        columns = tuple(c.cast(midnights) if pa.types.is_date(c.type) else c for c in columns)
    tables = [pa.table({"value": column}) for column in columns]
    return pa.concat_tables(tables, promote_options="permissive")["value"]


def refuse_doubtful_points(table: pa.Table) -> None:
    """Refuse a column of numbers such as 1.234 in a table that has decimal commas elsewhere."""
    texts = {name: table[name] for name in table.column_names if _is_text(table[name])}
    commas = (name for name in texts if spelled(texts[name], r"[^,]*,\d+").any())
    if any(shows_decimal_comma(_Spellings(texts[name]).texts) for name in commas):
        for name, column in texts.items():
            numerals = _Spellings(column).texts
            if (doubtful := doubtful_points(numerals)).any():
                raise CbirError(
                    f"In the column {name}, the point in {first_of(numerals, doubtful)} may mark "
                    "thousands, as the table has decimal commas. Write thousands with no mark, "
                    "and all decimals in one way."
                )

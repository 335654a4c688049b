"""The columns that a source brings with its images, in the few types that a catalog compares."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import Column, conform, whole
from ..files.names import to_text

SOURCE = "source:"
"""Goes before their names in a catalog."""
MOST_COLUMNS = 256


def source_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(SOURCE)]


def check_count(count: int) -> None:
    if count > MOST_COLUMNS:
        raise CbirError(f"it has over {MOST_COLUMNS} columns, which is the limit")


def is_bulky(kind: pa.DataType) -> bool:
    """Bytes and lists of floats are other media and embeddings, which no catalog should hold."""
    inner = [kind.field(number).type for number in range(kind.num_fields)]
    if pa.types.is_nested(kind) and not pa.types.is_struct(kind) and pa.types.is_floating(inner[0]):
        return True
    return "binary" in str(kind).partition("<")[0] or any(map(is_bulky, inner))


def from_values(values: list[Any]) -> pa.Array:
    """A column of what JSON held."""
    if not any(isinstance(value, list | dict) for value in values):
        with suppress(pa.ArrowException, OverflowError, UnicodeEncodeError):
            return plain(pa.array(values))
    return pa.array(map(_as_text, values), pa.string())


def plain(column: Column) -> pa.Array:
    """As truth values, whole numbers, floats without NaN, dates, times, or else text."""
    column, kind = whole(column), column.type
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary_decode())
    if pa.types.is_floating(kind):
        # Through text, so that a float32's 0.1 is still equal to a typed 0.1.
        floats = (column if kind == pa.float64() else column.cast(pa.string())).cast(pa.float64())
        return pc.if_else(pc.is_nan(floats), None, floats)
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    if kind in (pa.bool_(), pa.date32(), pa.null()):
        return column
    with suppress(pa.ArrowException):
        if not pa.types.is_nested(kind):
            return column.cast(pa.int64() if pa.types.is_integer(kind) else pa.string())
    return pa.array(map(_as_text, column.to_pylist()), pa.string())


def attach(files: pa.Table, columns: dict[str, Column]) -> pa.Table:
    """The listed files with those of these columns that have any value."""
    for name, column in columns.items():
        if column.null_count < len(column):
            files = files.append_column(SOURCE + to_text(name), column)
    return files


def unified(fields: Iterable[pa.Field]) -> dict[str, pa.Field]:
    """One field for each name. Numbers of two kinds make floats, and any other two make text."""
    found: dict[str, pa.Field] = {}
    for each in fields:
        if (earlier := found.setdefault(each.name, each)).type != each.type:
            numbers = {earlier.type, each.type} == {pa.int64(), pa.float64()}
            found[each.name] = each.with_type(pa.float64() if numbers else pa.string())
    return found


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """End to end, with all the columns of any."""
    schema = pa.schema(unified(each for table in tables for each in table.schema).values())
    return pa.concat_tables(conform(table, schema) for table in tables)


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()

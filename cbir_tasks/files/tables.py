"""Users' tables, from files or from memory."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from .columns import integers, is_list, put, read_parquet, trimmed, whole
from .delimited import IsPath, decode, parse_delimited
from .headers import MissingColumnError, name_columns
from .locations import Location, Place, why
from .names import to_text
from .workbooks import sheets_as_csv

type TableLike = Any
"""A CSV, TSV, JSON Lines, Parquet or xlsx file; a data frame or Arrow table; a dict of columns."""


def read_table(table: TableLike, required: Sequence[str]) -> pa.Table:
    """The table with its rows in order.

    Columns of text files are strings, trimmed, with null for blanks. The required columns and
    `split` are such strings in any table, and have their lower-case names however they were typed.
    """
    if isinstance(table, str | os.PathLike):
        return parse_table(read_bytes(table), table_name(table), required)
    return _with_text_keys(_from_memory(table), table_name(table), required)


def is_table(value: Any) -> bool:
    """Whether it is a table or names one, and is not a single column."""
    return isinstance(value, str | os.PathLike | Mapping) or hasattr(value, "columns")


def read_paths(paths: Any) -> pa.Array:
    """A table's `path` column, or a list, array or series of paths."""
    if is_table(paths):
        return whole(read_table(paths, ["path"])["path"])
    return _column(paths).cast(pa.string())


def table_name(table: TableLike) -> str:
    """How messages and reports call a table: by the last part of its path, without credentials."""
    if not isinstance(table, str | os.PathLike):
        return "the table"
    location = Location.of(table)
    return PurePath(location.url if location.is_local else str(location).partition("?")[0]).name


def read_bytes(file: Place) -> bytes:
    """The whole of a local or remote file."""
    location = Location.of(file)
    try:
        return location.read()
    except OSError as error:
        raise CbirError(f"Cannot read {location}: {why(error)}. Name a readable file.") from error


def parse_table(
    data: bytes, name: str, required: Sequence[str], is_path: IsPath = lambda _: False
) -> pa.Table:
    """`read_table` for bytes already read from the file called `name`."""
    required = [column.lower() for column in required]
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', data):
        return _with_text_keys(_from_json_lines(decode(data, name), name), name, required)
    if data.startswith(b"PK\x03\x04"):
        return _from_workbook(data, name, required, is_path)
    if not data.startswith(b"PAR1"):
        return parse_delimited(data, name, required, is_path)
    try:
        table = read_parquet(data)
    except (pa.ArrowException, OSError) as error:
        raise CbirError(f"{name} is damaged or incomplete Parquet. Write it again.") from error
    return _with_text_keys(table, name, required)


def _from_workbook(data: bytes, name: str, required: Sequence[str], is_path: IsPath) -> pa.Table:
    """The one sheet that has the required columns."""
    tables, faults = {}, []
    for title, text in sheets_as_csv(data, name).items():
        try:
            tables[title] = parse_delimited(text, name, required, is_path)
        except MissingColumnError as fault:
            faults.append(fault)
    if len(tables) > 1:
        titles = " and ".join(map(repr, tables))
        raise CbirError(f"In {name}, the sheets {titles} could each be meant. Hide all but one.")
    if not tables:
        raise faults[0] if faults else CbirError(f"{name} is empty.")
    return next(iter(tables.values()))


def _from_json_lines(text: str, name: str) -> pa.Table:
    rows = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            try:
                rows.append({**json.loads(line)})
            except ValueError, TypeError:
                raise CbirError(
                    f"{name}, line {number}, is not a JSON object. Write one on each line."
                ) from None
    keys = dict.fromkeys(key for row in rows for key in row)
    return _from_memory({key: [row.get(key) for row in rows] for key in keys})


def _from_memory(table: Any) -> pa.Table:
    if hasattr(table, "reset_index"):  # In pandas, the paths are often the index.
        named = [name for name in table.index.names if name is not None]
        table = table.reset_index([n for n in named if n not in getattr(table, "columns", ())])
    try:
        if hasattr(table, "items"):
            return pa.table({str(name): _column(values) for name, values in table.items()})
        table = pa.table(table.to_arrow() if hasattr(table, "to_arrow") else table)
        # Few of Arrow's functions take string views.
        views = [field.name for field in table.schema if pa.types.is_string_view(field.type)]
        for name in views:
            table = put(table, name, table[name].cast(pa.string()))
        return table
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise CbirError(
            f"Cannot read a {type(table).__name__} as a table: {error}\n"
            "Give a file, a pandas, Polars or Arrow table, or a dict of columns."
        ) from None


def _column(values: Any) -> pa.Array:
    """Arrow's own reading of the values; or, for paths and for mixed kinds, their text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return whole(values)
    values = values if hasattr(values, "__len__") else list(values)
    try:
        return whole(pa.array(values, from_pandas=True))
    except pa.ArrowException, UnicodeEncodeError, OverflowError:
        return pa.array([None if _is_gap(v) else to_text(str(v)) for v in values], pa.string())


def _is_gap(value: Any) -> bool:
    """None, NaN or NaT; or pandas' NA, which cannot be compared even with itself."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _with_text_keys(table: pa.Table, name: str, required: Sequence[str]) -> pa.Table:
    table = table.rename_columns(name_columns(table.column_names, name, required))
    if "label" in required and is_list(table["label"].type):  # Each label gets a row of its own.
        lists = whole(table["label"])
        bare = np.flatnonzero(integers(pc.list_value_length(lists)) <= 0)
        rows, labels = integers(pc.list_parent_indices(lists)), pc.list_flatten(lists)
        labels = pa.concat_arrays([labels, pa.nulls(len(bare), labels.type)])
        table = put(table.take(np.concatenate([rows, bare])), "label", labels)
    for i, column in enumerate(table.column_names):
        if column in (*required, "split"):
            try:
                table = table.set_column(i, column, trimmed(table[column].cast(pa.string())))
            except pa.ArrowException:
                raise CbirError(
                    f"In {name}, {column!r} holds {table[column].type}, not text. "
                    "Give each value a row of its own."
                ) from None
    return table

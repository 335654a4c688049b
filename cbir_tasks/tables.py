"""Read users' tables as people save them, and find the images that their rows name."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .arrays import Array
from .columns import encode, flags, integers, read_parquet, strings, take, whole
from .errors import CbirError
from .locations import Location, why

SYNONYMS = {
    "path": {"file", "filename", "filepath", "image", "imagefile", "imagename", "imagepath"},
    "label": {"category", "class", "classname", "labels"},
}
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50


def read_table(file: str | PathLike[str], required: Sequence[str]) -> pa.Table:
    """A CSV, TSV or Parquet table, local or at an fsspec URL, with its rows in order.

    Columns of text files are strings, trimmed, with null for blanks. The required columns and
    `split` are strings in Parquet too, and have their lower-case names however they were typed.
    """
    return parse_table(read_bytes(file), file_name(file), required)


def file_name(file: str | PathLike[str]) -> str:
    """How messages and reports call a file: the last part of its path, without credentials."""
    location = Location.of(file)
    return PurePath(location.url if location.is_local else str(location).partition("?")[0]).name


def read_bytes(file: str | PathLike[str]) -> bytes:
    """The whole of a local or remote file."""
    location = Location.of(file)
    try:
        return location.read()
    except OSError as error:
        raise CbirError(f"Cannot read {location}: {why(error)}. Name a readable file.") from error


def decode(data: bytes, name: str) -> str:
    """The text of a UTF-8 file."""
    try:
        # UTF-16 and other binary data can pass for UTF-8, but for their zero bytes.
        if (fault := data.find(0)) < 0:
            return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        fault = error.start
    line = data.count(b"\n", 0, fault) + 1
    raise CbirError(
        f"{name} is not UTF-8 text (line {line}). Save it as UTF-8: in Excel, 'CSV UTF-8'."
    )


def parse_table(data: bytes, name: str, required: Sequence[str]) -> pa.Table:
    """`read_table` for bytes already read from the file called `name`."""
    required = [column.lower() for column in required]
    if data.startswith(b"PAR1"):
        return _parquet(data, name, required)
    stream = io.StringIO(decode(data, name), newline=None)
    top = list(islice(stream, _LINES_BEFORE_HEADER))
    line, delimiter, header = _find_header(top, name, required)
    names = _column_names(header, name, required)
    body = "".join(top[line:]) + stream.read()
    single_line = [names.index(column) for column in required]
    columns = _plain_columns(body, delimiter, len(names))
    columns = columns or _quoted_columns(body, delimiter, len(names), single_line, name, line)
    columns = [_trimmed(column) for column in columns]
    filled = [flags(column.is_valid()) for column in columns]
    # Files that were joined end to end repeat their header.
    repeats = [_find(c, strings([h])) == 0 for c, h in zip(columns, header, strict=True) if h]
    rows = np.any(filled, axis=0) & ~np.all(repeats, axis=0)
    used = [i for i, title in enumerate(header) if title or filled[i].any()]
    return pa.table({names[i]: columns[i].filter(pa.array(rows)) for i in used})


def match_paths(
    typed: pa.Array | pa.ChunkedArray, stored: pa.Array | pa.ChunkedArray, source: str | None
) -> Array:
    """For each typed path, its index among the stored ones, or -1.

    A path that is not stored as typed may differ by backslashes, a leading `./`, Unicode normal
    form, or the source or its folder's name in front. One that fits two images matches neither.
    """
    typed, stored = whole(typed).cast(pa.string()), whole(stored).cast(pa.string())
    rows = _find(typed, stored)
    missed = np.flatnonzero((rows < 0) & flags(typed.is_valid()))
    if not len(missed) or not len(stored):
        return rows
    codes, spellings = encode(_normalized(stored))
    owners = np.zeros(len(spellings), np.int64)
    owners[codes] = np.arange(len(codes))
    owners[np.bincount(codes) > 1] = -1
    paths = _normalized(take(typed, missed))
    readings = [paths]
    for prefix in _prefixes(source):
        rest = pc.utf8_slice_codeunits(paths, len(prefix))
        readings.append(_where(flags(pc.starts_with(paths, prefix)), rest))
    found = np.array([_find(reading, spellings) for reading in readings])
    best = found.max(axis=0)
    certain = (best >= 0) & ((found == best) | (found < 0)).all(axis=0)
    rows[missed[certain]] = owners[best[certain]]
    return rows


def _find(values: pa.Array, among: pa.Array) -> Array:
    return integers(pc.index_in(values, value_set=among))


def _where(keep: Array, column: pa.Array) -> pa.Array:
    return pc.if_else(pa.array(keep), column, pa.nulls(1, column.type)[0])


def _trimmed(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = pc.utf8_trim_whitespace(whole(column))
    return _where(integers(pc.binary_length(column)) > 0, column)


def _normalized(paths: pa.Array) -> pa.Array:
    paths = pc.replace_substring(pc.utf8_trim_whitespace(paths), "\\", "/")
    paths = pc.replace_substring_regex(paths, r"/(\.?/)+", "/")
    return pc.utf8_normalize(pc.replace_substring_regex(paths, r"^(file:|\./)", ""), "NFD")


def _prefixes(source: str | None) -> list[str]:
    if not source:
        return []
    if "://" in source:
        source = source.partition("?")[0]
    root = _normalized(strings([source + "/"]))[0].as_py()
    return [root, root.rstrip("/").rpartition("/")[2] + "/"]


def _key(title: str) -> str:
    return re.sub(r"[\s_-]", "", title).casefold()


def _candidates(header: Sequence[str], column: str) -> list[int]:
    keys = [_key(title) for title in header]
    exact = [i for i, key in enumerate(keys) if key == _key(column)]
    return exact or [i for i, key in enumerate(keys) if key in SYNONYMS.get(column, ())]


def _column_names(header: Sequence[str], name: str, required: Sequence[str]) -> list[str]:
    names = [title.strip() or f"column {i + 1}" for i, title in enumerate(header)]
    for column in [*required, "split"]:
        found = _candidates(header, column)
        if len(found) > 1:
            titles = " and ".join(repr(header[i]) for i in found)
            raise CbirError(f"In {name}, {titles} could each be {column!r}. Name just one so.")
        if found:
            names[found[0]] = column
        elif column in required:
            titles = ", ".join(repr(title[:40]) for title in header[:8])
            raise CbirError(
                f"{name} has no {column!r} column; its header reads {titles}. "
                f"Give it a header with: {', '.join(required)}."
            )
    if repeated := [title for title in names if names.count(title) > 1]:
        raise CbirError(f"{name} has two columns called {repeated[0]!r}. Rename or remove one.")
    return names


def _find_header(top: list[str], name: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line (from 1), delimiter and cells of the first row that best names the columns."""
    delimiters = _DELIMITERS
    choices = []
    for line, text in enumerate(top, 1):
        if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', text, re.IGNORECASE):
            delimiters = declared[1]
            continue
        for delimiter in delimiters:
            row = next(csv.reader([text[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            cells = [cell.strip() for cell in row]
            if any(cells):
                named = sum(bool(_candidates(cells, column)) for column in required)
                # A title such as "Image" is a row of one cell; only then may a later row win.
                merit = (named, sum(map(bool, cells)) > 1, -line, len(cells))
                choices.append((merit, (line, delimiter, cells)))
    if not choices:
        raise CbirError(f"{name} is empty. Give it a header with: {', '.join(required)}.")
    line, delimiter, cells = max(choices, key=lambda choice: choice[0])[1]
    # A lone column has no delimiter, so commas in it are text.
    return line, delimiter if len(cells) > 1 else "\x1f", cells


def _plain_columns(body: str, delimiter: str, width: int) -> list[pa.Array] | None:
    """The columns of a rectangle without quotes, which Arrow reads many times faster."""
    if '"' in body:
        return None
    names = [str(i) for i in range(width)]
    # Arrow's threads get a copy of their own: letting go of Python's at its exit aborts it.
    copy = pa.BufferOutputStream()
    copy.write(body.encode())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(copy.getvalue()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _quoted_columns(
    body: str, delimiter: str, width: int, single_line: list[int], name: str, header_line: int
) -> list[pa.Array]:
    # A quote that is never closed shows by swallowing the blank line added at the end.
    lines = chain(io.StringIO(body), ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    line = start = header_line + 1
    row: list[str] = []
    try:
        for row in reader:
            start, line = line, header_line + reader.line_num + 1
            if len(row) > width and any(cell.strip() for cell in row[width:]):
                raise CbirError(
                    f"{name}, line {start}, has {len(row)} values under {width} headers. "
                    f"Put double quotes around values that contain {delimiter!r}."
                )
            padded = row if len(row) == width else (row + [""] * width)[:width]
            if line > start + 1 and any("\n" in padded[i].strip() for i in single_line):
                break
            cells += padded
    except csv.Error:
        start, row = line, [""]
    if row:
        raise CbirError(
            f"{name}, line {start}, opens a quote that runs past the line's end. "
            "Close the quote, or remove the line break from the value."
        )
    return [strings(cells[i::width]) for i in range(width)]


def _parquet(data: bytes, name: str, required: Sequence[str]) -> pa.Table:
    try:
        table = read_parquet(data)
    except (pa.ArrowException, OSError) as error:
        raise CbirError(f"{name} is damaged or incomplete Parquet. Write it again.") from error
    table = table.rename_columns(_column_names(table.column_names, name, required))
    for i, column in enumerate(table.column_names):
        if column in (*required, "split"):
            try:
                table = table.set_column(i, column, _trimmed(table[column].cast(pa.string())))
            except pa.ArrowException:
                raise CbirError(
                    f"In {name}, {column!r} holds {table[column].type}, not text. "
                    "Give each value a row of its own."
                ) from None
    return table

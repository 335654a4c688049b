"""Read CSV and its kin as people save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..errors import CbirError
from .columns import flags, index_in, strings, trimmed
from .headers import candidates, name_columns

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_FILE_NAME = re.compile(
    r"https?://.*|.*\.(avif|bmp|gif|hei[cf]|jpe?g|png|tiff?|webp)", re.IGNORECASE
)


IsPath = Callable[[str], bool]
"""Whether a text names an image, which tells a first row of values from a header."""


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


def parse_delimited(data: bytes, name: str, required: Sequence[str], is_path: IsPath) -> pa.Table:
    """Columns of trimmed strings, with null for blanks."""
    stream = io.StringIO(decode(data, name), newline=None)
    top = list(islice(stream, _LINES_BEFORE_HEADER))
    line, delimiter, header = _find_header(top, name, required, is_path)
    names = name_columns(header, name, required)
    body = "".join(top[line:]) + stream.read()
    single_line = [names.index(column) for column in required]
    columns = _plain_columns(body, delimiter, len(names))
    columns = columns or _quoted_columns(body, delimiter, len(names), single_line, name, line)
    columns = [trimmed(column) for column in columns]
    filled = [flags(column.is_valid()) for column in columns]
    # Files that were joined end to end repeat their header.
    repeats = [index_in(c, strings([h])) == 0 for c, h in zip(columns, header, strict=True) if h]
    rows = np.any(filled, axis=0) & ~np.all(repeats, axis=0)
    used = [i for i, title in enumerate(header) if title or filled[i].any()]
    return pa.table({names[i]: columns[i].filter(pa.array(rows)) for i in used})


def _find_header(
    top: list[str], name: str, required: Sequence[str], is_path: IsPath
) -> tuple[int, str, list[str]]:
    """The header's line (from 1, or 0 if there is none), the delimiter and the header's cells."""
    best = _best_row(top, _DELIMITERS, required)
    if best is None:
        raise CbirError(f"{name} is empty. Give it a header with: {', '.join(required)}.")
    # Spaces part values only where nothing else does, as titles and paths hold them too.
    for line, delimiter, cells in filter(None, (best, _best_row(top, " ", required))):
        if all(candidates(cells, column) for column in required):
            return line, delimiter, cells
        is_first = not "".join(top[: line - 1]).strip()
        fits = is_first and len(cells) == len(required)
        if fits and (_FILE_NAME.fullmatch(cells[0]) or is_path(cells[0])):
            return 0, delimiter, list(required)
    return best


def _best_row(
    top: list[str], delimiters: str, required: Sequence[str]
) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and cells of the first row that best names the columns."""
    choices = []
    for line, text in enumerate(top, 1):
        if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', text, re.IGNORECASE):
            delimiters = declared[1]
            continue
        for delimiter in delimiters:
            row = next(csv.reader([text[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            cells = [cell.strip() for cell in row]
            if any(cells):
                named = sum(bool(candidates(cells, column)) for column in required)
                # A title such as "Image" is a row of one cell; only then may a later row win.
                merit = (named, sum(map(bool, cells)) > 1, -line, len(cells))
                choices.append((merit, (line, delimiter, cells)))
    if not choices:
        return None
    line, delimiter, cells = max(choices, key=lambda choice: choice[0])[1]
    # A lone column has no delimiter, so commas in it are text.
    return line, delimiter if len(cells) > 1 else "\x1f", cells


def _plain_columns(body: str, delimiter: str, width: int) -> list[pa.Array] | None:
    """The columns of a rectangle without quotes, which Arrow reads many times faster."""
    if '"' in body or delimiter == " ":  # Arrow takes a run of spaces for empty values.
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

"""Write a table as CSV or Markdown, and text for LaTeX, so that text stays text."""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..files.columns import strings

_CONTROLS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_MARKDOWN = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;"}
    | {mark: "\\" + mark for mark in "\\`*_[]|#"}
)
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # After a row's closing \\, a bare [ or * would be read as its argument.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def to_csv(table: pa.Table) -> str:
    """CSV at full precision. Text that a spreadsheet would run gets an apostrophe in front."""
    names = _inert(strings(table.column_names)).to_pylist()
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table([_inert(column) for column in table.columns], names), sink)
    return str(sink.getvalue().to_pybytes().decode())


def to_markdown(table: pa.Table, digits: int = 4) -> str:
    """A GitHub-flavored table, with numbers to the right."""
    header, *rows = _cells(table, digits)
    rule = ["---:" if _is_number(field.type) else "---" for field in table.schema]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def markdown_text(text: str) -> str:
    """Text on one line that Markdown shows as it is."""
    return one_line(text).translate(_MARKDOWN)


def latex_text(text: str) -> str:
    """Text on one line that LaTeX shows as it is."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if _is_number(column.type):
        return column
    if pa.types.is_nested(column.type):
        values = column.to_pylist()
        column = strings(json.dumps(v, ensure_ascii=False, default=str) for v in values)
    return pc.replace_substring_regex(column.cast(pa.string()), r"^([\t\r]|\s*[-=+@])", r"'\1")


def _cells(table: pa.Table, digits: int) -> list[list[str]]:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.{digits}f}"
        return "" if value is None else markdown_text(str(value))

    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [list(map(cell, row)) for row in [table.column_names, *rows]]

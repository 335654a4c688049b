"""The sheets of an Excel workbook, each as the CSV that it would be saved as."""

import csv
import io
from typing import Any

from ..errors import CbirError


def sheets_as_csv(data: bytes, name: str) -> dict[str, bytes]:
    """The visible sheets that are not empty, by their names."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=True)) for title in shown
        }
    except CalamineError as error:
        raise CbirError(
            f"{name} is no workbook that can be read ({error}). Save it again."
        ) from None
    texts = {}
    for title, rows in sheets.items():
        csv.writer(text := io.StringIO()).writerows(map(_typed, row) for row in rows)
        texts[title] = text.getvalue().encode()
    return {title: text for title, text in texts.items() if text}


def _rows(sheet: Any) -> list[list[Any]]:
    """A value in cells that are merged down a column stands in each of their rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _typed(value: object) -> object:
    """Excel keeps 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value

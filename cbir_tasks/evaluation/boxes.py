"""Boxes on queries: read from a table, and turned into crops."""

import re

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import whole
from ..files.headers import title_key
from ..images.crops import Box
from ..kernels.arrays import Array
from .judgments import Images

_ONE_COLUMN = [("box",), ("bbx",)]
_CORNERS = [("left", "top", "right", "bottom"), ("x1", "y1", "x2", "y2")]
_CORNERS += [("xmin", "ymin", "xmax", "ymax")]
_OVERHANG = 1.05
"""Boxes that people drew may reach a little beyond their pictures."""


def box_columns(table: pa.Table, corners: bool) -> list[str]:
    """The column that has whole boxes or, with `corners`, the four that have their sides."""
    titles = {title_key(title): title for title in table.column_names}
    forms = _ONE_COLUMN + _CORNERS * corners
    return next(([titles[k] for k in keys] for keys in forms if titles.keys() >= set(keys)), [])


def read_boxes(table: pa.Table, columns: list[str], name: str, images: Images) -> Array:
    """For each image, its box's left, top, right and bottom, or NaN."""
    boxes, paths = np.full((len(images.paths), 4), np.nan), whole(table["path"])
    cells = zip(*(table[column].to_pylist() for column in columns), strict=True)
    for line, (row, values) in enumerate(zip(images.find(paths), cells, strict=True)):
        text = " ".join(str(value) for value in values if value is not None)
        if row < 0 or not (words := re.findall(r"[^\s,;()\[\]]+", text)):
            continue
        path = paths[line].as_py()
        box = checked_box(words, f"{name} gives {path!r}")
        if not np.isnan(boxes[row, 0]) and tuple(boxes[row]) != box:
            raise CbirError(f"{name} gives {path!r} two boxes. Keep one.")
        boxes[row] = box
    return boxes


def checked_box(values: list[str] | Array, subject: str) -> Box:
    try:
        left, top, right, bottom = map(float, values)
    except ValueError:
        left = top = right = bottom = np.nan
    if not (left < right < np.inf and top < bottom < np.inf):
        raise CbirError(
            f"{subject} the box {' '.join(map(str, values))[:80]!r}. "
            "Write left, top, right and bottom, in pixels or as fractions."
        )
    return left, top, right, bottom


def as_crop(box: Array, width: int, height: int, path: str) -> Box:
    """A box as fractions of its picture. One in pixels is rounded to whole ones, as Pillow does."""
    sides = np.array([width, height] * 2)
    # A quarter of a pixel more, so that rounding cannot move an edge on the way back to pixels.
    crop = box if box.max() <= 1 else (np.rint(box) + 0.25) / sides
    if crop[:2].max() >= 1 or crop[2:].min() <= 0 or crop.max() > _OVERHANG:
        raise CbirError(
            f"The box {box.tolist()} lies outside {path}, which is {width} x {height}. "
            "Index the pictures at the size at which the boxes were drawn."
        )
    left, top, right, bottom = np.clip(crop, 0, 1).tolist()
    return left, top, right, bottom

"""Class labels from folders, from Wang's numbering, or from a column of the store."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import integers, is_list, strings, take, trimmed, whole
from ..files.spellings import spelled
from ..kernels.arrays import Array
from .judgments import Images

COLUMN = "column:"
COREL_CLASSES = (
    *("africa", "beach", "buildings", "buses", "dinosaurs"),
    *("elephants", "flowers", "horses", "mountains", "food"),
)
BLANK, QUERY, GALLERY, IGNORE, TRAIN = range(5)


@dataclass(frozen=True, eq=False)
class Labels:
    """Statements that an image has a label and a split."""

    rows: Array  # the image of each statement; -1 if there is no such image
    names: pa.Array  # null for no label
    splits: Array
    typed: pa.Array | None = None  # the paths as a table has them
    closed: bool = False  # whether images that it does not name are ignored

    def mask(self, split: int, count: int) -> Array:
        """Which of `count` images are said to be in this split."""
        return np.bincount(self.rows[(self.rows >= 0) & (self.splits == split)], None, count) > 0

    def ignored(self, count: int) -> Array:
        unnamed = np.bincount(self.rows[self.rows >= 0], None, count) == 0
        return np.asarray(self.mask(IGNORE, count) | (unnamed & self.closed))


def folder_labels(images: Images) -> Labels:
    """The path of each image's folder."""
    return _one_each(pc.extract_regex(images.paths, r"(?s)^(?P<folder>.+)/").flatten()[0])


def file_numbers(images: Images) -> Array:
    """The number that each file is named by, or -1."""
    digits = pc.extract_regex(images.paths, r"(?:^|/)(?P<n>[0-9]{1,18})(?:\.[^./]*)?$").flatten()
    return integers(digits[0])


def wang_labels(images: Images) -> Labels:
    """Each hundred of file numbers is a class, as in Corel-1000."""
    hundreds, codes = np.unique(file_numbers(images) // 100, return_inverse=True)
    names = [COREL_CLASSES[h] if 0 <= h < len(COREL_CLASSES) else str(h) for h in hundreds]
    return _one_each(take(strings(names), np.where(hundreds[codes] < 0, -1, codes)))


def column_labels(column: pa.ChunkedArray, name: str) -> Labels:
    """The values of a column of the store. A list, also one in JSON, gives its image several."""
    values, rows = whole(column), np.arange(len(column))
    if values.type == pa.string() and spelled(values, r"(?s)\[.*\]").any():
        values = pa.array(map(_as_list, values.to_pylist()), pa.list_(pa.string()))
    if is_list(values.type):
        values, rows = pc.list_flatten(values), integers(pc.list_parent_indices(values))
    try:
        return Labels(rows, trimmed(values.cast(pa.string())), np.full(len(rows), BLANK))
    except pa.ArrowException:
        raise CbirError(
            f"The column {name} holds {values.type}, which cannot be a label."
        ) from None


def _as_list(text: str | None) -> list[str | None]:
    with suppress(ValueError):
        if text and isinstance(items := json.loads(text), list):
            return [None if item is None else str(item) for item in items]
    return [text]


def _one_each(names: pa.Array) -> Labels:
    return Labels(np.arange(len(names)), names.cast(pa.string()), np.full(len(names), BLANK))

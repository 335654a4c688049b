"""Tell what kind of ground truth a user gave, and have it read."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from ..errors import CbirError, OptionError
from ..files.columns import strings
from ..files.headers import MissingColumnError
from ..files.locations import Location, Place
from ..files.spellings import spelled
from ..files.tables import TableLike, parse_table, read_bytes, read_table, table_name
from .boxes import box_columns, read_boxes
from .datasets import read_dataset
from .judging import judge_across, judge_within
from .judgments import Images, Judgments, Remarks
from .label_tables import note_reading, split_column, table_labels
from .labels import COLUMN, Labels, column_labels, folder_labels, wang_labels
from .qrels import PAIR_COLUMNS, is_trec, judge_qrels, parse_trec
from .revisited import judge_revisited

_SCHEMES = {
    "folder": (folder_labels, "share the query's folder"),
    "wang": (wang_labels, "share the query's hundred in Wang's numbering"),
}


@dataclass(frozen=True)
class Truth:
    """The options of `cbir_tasks.evaluate` that say what is relevant to what."""

    labels: TableLike
    query_labels: TableLike | None = None
    boxes: TableLike | None = None
    train_classes: int = 0

    def files(self) -> list[Location]:
        given = self.labels, self.query_labels, self.boxes
        return [Location.of(file) for file in given if _is_file(file)]


class _Read(NamedTuple):
    """What a file or a table holds."""

    name: str
    classes: pa.Table | None = None
    pairs: pa.Table | None = None
    matlab: bytes | None = None
    dataset: str = ""


def judge(
    truth: Truth, gallery: Images, queries: Images | None, remarks: Remarks
) -> list[Judgments]:
    """The judgments of each protocol. Only a benchmark has more than one."""
    if truth.query_labels is not None and queries is None:
        raise CbirError("Query labels need a store of queries. Name one, or use a split column.")
    asked, read = queries or gallery, _read(truth.labels, gallery, queries or gallery)
    by_pairs = read is not None and read.classes is None
    if truth.train_classes and (by_pairs or queries):
        raise OptionError("train_classes", "needs class labels, and a single store")
    if read is None or not by_pairs:
        protocols = [_by_classes(truth, read, gallery, queries, remarks)]
    elif truth.query_labels is not None:
        raise CbirError(f"{read.name} names its queries, so it needs no query labels. Omit them.")
    elif read.matlab is not None:
        protocols = judge_revisited(read.matlab, read.name, asked, gallery, remarks)
    else:
        protocols = [judge_qrels(read.pairs, read.name, asked, gallery, remarks)]
    if truth.boxes is None:
        return protocols
    table, name = read_table(truth.boxes, ["path"]), table_name(truth.boxes)
    if not (columns := box_columns(table, corners=True)):
        raise CbirError(f"{name} needs a column box, or the columns left, top, right and bottom.")
    lost = np.flatnonzero(asked.find(table["path"]) < 0)
    remarks.add("unmatched", "Boxes that match no image", table["path"], lost)
    boxes = read_boxes(table, columns, name, asked)
    return [replace(judged, boxes=boxes) for judged in protocols]


def _by_classes(
    truth: Truth, read: _Read | None, gallery: Images, queries: Images | None, remarks: Remarks
) -> Judgments:
    labels, origin = _labels(truth.labels, read, gallery)
    given, theirs = truth.labels, read
    if queries is None:
        judged = judge_within(labels, gallery, origin, remarks, truth.train_classes)
    else:
        if truth.query_labels is not None:
            given, theirs = truth.query_labels, _read(truth.query_labels, queries, queries)
        asked, other = _labels(given, theirs, queries)
        origin = origin if origin == other else "share a label with the query"
        judged = judge_across(asked, queries, labels, gallery, origin, remarks)
    if read and read is not theirs:
        note_reading(read.classes, [], remarks)
    if theirs:  # Only the queries' table can give them boxes.
        note_reading(theirs.classes, columns := box_columns(theirs.classes, corners=False), remarks)
        if columns:
            boxes = read_boxes(theirs.classes, columns, theirs.name, queries or gallery)
            judged = replace(judged, boxes=boxes)
    return replace(judged, dataset=read.dataset if read else "")


def _labels(given: TableLike, read: _Read | None, images: Images) -> tuple[Labels, str]:
    """The labels, and the end of a sentence that starts with "Relevant images"."""
    if read:
        if read.classes is None:
            raise CbirError(f"{read.name} has no classes, so it cannot label the queries.")
        labels = table_labels(read.classes, read.name, images, closed=bool(read.dataset))
        return labels, f"share a label with the query in {read.name}"
    if given.lower() in _SCHEMES:
        scheme, origin = _SCHEMES[given.lower()]
        return scheme(images), origin
    assert images.snapshot
    name = given.removeprefix(COLUMN)
    labels = column_labels(images.snapshot.table([name])[0], name)
    return labels, f"share the query's value in the column {name}"


def _read(given: TableLike, gallery: Images, queries: Images) -> _Read | None:
    """None for labels that come from the store itself. A file is read once, as it may be a pipe."""
    if isinstance(given, str) and (given.lower() in _SCHEMES or given.startswith(COLUMN)):
        return None
    name = table_name(given)
    if not _is_file(given):
        return _either(name, lambda columns: read_table(_label_rows(given), columns))
    if name.lower().endswith((".pkl", ".pickle")):
        raise CbirError(
            f"{name} is a pickle, which can run any code and is never opened. "
            "For Revisited Oxford or Paris, give the benchmark's gnd_*.mat."
        )
    try:
        data = read_bytes(given)
    except CbirError as error:
        raise CbirError(
            f"{error}\nLabels are 'folder', 'wang', 'column:NAME', a table or qrels."
        ) from error
    if data.startswith(b"MATLAB") or name.lower().endswith(".mat"):
        return _Read(name, matlab=data)
    if is_trec(data):
        return _Read(name, pairs=parse_trec(data, name))
    if listed := read_dataset(data, name, Location.of(given), gallery):
        return _Read(name, listed.table, dataset=listed.dataset)

    def is_path(text: str) -> bool:
        return any(images.find(strings([text]))[0] >= 0 for images in {gallery, queries})

    try:
        return _either(name, lambda columns: parse_table(data, name, columns, is_path))
    except MissingColumnError:
        if not name.lower().endswith((".qrels", ".qrel")):
            raise
        return _Read(name, pairs=parse_trec(data, name))


def _either(name: str, table_with: Callable[[list[str]], pa.Table]) -> _Read:
    """A table of classes if it has their columns, and else one of pairs."""
    try:
        return _Read(name, classes=table_with(["path", "label"]))
    except MissingColumnError:
        with suppress(MissingColumnError):
            return _three_columns(name, table_with(PAIR_COLUMNS))
        raise


def _three_columns(name: str, table: pa.Table) -> _Read:
    """Without a header, they may also be a path, its label, and something else."""
    as_labels = table.select(PAIR_COLUMNS).rename_columns(["path", "label", "third"])
    if split_column(as_labels):
        return _Read(name, classes=as_labels.rename_columns(["path", "label", "split"]))
    if spelled(table["path"], r"\d+").all() and spelled(table["query"], r".*\.[A-Za-z]+").any():
        raise CbirError(
            f"{name} has paths and two columns of numbers. "
            "Give it a header that names the path and the label."
        )
    return _Read(name, pairs=table)


def _is_file(given: object) -> TypeGuard[Place]:
    return isinstance(given, str | os.PathLike)


def _label_rows(labels: Any) -> Any:
    """A dict or a pandas Series from paths to labels as columns. Tables stay as they are."""
    if not hasattr(labels, "items") or hasattr(labels, "columns") or "path" in labels:
        return labels
    if "query" in labels and len(labels) == len(PAIR_COLUMNS):
        return labels
    pairs = [
        (path, label)
        for path, value in labels.items()
        for label in (value if isinstance(value, list | tuple | set | np.ndarray) else [value])
    ]
    return {"path": [path for path, _ in pairs], "label": [label for _, label in pairs]}

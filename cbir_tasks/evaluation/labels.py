"""Class labels from folders, from Wang's numbering, from a column of the store, or from a table."""

import json
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, integers, only, pick, strings, take, trimmed, whole
from ..files.paths import match_paths
from ..files.spellings import NEVER_TEXT, spelled
from ..kernels.arrays import Array
from .groups import Groups
from .judgments import Images, Judgments, Remarks

COLUMN = "column:"
COREL_CLASSES = (
    *("africa", "beach", "buildings", "buses", "dinosaurs"),
    *("elephants", "flowers", "horses", "mountains", "food"),
)
_BLANK, _QUERY, _GALLERY, _IGNORE = range(4)
_SPLITS = {"query": _QUERY, "queries": _QUERY, "gallery": _GALLERY, "ignore": _IGNORE}
_NO_VALUE = f"{NEVER_TEXT}|NA|nan|NAN"
# As programs write floats: 1.0 and 1.000e+00. Not 1.000, which may be a thousand, or the code 12e3.
_FLOAT = r"-?(?:0|[1-9]\d*)[.,](?:00?|0{4,})|-?\d(?:\.\d+)?[eE]\+\d\d?"


@dataclass(frozen=True, eq=False)
class Labels:
    """Statements that an image has a label and a split."""

    rows: Array  # the image of each statement; -1 if there is no such image
    names: pa.Array  # null for no label
    splits: Array
    typed: pa.Array | None = None  # the paths as a table has them
    voided: pa.Array | None = None  # the spellings in a table, such as NA, that count as no label

    def mask(self, split: int, count: int) -> Array:
        """Which of `count` images are said to be in this split."""
        return np.bincount(self.rows[(self.rows >= 0) & (self.splits == split)], None, count) > 0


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
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values, rows = pc.list_flatten(values), integers(pc.list_parent_indices(values))
    try:
        return Labels(rows, trimmed(values.cast(pa.string())), np.full(len(rows), _BLANK))
    except pa.ArrowException:
        raise CbirError(
            f"The column {name} holds {values.type}, which cannot be a label."
        ) from None


def _as_list(text: str | None) -> list[str | None]:
    with suppress(ValueError):
        if text and isinstance(items := json.loads(text), list):
            return [None if item is None else str(item) for item in items]
    return [text]


def table_labels(table: pa.Table, name: str, images: Images) -> Labels:
    """The rows of a table with `path`, `label` and perhaps `split`."""
    typed = whole(table["path"])
    splits = np.full(len(table), _BLANK)
    if "split" in table.column_names:
        given = only(~spelled(table["split"], _NO_VALUE), table["split"])
        codes, words = encode(pc.utf8_lower(given))
        known = [_SPLITS.get(word, -1) for word in words.to_pylist()]
        splits = pick(np.array(known, int), codes, _BLANK)
        if len(wrong := np.flatnonzero(splits < 0)):
            raise CbirError(
                f"{name} gives {typed[wrong[0]].as_py()!r} the split "
                f"{table['split'][wrong[0]].as_py()!r}. "
                "Use query, gallery or ignore, or rename that column."
            )
    rows = match_paths(typed, images.paths, images.prefixes)
    names, voided = _class_names(whole(table["label"]))
    labels = Labels(rows, names, splits, typed, voided)
    query, gallery, ignore = (
        labels.mask(s, len(images.paths)) for s in (_QUERY, _GALLERY, _IGNORE)
    )
    if len(both := np.flatnonzero(ignore & (query | gallery))):
        path = images.paths[both[0]].as_py()
        raise CbirError(f"{name} both ignores and uses {path!r}. Give its rows one split.")
    return labels


def judge_within(labels: Labels, images: Images, origin: str, remarks: Remarks) -> Judgments:
    """One store's images against each other: all of them, or as the splits say."""
    count = len(images.paths)
    _note_unused(labels, labels.rows < 0, remarks)
    ignored = labels.mask(_IGNORE, count)
    remarks.add("ignored", "Images ignored on request", images.paths, np.flatnonzero(ignored))
    asking = gallery = images.usable & ~ignored
    if (labels.splits == _QUERY).any():
        asking = asking & labels.mask(_QUERY, count)
        gallery = gallery & (~asking | labels.mask(_GALLERY, count))
    elif (labels.splits == _GALLERY).any():
        raise CbirError(
            "The split column names a gallery but no query. "
            "Mark the queries, or remove the column to use every image as one."
        )
    codes, classes = _classes(labels.names, remarks)
    of_images = _of_images(labels.rows, codes, count)
    bare = np.flatnonzero((asking | gallery) & (of_images.sizes() == 0))
    remarks.add("unlabelled", "Images without a label, never relevant", images.paths, bare)
    return _judgments(origin, asking, gallery, of_images, of_images, classes)


def judge_across(
    asked: Labels, queries: Images, labels: Labels, images: Images, origin: str, remarks: Remarks
) -> Judgments:
    """One store's queries against another's gallery."""
    query_rows = np.where(asked.splits == _GALLERY, -1, asked.rows)
    rows = np.where(labels.splits == _QUERY, -1, labels.rows)
    if labels.typed is not None and asked.typed is not None and labels.typed.equals(asked.typed):
        _note_unused(labels, (rows < 0) & (query_rows < 0), remarks)
    else:
        _note_unused(labels, labels.rows < 0, remarks)
        _note_unused(asked, asked.rows < 0, remarks)
    codes, classes = _classes(pa.concat_arrays([asked.names, labels.names]), remarks)
    of_queries = _of_images(query_rows, codes[: len(query_rows)], len(queries.paths))
    of_gallery = _of_images(rows, codes[len(query_rows) :], len(images.paths))
    masks = []
    for kind, side, said, groups in (
        ("Query", queries, asked, of_queries),
        ("Gallery", images, labels, of_gallery),
    ):
        ignored = said.mask(_IGNORE, len(side.paths))
        masks.append(side.usable & ~ignored)
        bare = np.flatnonzero(masks[-1] & (groups.sizes() == 0))
        remarks.add("ignored", f"{kind} images ignored", side.paths, np.flatnonzero(ignored))
        remarks.add("unlabelled", f"{kind} images without a label", side.paths, bare)
    return _judgments(origin, masks[0], masks[1], of_queries, of_gallery, classes)


def _class_names(labels: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Labels with whole numbers written in one way, and the spellings that became null."""
    codes, names = encode(labels)
    absent, floats = spelled(names, _NO_VALUE), spelled(names, _FLOAT)
    rewritten = strings(map(_as_integer, names.filter(floats).to_pylist()))
    classes = only(~absent, pc.replace_with_mask(names, floats, rewritten))
    return take(classes, codes), names.filter(absent)


def _as_integer(text: str) -> str:
    """A float's text without its decimals, if it is a whole number."""
    value = Decimal(text.replace(",", "."))
    return str(int(value)) if value == int(value) else text


def _one_each(names: pa.Array) -> Labels:
    return Labels(np.arange(len(names)), names.cast(pa.string()), np.full(len(names), _BLANK))


def _note_unused(labels: Labels, unmatched: Array, remarks: Remarks) -> None:
    if labels.typed is not None:
        rows = np.flatnonzero(unmatched)
        remarks.add("unmatched", "Label rows that match no image", labels.typed, rows)
    if (voided := labels.voided) is not None and len(voided):
        remarks.add("voided", "Spellings that count as no label", voided, np.arange(len(voided)))


def _classes(names: pa.Array, remarks: Remarks) -> tuple[Array, pa.Array]:
    """Codes and names of classes. Names that differ only in Unicode normal form are one."""
    codes, spellings = encode(names)
    merged, _ = encode(pc.utf8_normalize(spellings, "NFD"))
    classes = take(spellings, np.unique(merged, return_index=True)[1])
    folded, _ = encode(pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(classes, "NFKD")), "."))
    alike = np.flatnonzero(np.bincount(folded)[folded] > 1)
    what = "Labels that are spelled almost alike but count as different classes"
    remarks.add("similar_labels", what, classes, alike[np.argsort(folded[alike], kind="stable")])
    return pick(merged, codes, -1), classes


def _of_images(rows: Array, codes: Array, count: int) -> Groups:
    known = (rows >= 0) & (codes >= 0)
    return Groups.from_pairs(rows[known], codes[known], count)


def _judgments(
    origin: str, asking: Array, gallery: Array, topics: Groups, of_gallery: Groups, names: pa.Array
) -> Judgments:
    rows = of_gallery.owners()
    ranked = gallery[rows]
    members = Groups.from_pairs(of_gallery.values[ranked], rows[ranked], len(names))
    asking = asking & (topics.sizes() > 0)
    return Judgments(origin, asking, gallery, topics, members, None, names, of_gallery)

"""Labels and splits from the columns of a table."""

from collections.abc import Collection
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, only, pick, strings, take, trimmed, whole
from ..files.spellings import NEVER_TEXT, spelled
from ..kernels.arrays import Array
from .judgments import Images, Remarks
from .labels import BLANK, GALLERY, IGNORE, QUERY, TRAIN, Labels

_TEST, _VALIDATION, _UNKNOWN = -1, -2, -3
_SPLIT_WORDS = {
    QUERY: "query queries probe",
    GALLERY: "gallery database db index",
    IGNORE: "ignore",
    TRAIN: "train training trainval",
    _TEST: "test testing",
    _VALIDATION: "val valid validation",
}
_SPLITS = {word: split for split, words in _SPLIT_WORDS.items() for word in words.split()}
_NO_VALUE = f"{NEVER_TEXT}|NA|nan|NAN"
# As programs write floats: 1.0 and 1.000e+00. Not 1.000, which may be a thousand, or the code 12e3.
_FLOAT = r"-?(?:0|[1-9]\d*)[.,](?:00?|0{4,})|-?\d(?:\.\d+)?[eE]\+\d\d?"


def table_labels(table: pa.Table, name: str, images: Images, closed: bool = False) -> Labels:
    """The rows of a table with `path`, `label` and perhaps a split."""
    typed, count = whole(table["path"]), len(images.paths)
    splits = np.full(len(table), BLANK)
    if column := split_column(table):
        splits = _splits(table[column])
        if len(wrong := np.flatnonzero(splits == _UNKNOWN)):
            raise CbirError(
                f"{name} gives {typed[wrong[0]].as_py()!r} the split "
                f"{table[column][wrong[0]].as_py()!r}. "
                "Use query, gallery, train, test or ignore, or rename that column."
            )
        # Validation images stand in for a test split only where there is none.
        splits[splits == _VALIDATION] = IGNORE if np.isin([_TEST, QUERY], splits).any() else BLANK
        splits[splits == _TEST] = BLANK
    labels = Labels(
        images.find(typed), _class_names(whole(table["label"]))[0], splits, typed, closed
    )
    query, gallery, ignore, train = (labels.mask(s, count) for s in (QUERY, GALLERY, IGNORE, TRAIN))
    for fault, rows in (
        ("both ignores and uses", ignore & (query | gallery | train)),
        ("both trains and tests on", train & (query | gallery)),
    ):
        if rows.any():
            path = images.paths[int(rows.argmax())].as_py()
            raise CbirError(f"{name} {fault} {path!r}. Give its rows one split.")
    return labels


def note_reading(table: pa.Table, used: Collection[str], remarks: Remarks) -> None:
    """Tell what a table holds that was not taken as its writer may have meant it."""
    labels = pc.unique(table["label"])
    voided = _class_names(labels)[1]
    remarks.add("voided", "Spellings that count as no label", voided, np.arange(len(voided)))
    what, advice = "Labels with ; or | that count as one", "For several, repeat the image's row."
    remarks.add("joined", what, labels, np.flatnonzero(spelled(labels, r".*\S\s*[;|].+")), advice)
    if (split := split_column(table)) not in (None, "split"):
        remarks.notes.append(f"The column {split!r} was read as the split.")
    unused = strings(c for c in table.column_names if c not in ("path", "label", split, *used))
    advice = "Name a column 'split' or 'box' to have it read as one."
    remarks.add("unused", "Columns that were not read", unused, np.arange(len(unused)), advice)


def split_column(table: pa.Table) -> str | None:
    """The one called so, or else the only one whose values name several splits and nothing else."""
    if "split" in table.column_names:
        return "split"
    found = []
    for field in table.schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if field.name not in ("path", "label") and kind in (pa.string(), pa.large_string()):
            splits = set(_splits(pc.unique(table[field.name].cast(kind))).tolist())
            if len(splits) > 1 and splits & {QUERY, TRAIN} and _UNKNOWN not in splits:
                found.append(field.name)
    return found[0] if len(found) == 1 else None


def _splits(column: pa.Array | pa.ChunkedArray) -> Array:
    texts = trimmed(column.cast(pa.string()))
    codes, words = encode(pc.utf8_lower(only(~spelled(texts, _NO_VALUE), texts)))
    known = [_SPLITS.get(word, _UNKNOWN) for word in words.to_pylist()]
    return pick(np.array(known, int), codes, BLANK)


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

"""From labels and splits to queries, a gallery, and the members of each class."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError, OptionError
from ..files.columns import encode, pick, take
from ..kernels.arrays import Array
from .groups import Groups
from .judgments import Images, Judgments, Remarks
from .labels import GALLERY, QUERY, TRAIN, Labels


def judge_within(
    labels: Labels, images: Images, origin: str, remarks: Remarks, train_classes: int = 0
) -> Judgments:
    """One store's images against each other: all of them, or as the splits say."""
    count = len(images.paths)
    _note_unused(labels, labels.rows < 0, remarks)
    codes, classes = _classes(labels.names, remarks)
    of_images = _of_images(labels.rows, codes, count)
    ignored, train = labels.ignored(count), labels.mask(TRAIN, count)
    if train_classes:
        train[of_images.owners()[_is_first(classes, train_classes)[of_images.values]]] = True
        train &= ~ignored
    _note_apart("Images", images, ignored, train, remarks)
    asking = gallery = images.usable & ~ignored & ~train
    if (labels.splits == QUERY).any():
        asking = asking & labels.mask(QUERY, count)
        gallery = gallery & (~asking | labels.mask(GALLERY, count))
    elif (labels.splits == GALLERY).any():
        raise CbirError(
            "The split column names a gallery but no query. "
            "Mark the queries, or remove the column to use every image as one."
        )
    bare = np.flatnonzero((asking | gallery) & (of_images.sizes() == 0))
    remarks.add("unlabelled", "Images without a label, never relevant", images.paths, bare)
    return _judgments(origin, asking, gallery, of_images, of_images, classes, ignored, train)


def judge_across(
    asked: Labels, queries: Images, labels: Labels, images: Images, origin: str, remarks: Remarks
) -> Judgments:
    """One store's queries against another's gallery."""
    query_rows = np.where(asked.splits == GALLERY, -1, asked.rows)
    rows = np.where(labels.splits == QUERY, -1, labels.rows)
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
        ("Query images", queries, asked, of_queries),
        ("Gallery images", images, labels, of_gallery),
    ):
        ignored, train = said.ignored(len(side.paths)), said.mask(TRAIN, len(side.paths))
        masks.append(side.usable & ~ignored & ~train)
        _note_apart(kind, side, ignored, train, remarks)
        bare = np.flatnonzero(masks[-1] & (groups.sizes() == 0))
        remarks.add("unlabelled", f"{kind} without a label", side.paths, bare)
    return _judgments(origin, masks[0], masks[1], of_queries, of_gallery, classes, ignored, train)


def _is_first(classes: pa.Array, count: int) -> Array:
    """Which classes are the first by name, or by value if all are numbers."""
    names = classes.to_pylist()
    if count >= len(names):
        raise OptionError("train_classes", f"leaves none of the {len(names):,} classes to test on")
    keys = list(map(int, names)) if all(name.isdecimal() for name in names) else names
    return np.asarray(np.argsort(np.argsort(keys)) < count)


def _note_apart(kind: str, images: Images, ignored: Array, train: Array, remarks: Remarks) -> None:
    remarks.add("ignored", f"{kind} that are ignored", images.paths, np.flatnonzero(ignored))
    what = f"{kind} of the training split, which are neither queries nor ranked"
    remarks.add("train", what, images.paths, np.flatnonzero(train))


def _note_unused(labels: Labels, unmatched: Array, remarks: Remarks) -> None:
    if labels.typed is not None:
        rows = np.flatnonzero(unmatched)
        remarks.add("unmatched", "Label rows that match no image", labels.typed, rows)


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
    origin: str,
    asking: Array,
    gallery: Array,
    topics: Groups,
    of_gallery: Groups,
    names: pa.Array,
    ignored: Array,
    train: Array,
) -> Judgments:
    rows = of_gallery.owners()
    ranked = gallery[rows]
    members = Groups.from_pairs(of_gallery.values[ranked], rows[ranked], len(names))
    asking = asking & (topics.sizes() > 0)
    return Judgments(
        origin, asking, gallery, topics, members, None, names, of_gallery, ignored, train
    )

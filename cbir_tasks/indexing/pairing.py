"""Decide which known image each file is."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import encode, flags, nullable, pick
from ..files.paths import join
from ..kernels.arrays import Array
from ..store.catalog import is_image
from .surveying import same_stamp

# Among files of one content, these tell best which was which. A move keeps a file's time.
_LIKENESSES = [
    ("content", *time, *place) for time in (["modified"], []) for place in (["path"], ["name"], [])
]


def pair(new: pa.Table, known: pa.Table, present: int) -> Array:
    """For each new row, the known row that it continues, or -1. None is continued twice.

    The first `present` known rows were in the catalog, and the others had departed. Rows pair by
    path and content, then by content, and then by path.
    """
    before = join(new["path"], known["path"][:present])
    same = flags(pc.equal(new["content"], known["content"].take(nullable(before))))
    unread = flags(new["retry"]) & same_stamp(new, known, before)
    origin = np.where(same | unread, before, -1)
    free = flags(known["id"].is_valid())
    free[origin[origin >= 0]] = False

    def match(ours: Array, theirs: Array, names: Sequence[str]) -> None:
        left, right = np.flatnonzero(ours & (origin < 0)), np.flatnonzero(theirs & free)
        if len(left) and len(right):
            lefts, rights = _equal_keys(_keys(new, left, names), _keys(known, right, names))
            origin[left[lefts]], free[right[rights]] = right[rights], False

    had_content = flags(known["content"].is_valid())
    for names in _LIKENESSES:
        match(is_image(new), had_content, names)
    stays = (origin < 0) & pick(free, before, False)
    origin[stays], free[before[stays]] = before[stays], False
    # Another picture may take a departed one's path. Only one that was never read is known by it.
    match(np.ones(len(new), bool), ~had_content, ["path"])
    return origin


def _keys(table: pa.Table, rows: Array, names: Sequence[str]) -> pa.Table:
    def column(name: str) -> pa.ChunkedArray:
        if name == "name":
            return pc.replace_substring_regex(column("path"), "(?s)^.*/", "")
        return table[name].take(rows)

    return pa.table({name: column(name) for name in names})


def _equal_keys(left: pa.Table, right: pa.Table) -> tuple[Array, Array]:
    """Positions of equal rows. The first of several equal ones meets the first, and so on."""
    codes = np.zeros(len(left) + len(right), np.int64)
    for column in pa.concat_tables([left, right]).columns:
        codes, _ = encode(pa.array(codes << 32 | encode(column)[0] + 1))
    keys = []
    for side in np.split(codes, [len(left)]):
        order = np.argsort(side, kind="stable")
        repeat = np.empty_like(side)
        repeat[order] = np.arange(len(side)) - np.searchsorted(side[order], side[order])
        keys.append(side << 32 | repeat)
    _, lefts, rights = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    return lefts, rights

"""Graded relevance and junk from qrels: TREC's `query 0 image gain`, or three columns."""

import re
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, flags, pick, strings, take, whole
from ..files.delimited import decode
from ..files.spellings import spelled
from ..kernels.arrays import Array
from .groups import Groups
from .judgments import Images, Judgments, Remarks

_LINE = re.compile(rb"^[ \t]*\S+[ \t]+Q?\d(\.\d)?[ \t]+\S+[ \t]+(-?\d+(\.\d+)?|junk)\s*$")
_GAIN = r"-?\d{1,9}(?:\.\d+)?(?:e-\d+)?|(?i:junk)"
PAIR_COLUMNS = ["query", "path", "gain"]
_UNSAFE = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})|^#")


def trec_ids(paths: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Paths as single words: whitespace, a leading `#` and would-be escapes are percent-quoted."""
    paths = whole(paths).cast(pa.string())
    odd = pc.match_substring_regex(paths, r"[\p{Z}\p{Cc}%#]")
    quoted = (_UNSAFE.sub(lambda m: quote(m[0]), path) for path in paths.filter(odd).to_pylist())
    return pc.replace_with_mask(paths, odd, strings(quoted))


def is_trec(data: bytes) -> bool:
    """Whether a file has TREC's four columns, by its first line that is no comment."""
    lines = data[:65536].removeprefix(b"\xef\xbb\xbf").splitlines()
    first = next((line for line in lines if line.strip() and not line.startswith(b"#")), b"")
    return bool(_LINE.match(first))


def judge_qrels(
    table: pa.Table, name: str, queries: Images, gallery: Images, remarks: Remarks
) -> Judgments:
    """Each listed query wants the images that it gives a gain above zero."""
    query_ids, image_ids, words = (whole(table[column]) for column in PAIR_COLUMNS)
    if len(wrong := np.flatnonzero(~spelled(words, _GAIN))):
        query, image, word = (table[column][wrong[0]].as_py() or "" for column in PAIR_COLUMNS)
        raise CbirError(
            f"For the query {query!r}, {name} gives {image!r} the gain {word!r}. "
            "Write a number, or junk."
        )
    gains = np.array(pc.replace_substring(pc.ascii_lower(words), "junk", "nan").cast(pa.float32()))
    asked, rows = _match(query_ids, queries), _match(image_ids, gallery)
    what = "Judgments left out because their {} is not in the store"
    remarks.add("unmatched", what.format("query"), query_ids, np.flatnonzero(asked < 0))
    lost = np.flatnonzero((asked >= 0) & (rows < 0))
    remarks.add("unmatched", what.format("image"), image_ids, lost)

    order = np.flatnonzero((asked >= 0) & (rows >= 0))
    order = order[np.argsort(asked[order] << 32 | rows[order], kind="stable")]
    again = np.flatnonzero((np.diff(asked[order]) == 0) & (np.diff(rows[order]) == 0))
    first, second = gains[order[again]], gains[order[again + 1]]
    if len(clashes := order[again[~np.isclose(first, second, 0, 0, equal_nan=True)]]):
        query, image = query_ids[clashes[0]].as_py(), image_ids[clashes[0]].as_py()
        raise CbirError(f"{name} grades {image!r} twice for {query!r}, differently. Keep one.")
    order = np.delete(order, again)
    pairs = asked[order], rows[order], gains[order]
    return judge_pairs(asked, *pairs, f"are those listed in {name}", queries, gallery)


def judge_pairs(
    listed: Array,
    asked: Array,
    rows: Array,
    gains: Array,
    origin: str,
    queries: Images,
    gallery: Images,
) -> Judgments:
    """For the `listed` queries, from distinct pairs in ascending order. A gain of NaN is junk."""
    count, nobody = len(queries.paths), np.zeros(len(gallery.paths), bool)
    keep, junk = (gains > 0) & gallery.usable[rows], np.isnan(gains) & gallery.usable[rows]
    return Judgments(
        origin=origin,
        asking=queries.usable & (np.bincount(listed[listed >= 0], minlength=count) > 0),
        gallery=gallery.usable,
        topics=Groups(np.arange(count + 1), np.arange(count, dtype=np.int32)),
        members=Groups.from_sorted(asked[keep], rows[keep], count),
        gains=gains[keep],
        classes=strings([]),
        gallery_classes=Groups(np.zeros(len(gallery.paths) + 1, np.int64), np.zeros(0, np.int32)),
        ignored=nobody,
        train=nobody,
        junk=Groups.from_sorted(asked[junk], rows[junk], count) if junk.any() else None,
    )


def parse_trec(data: bytes, name: str) -> pa.Table:
    """TREC's lines as a table of PAIR_COLUMNS."""
    lines = pc.ascii_trim_whitespace(strings(re.split(r"\r\n?|\n", decode(data, name))))
    numbers = np.flatnonzero(~flags(pc.match_substring_regex(lines, "^(#|$)")))
    pattern = rf"^(?P<query>\S+)\s+\S+\s+(?P<image>\S+)\s+(?P<gain>{_GAIN})$"
    fields = pc.extract_regex(lines.take(pa.array(numbers)), pattern)
    if fields.null_count:
        line = numbers[flags(fields.is_null())][0]
        raise CbirError(
            f"{name}, line {line + 1}, is not 'query 0 image gain': {lines[line].as_py()[:80]!r}. "
            "Write spaces in paths as %20."
        )
    return pa.table(fields.flatten(), PAIR_COLUMNS)


def _match(ids: pa.Array, images: Images) -> Array:
    codes, words = encode(ids)
    rows = images.find(strings(map(unquote, words.to_pylist())))
    if len(missed := np.flatnonzero(rows < 0)):
        rows[missed] = images.find(take(words, missed))
    return pick(rows, codes, -1)

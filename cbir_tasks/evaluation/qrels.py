"""Graded relevance from a TREC qrels file: lines of `query 0 image gain`."""

import re
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, flags, strings, take, whole
from ..files.delimited import decode
from ..files.paths import match_paths
from ..kernels.arrays import Array
from .groups import Groups
from .judgments import Images, Judgments, Remarks

_LINE = re.compile(rb"^[ \t]*\S+[ \t]+Q?\d(\.\d)?[ \t]+\S+[ \t]+-?\d+(\.\d+)?\s*$")
_UNSAFE = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})|^#")


def trec_ids(paths: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Paths as single words: whitespace, a leading `#` and would-be escapes are percent-quoted."""
    paths = whole(paths).cast(pa.string())
    odd = pc.match_substring_regex(paths, r"[\p{Z}\p{Cc}%#]")
    quoted = (_UNSAFE.sub(lambda m: quote(m[0]), path) for path in paths.filter(odd).to_pylist())
    return pc.replace_with_mask(paths, odd, strings(quoted))


def is_qrels(data: bytes, name: str) -> bool:
    """Whether a file is qrels, by its extension or by its first line that is no comment."""
    lines = data[:65536].removeprefix(b"\xef\xbb\xbf").splitlines()
    first = next((line for line in lines if line.strip() and not line.startswith(b"#")), b"")
    return name.lower().endswith((".qrels", ".qrel")) or bool(_LINE.match(first))


def judge_qrels(
    data: bytes, name: str, queries: Images, gallery: Images, remarks: Remarks
) -> Judgments:
    """Each listed query wants the images that it gives a gain above zero."""
    lines, query_ids, image_ids, gains = _parse(decode(data, name), name)
    asked, rows = _match(query_ids, queries), _match(image_ids, gallery)
    what = "Judgments left out because their {} is not in the store"
    remarks.add("unmatched", what.format("query"), query_ids, np.flatnonzero(asked < 0))
    lost = np.flatnonzero((asked >= 0) & (rows < 0))
    remarks.add("unmatched", what.format("image"), image_ids, lost)
    count = len(queries.paths)
    asking = queries.usable & (np.bincount(asked[asked >= 0], minlength=count) > 0)

    order = np.flatnonzero((asked >= 0) & (rows >= 0))
    order = order[np.argsort(asked[order] << 32 | rows[order], kind="stable")]
    asked, rows, gains = asked[order], rows[order], gains[order]
    again = np.flatnonzero((np.diff(asked) == 0) & (np.diff(rows) == 0))
    if len(clashes := again[gains[again] != gains[again + 1]]):
        first, second = lines[order[clashes[0] : clashes[0] + 2]]
        raise CbirError(
            f"{name} grades one pair differently on lines {first} and {second}. Keep one."
        )
    keep = (gains > 0) & gallery.usable[rows]
    keep[again] = False
    return Judgments(
        origin=f"are those listed in {name}",
        asking=asking,
        gallery=gallery.usable,
        topics=Groups(np.arange(count + 1), np.arange(count, dtype=np.int32)),
        members=Groups.from_sorted(asked[keep], rows[keep], count),
        gains=gains[keep],
        classes=strings([]),
        gallery_classes=Groups(np.zeros(len(gallery.paths) + 1, np.int64), np.zeros(0, np.int32)),
    )


def _parse(text: str, name: str) -> tuple[Array, pa.Array, pa.Array, Array]:
    """Line numbers, query ids, image ids and gains."""
    lines = pc.ascii_trim_whitespace(strings(re.split(r"\r\n?|\n", text)))
    numbers = np.flatnonzero(~flags(pc.match_substring_regex(lines, "^(#|$)")))
    pattern = r"^(?P<query>\S+)\s+\S+\s+(?P<image>\S+)\s+(?P<gain>-?\d{1,9}(?:\.\d+)?)$"
    fields = pc.extract_regex(lines.take(pa.array(numbers)), pattern)
    if fields.null_count:
        line = numbers[flags(fields.is_null())][0]
        raise CbirError(
            f"{name}, line {line + 1}, is not 'query 0 image gain': {lines[line].as_py()[:80]!r}. "
            "Write spaces in paths as %20."
        )
    query_ids, image_ids, gains = fields.flatten()
    return numbers + 1, query_ids, image_ids, np.array(gains.cast(pa.float32()))


def _match(ids: pa.Array, images: Images) -> Array:
    codes, words = encode(ids)
    rows = match_paths(strings(map(unquote, words.to_pylist())), images.paths, images.prefixes)
    if len(missed := np.flatnonzero(rows < 0)):
        rows[missed] = match_paths(take(words, missed), images.paths, images.prefixes)
    return np.asarray(rows[codes])

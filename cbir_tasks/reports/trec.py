"""Run files and qrels that trec_eval reads."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..evaluation.judgments import Images
from ..evaluation.qrels import trec_ids
from ..evaluation.relevance import Relevance
from ..files.columns import strings, take
from ..kernels.arrays import Array

_LINES_AT_ONCE = 500_000
_TOP_GRADE = 10_000
"""trec_eval's time for each query grows with the square of the largest grade."""


def trec_lines(
    name: str,
    query_paths: pa.Array | pa.ChunkedArray,
    gallery_paths: pa.Array | pa.ChunkedArray,
    nearest: Array,
) -> bytes:
    """A run's lines for a block of queries.

    `nearest` is `queries x depth` rows of `gallery_paths`, padded with -1. Scores count down to 1
    with the rank, because trec_eval sorts by score and would reorder tied distances.
    """
    depth = nearest.shape[1]
    tag = trec_ids(strings([name]))[0].as_py()
    endings = strings(f"{place + 1} {depth - place} {tag}\n" for place in range(depth))
    query_ids = trec_ids(query_paths)
    # Quote whichever are fewer: all the gallery's paths, or those that this block found.
    ids = trec_ids(gallery_paths) if len(gallery_paths) < nearest.size else None
    step = max(1, _LINES_AT_ONCE // max(1, depth))
    parts = []
    for start in range(0, len(nearest), step):
        queries, places = np.nonzero(nearest[start : start + step] >= 0)
        rows = nearest[start + queries, places]
        found = trec_ids(take(gallery_paths, rows)) if ids is None else take(ids, rows)
        parts.append(_lines(take(query_ids, start + queries), "Q0", found, take(endings, places)))
    return b"".join(parts)


def write_qrels(
    relevance: Relevance, queries: Images, gallery: Images, file: str | PathLike[str]
) -> None:
    """Write each query's relevant images, itself apart, with their gains as whole numbers."""
    query_ids, ids = trec_ids(take(queries.paths, relevance.queries)), trec_ids(gallery.paths)
    batches = np.cumsum(relevance.sizes) // _LINES_AT_ONCE
    factor = _exact_factor(relevance.gains)
    with Path(file).open("wb") as stream:
        for batch in np.split(np.arange(len(batches)), np.flatnonzero(np.diff(batches)) + 1):
            judged = map(relevance.relevant_to, batch.tolist())
            rows, gains = map(np.concatenate, zip(*judged, strict=True))
            grades = pc.dictionary_encode(pa.array(_grades(gains, relevance.sizes[batch], factor)))
            endings = strings(f"{grade}\n" for grade in grades.dictionary.to_pylist())
            asked = take(query_ids, np.repeat(batch, relevance.sizes[batch]))
            stream.write(_lines(asked, "0", take(ids, rows), endings.take(grades.indices)))


def _exact_factor(gains: Array | None) -> int | None:
    """The least power of ten that makes all gains whole, if that keeps them small enough."""
    if gains is None or (gains == np.rint(gains)).all():
        return 1
    distinct = np.unique(gains).astype(np.float64)
    factor = 10
    while (scaled := distinct * factor)[-1] < _TOP_GRADE + 0.5:
        if np.allclose(scaled, np.rint(scaled), rtol=np.finfo(np.float32).eps, atol=0):
            return factor
        factor *= 10
    return None


def _grades(gains: Array, sizes: Array, factor: int | None) -> Array:
    """Whole numbers in the proportions of each query's gains, which is all that measures use.

    trec_eval cuts a gain off at the point, so it would take 0.5 for not relevant.
    """
    scale: Any = factor
    if factor is None:
        largest = np.maximum.reduceat(gains, np.cumsum(sizes) - sizes).astype(np.float64)
        scale = _TOP_GRADE / np.repeat(largest, sizes)
    return np.asarray(np.maximum(np.rint(gains.astype(np.float64) * scale), 1), np.int64)


def _lines(queries: pa.Array, constant: str, images: pa.Array, endings: pa.Array) -> memoryview:
    word, space = strings([constant, " "])
    lines = pc.binary_join_element_wise(queries, word, images, endings, space)
    # A string column keeps its values end to end, which is the file's text already.
    return memoryview(lines.buffers()[2] or b"")[: pc.sum(pc.binary_length(lines)).as_py() or 0]

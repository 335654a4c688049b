"""Copy the live rows of small and of half-dead segments into full ones."""

import numpy as np

from ..files.columns import integers, nullable
from ..files.storage import Files
from ..kernels.arrays import Array
from .manifest import Segment, StoredFeature
from .reading import Reader
from .revising import Revision
from .segments import SEGMENT_BYTES, by_segment, read_rows, write_segment


def merge_segments(
    revision: Revision, features: dict[str, StoredFeature], tolerate: int
) -> tuple[dict[str, StoredFeature], int]:
    """The features without their merged and their dead segments, and how many those were."""
    merged, columns, moved, count = {}, {}, [], 0
    for key, feature in features.items():
        addresses = integers(revision.read([key], departed=True)[key])
        live = _distinct(addresses)
        groups = by_segment(feature, live)
        small = [s for s, _ in groups if 2 * s.rows * feature.row_bytes < SEGMENT_BYTES]
        leaving = {segment.name for segment in small if len(small) > tolerate}
        leaving |= {segment.name for segment, rows in groups if 2 * len(rows) < segment.rows}
        staying = [segment for segment, _ in groups if segment.name not in leaving]
        count += len(feature.segments) - len(staying)
        if leaving:
            moving = live[np.concatenate([rows for s, rows in groups if s.name in leaving])]
            written = _copy(revision.reader.files, key, feature, moving)
            placed = feature.extended(written).segments[len(feature.segments) :]
            staying += placed
            moved.append(np.isin(addresses, moving))
            addresses[moved[-1]] = placed[0].first + np.searchsorted(moving, addresses[moved[-1]])
            columns[key] = nullable(addresses)
        merged[key] = feature.model_copy(update={"segments": staying})
    if columns:
        rows = np.flatnonzero(np.any(moved, axis=0))
        revision.set_columns(rows, {key: values.take(rows) for key, values in columns.items()})
    return merged, count


def _distinct(addresses: Array) -> Array:
    used = np.zeros(addresses.max(initial=0) + 2, bool)
    used[addresses] = True
    return np.flatnonzero(used[:-1])  # The last place has taken the -1 of rows with no values.


def _copy(files: Files, key: str, feature: StoredFeature, ascending: Array) -> list[Segment]:
    step, segments = max(1, SEGMENT_BYTES // feature.row_bytes), []
    for start in range(0, len(ascending), step):
        blocks = read_rows(Reader(files), key, feature, ascending[start : start + step])
        joined = np.concatenate([values for _, values in blocks])
        segments.append(write_segment(files, key, joined, feature.dtype))
    return segments

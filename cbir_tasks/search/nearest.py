"""The blocked engine: sweep a gallery past a block of queries, and keep the nearest."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..cluster import cores, threads
from ..simd import LANES
from . import codes
from .keys import empty_heaps, offer
from .panels import ROOTS, frozen
from .view import View

_BLOCK_VALUES = 2**21
_PARALLEL_VALUES = 2**23
_MOST_CODED_VALUES = 16384
_FAR = np.float32(np.nan).view(np.int32) | 1  # Beyond every distance and every limit.


def sweep(
    view: View, queries: Array, gallery: Array, own: Array
) -> Iterator[tuple[slice, Array, Array]]:
    """Tables of distances as int32 bits, each with its queries and its columns' ties.

    `gallery` is ascending rows. A query's `own` row, unless that is -1, is put out of reach.
    """
    distance = view.distance
    step = max(
        LANES, min(16384 // distance.tiles, _BLOCK_VALUES // distance.width) // LANES * LANES
    )
    strip, places = max(5, 80 // distance.tiles), np.searchsorted(gallery, own)
    present = gallery[np.minimum(places, len(gallery) - 1)] == own if len(gallery) else own < -1
    for start in range(0, len(gallery), step):
        rows = gallery[start : start + step]
        block, ties = view.take(rows), view.ties[rows]
        inside = present & (places >= start) & (places < start + step)
        prepared = distance.prepare(block) if len(queries) > LANES else None
        for first in range(0, len(queries), strip if prepared is not None else LANES):
            if prepared is None:
                which = slice(0, len(queries))
                table = np.ascontiguousarray(distance.between(queries, block))
            else:
                which = slice(first, min(first + strip, len(queries)))
                table = distance.table(queries[which], prepared)
            bits, selves = table.view(np.int32), np.flatnonzero(inside[which])
            bits[selves, places[which][selves] - start] = _FAR
            yield which, bits, ties


def nearest(
    view: View,
    queries: Array,
    k: int,
    allowed: Array,
    own: Array,
    *,
    limit: float = np.inf,
    parallel: bool = False,
) -> Array:
    """The ascending keys of each query's k nearest allowed rows that lie within `limit`.

    Places that no row fills hold NOBODY. Beyond 64, there are no more places than allowed rows.
    """
    count = int(np.count_nonzero(allowed))
    k, width = min(k, max(count, 64)), view.distance.width
    queries, allowed, own = frozen(queries), frozen(allowed, np.bool_), frozen(own, np.int64)
    # Codes pay when they rule out nearly all rows, and when the scan is long enough to matter.
    few_wanted = k * (100 if len(queries) > 4 else 20) < count and 16 * count > len(allowed)
    coded = view.distance.is_norm and few_wanted and count > 4096 and width <= _MOST_CODED_VALUES
    pieces = cores() if parallel and count * width * len(queries) > _PARALLEL_VALUES else 1
    table = view.codes if coded else None

    def search(which: slice, piece: int, pieces: int) -> Array:
        heaps = empty_heaps(len(queries[which]), k, limit)
        if table is not None:
            first, last = (len(table.facts) * n // pieces for n in (piece, piece + 1))
            root = view.distance.mode == ROOTS
            codes.scan(
                table,
                first,
                last,
                view.matrix,
                view.ties,
                allowed,
                queries[which],
                own[which],
                root,
                heaps,
            )
        else:
            gallery = np.array_split(np.flatnonzero(allowed), pieces)[piece]
            for lines, bits, ties in sweep(view, queries[which], gallery, own[which]):
                offer(bits, ties, heaps[lines])
        return heaps

    if pieces == 1:
        heaps = search(slice(None), 0, 1)
    elif len(queries) >= 32 * pieces:
        step = min(1024, -(-len(queries) // pieces))
        shares = [slice(start, start + step) for start in range(0, len(queries), step)]
        heaps = np.vstack(list(threads().map(lambda share: search(share, 0, 1), shares)))
    else:
        heaps = np.hstack(
            list(threads().map(lambda n: search(slice(None), n, pieces), range(pieces)))
        )
    return np.sort(heaps, axis=1)[:, :k]

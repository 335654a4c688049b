"""Whole rankings under a recipe with keypoints."""

import numpy as np

from ..descriptors.keypoints.layout import Keypoints
from ..kernels.arrays import Array
from ..views.view import View
from .ranks import Found, listed_ranks
from .relevance import Relevance

_MOST_VERIFIED = 1000


def keypoint_ranks(
    gallery: View,
    points: list[Array],
    relevance: Relevance,
    block: slice,
    depth: int | None,
    keep: int,
) -> tuple[Found, Array]:
    """The ranks of relevant images down to `depth`, and each query's first `keep` rows.

    Images that got no vote follow the others, in the order of ties.
    """
    index, by_tie = gallery.keypoints, gallery.by_tie
    masks, by_tie = index.masks(relevance.gallery), by_tie[relevance.gallery[by_tie]]
    nearest, found = np.full((len(points), keep), -1, np.int32), []
    for line, number in enumerate(range(block.start, block.stop)):
        own = relevance.own[number]
        query = Keypoints.unpack(points[line])
        voted = index.rank(query, _MOST_VERIFIED, masks, [own] if own >= 0 else []).rows
        rest = by_tie if depth is None else by_tie[: max(depth, keep) + len(voted) + 1]
        rows = np.concatenate([voted, rest[~np.isin(rest, voted) & (rest != own)]])
        nearest[line, : min(keep, len(rows))] = rows[:keep]
        found.append(listed_ranks(rows[None, :depth], relevance, slice(number, number + 1)))
    _, ranks, gains = zip(*found, strict=True)
    offsets = np.cumsum([0, *map(len, ranks)])
    return Found(offsets, np.concatenate(ranks), np.concatenate(gains)), nearest

"""Pairs of images that may be copies, by their stored features. No file is read."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ..descriptors.standard import MINIATURE_SIDE, OUTLINE_SIDES
from ..kernels.arrays import Array
from ..recipes.loading import COPIES_RECIPE, load_recipe
from ..runtime.cluster import Cluster
from ..search.graph import all_nearest, all_pairs_recall
from ..store.manifest import StoredRecipe, stored_form
from ..store.snapshot import Snapshot
from ..views.raw import RawValues
from ..views.view import View
from .alignment import mismatches
from .clumps import clump_leaders
from .pairs import Pairs
from .turns import TURNS, turn_orders

_CANDIDATES, _OUTLINE_REACH = 12, 0.3
_QUERIES_AT_ONCE = 512
_ORDERS = turn_orders(MINIATURE_SIDE)


class _Side(NamedTuple):
    outlines: View
    miniatures: StoredRecipe
    allowed: Array


def has_miniatures(snapshot: Snapshot) -> bool:
    return snapshot.has(stored_form(load_recipe(COPIES_RECIPE)))


def by_miniatures(
    snapshots: Sequence[Snapshot], distinct: Array, limit: float, cluster: Cluster
) -> Pairs:
    """Pairs whose miniatures, in some turn, mismatch by at most `limit`.

    Of two snapshots, the second's rows are numbered after the first's, and pairs lie across.
    """
    copies = stored_form(load_recipe(COPIES_RECIPE))
    views = [View(snapshot, _group(copies, 0)) for snapshot in snapshots]
    starts = np.cumsum([0, *(snapshot.manifest.images for snapshot in snapshots)])
    allowed = distinct & np.concatenate([view.raw.covered() for view in views])
    asking, parts = allowed, []
    while asking.any():
        masks = np.split(allowed, starts[1:-1])
        sides = [_Side(v, _group(copies, 1), mask) for v, mask in zip(views, masks, strict=True)]
        for ours, theirs in list(permutations(range(len(sides)), 2)) or [(0, 0)]:
            rows = np.flatnonzero(asking[starts[ours] : starts[ours + 1]])
            found = _search(sides[ours], sides[theirs], rows, limit, cluster)
            parts.append(
                Pairs(found.lefts + starts[ours], found.rights + starts[theirs], found.gaps)
            )
        # The images of a large clump fill each other's places. One asks again for them all.
        fresh = Pairs.joined(parts[-len(sides) :], once=False)
        crowded = np.flatnonzero(np.bincount(fresh.lefts) >= _CANDIDATES)
        labels = Pairs.joined(parts).components(len(allowed)) if len(crowded) else crowded
        speakers = crowded[np.unique(labels[crowded], return_index=True)[1]]
        if len(speakers) == len(crowded):
            break
        allowed, asking = allowed.copy(), np.zeros_like(allowed)
        allowed[crowded] = False
        allowed[speakers] = asking[speakers] = True
    return Pairs.joined(parts)


def by_recipe(
    snapshot: Snapshot, recipe: StoredRecipe, distinct: Array, limit: float, cluster: Cluster
) -> Pairs:
    """Pairs that join all images within `limit`. Each image's nearest is among them."""
    view, parts = View(snapshot, recipe), []
    allowed = distinct & view.raw.covered()
    for rows, (found, gaps, _) in all_nearest(view, _CANDIDATES, cluster, limit, allowed):
        parts.append(Pairs(rows[np.nonzero(found >= 0)[0]], found[found >= 0], gaps[found >= 0]))
    pairs = Pairs.joined(parts)
    # A pair is missing only if both of its images had their fill of nearer candidates.
    crowded = np.flatnonzero(np.bincount(np.r_[pairs.lefts, pairs.rights]) >= _CANDIDATES)
    leaders = clump_leaders(view, crowded, limit, cluster)
    return Pairs.joined([pairs, Pairs(crowded, leaders, np.full(len(crowded), np.inf))])


def _group(stored: StoredRecipe, number: int) -> StoredRecipe:
    recipe = stored.recipe.model_copy(update={"groups": [stored.recipe.groups[number]]})
    return stored.model_copy(update={"recipe": recipe, "features": [stored.features[number]]})


def _search(ours: _Side, theirs: _Side, rows: Array, limit: float, cluster: Cluster) -> Pairs:
    blocks = (rows[s : s + _QUERIES_AT_ONCE] for s in range(0, len(rows), _QUERIES_AT_ONCE))
    view, recall, parts = theirs.outlines, all_pairs_recall(theirs.outlines), []
    here = cluster.stays_here(recall is not None or view.is_small(len(TURNS) * len(rows)))
    if here:
        view.index_for(recall)  # Once, and not by each thread.
    with cluster.monitor.progress("Finding look-alikes", len(rows)) as advance:
        for block, pairs in cluster.map(_propose, (ours, theirs, limit), blocks, here=here):
            parts.append(pairs)
            advance(len(block))
    return Pairs.joined(parts, once=False)


def _propose(shared: tuple[_Side, _Side, float], rows: Array) -> Pairs:
    """For each row the nearest outlines over all its turns, kept if the miniatures agree."""
    ours, theirs, limit = shared
    view = theirs.outlines
    outlines = ours.outlines.raw.read(rows)[:, _outline_orders()]
    queries = view.scaling.rows(outlines.reshape(-1, outlines.shape[2]))
    own = np.repeat(rows if ours is theirs else np.full_like(rows, -1), len(TURNS))
    found, distances, _ = view.index_for(all_pairs_recall(view)).nearest(
        queries, _CANDIDATES, theirs.allowed, own, limit=_OUTLINE_REACH
    )
    depth = found.shape[1]
    found, distances = found.reshape(len(rows), -1), distances.reshape(len(rows), -1)
    best = np.argsort(np.where(found < 0, np.inf, distances), kind="stable")[:, :_CANDIDATES]
    partners = np.take_along_axis(found, best, axis=1)
    asked, places = np.nonzero(partners >= 0)
    partners, turns = partners[asked, places], best[asked, places] // depth
    needed, spots = np.unique(partners, return_inverse=True)
    lefts = RawValues(ours.outlines.snapshot, ours.miniatures).read(rows)
    rights = RawValues(view.snapshot, theirs.miniatures).read(needed)
    gaps = mismatches(lefts, asked, _ORDERS, turns, rights, spots)
    return Pairs(rows[asked], partners, gaps).only(np.isfinite(gaps) & (gaps <= limit))


def _outline_orders() -> Array:
    """For each turn, the order in which it puts an outline's gray, color and constant."""
    gray, color = map(turn_orders, OUTLINE_SIDES)
    colors = gray.shape[1] + (2 * color[..., None] + [0, 1]).reshape(len(TURNS), -1)
    return np.asarray(np.c_[gray, colors, np.full(len(TURNS), colors.max() + 1)])

"""Groups of exact and near copies.

The neighbor index proposes each picture's nearest by outline, and aligned miniatures decide.
Neither depends on the rest of the collection, so one threshold serves every store.
"""

import numpy as np
import pyarrow as pa

from ..descriptors.standard import MINIATURE_SIDE
from ..files.columns import encode, integers, take
from ..kernels.arrays import Array
from ..recipes.loading import COPIES_RECIPE, RecipeLike, load_recipe
from ..runtime.cluster import Cluster
from ..search.graph import all_nearest
from ..store.manifest import StoredRecipe, stored_form
from ..store.snapshot import Snapshot
from ..views.choosing import choose_recipe
from ..views.raw import RawValues
from ..views.view import View
from .alignment import mismatches
from .clumps import clump_leaders

MISMATCH = 0.03
_CANDIDATES, _OUTLINE_REACH = 12, 0.3
_PAIRS_AT_ONCE = 20_000
_KINDS = ("original", "exact", "near")


def find_duplicates(
    snapshot: Snapshot, recipe: RecipeLike | None, max_distance: float | None, cluster: Cluster
) -> pa.Table:
    """With a recipe, near copies are instead the images within `max_distance` under it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = snapshot.manifest.images
    contents, _ = encode(snapshot.columns("content")[0])
    contents = np.where(contents < 0, count + np.arange(count), contents)
    _, firsts, inverse = np.unique(contents, return_index=True, return_inverse=True)
    twins = firsts[inverse]
    # One file stands for all of the same bytes, or they would fill each other's candidates.
    lefts, rights, gaps = _links(snapshot, recipe, max_distance, twins == np.arange(count), cluster)
    ends = np.r_[lefts, np.arange(count)], np.r_[rights, twins]
    groups = connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), False)[
        1
    ]

    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    width, height, size = (
        integers(c)[rows] for c in snapshot.columns("width", "height", "size").columns
    )
    rows = rows[np.lexsort((rows, -size, -width * height, groups[rows]))]
    leads = np.diff(groups[rows], prepend=-1) != 0
    numbers = np.cumsum(leads)
    exact = twins[rows] == twins[rows[leads]][numbers - 1]
    nearest = np.full(count, np.inf)
    np.minimum.at(nearest, np.r_[lefts, rights], np.r_[gaps, gaps])
    return pa.table(
        {
            "group": numbers,
            "path": take(snapshot.paths, rows).cast(pa.string()),
            "kind": pa.array(_KINDS).take(np.where(leads, 0, np.where(exact, 1, 2))),
            "distance": np.where(exact, 0, nearest[twins[rows]]),
        }
    )


def _links(
    snapshot: Snapshot,
    recipe: RecipeLike | None,
    limit: float | None,
    distinct: Array,
    cluster: Cluster,
) -> tuple[Array, Array, Array]:
    """Pairs that join all near copies. Each image's nearest is among them, with its distance."""
    copies = stored_form(load_recipe(COPIES_RECIPE))
    if recipe is None and snapshot.has(copies):
        outlines, miniatures = (_group(copies, number) for number in (0, 1))
        lefts, rights, _ = _pairs(View(snapshot, outlines), _OUTLINE_REACH, distinct, cluster)
        shares = [slice(s, s + _PAIRS_AT_ONCE) for s in range(0, len(lefts), _PAIRS_AT_ONCE)]
        jobs = ((share, lefts[share], rights[share]) for share in shares)
        gaps, here = np.empty(len(lefts)), cluster.stays_here(len(shares) < 25)
        for (share, _, _), found in cluster.map(_compare, (snapshot, miniatures), jobs, here=here):
            gaps[share] = found
        kept = gaps <= (MISMATCH if limit is None else limit)
        return lefts[kept], rights[kept], gaps[kept]
    stored = choose_recipe(snapshot, recipe)
    if limit is None:
        cluster.monitor.note(
            f"Finding equal values of {stored.name}. For near ones, add --max-distance."
        )
    view, limit = View(snapshot, stored), limit or 0
    lefts, rights, gaps = _pairs(view, limit, distinct, cluster)
    # A pair is missing only if both of its images had their fill of nearer candidates.
    crowded = np.flatnonzero(np.bincount(np.r_[lefts, rights]) >= _CANDIDATES)
    leaders = clump_leaders(view, crowded, limit, cluster)
    return np.r_[lefts, crowded], np.r_[rights, leaders], np.r_[gaps, np.full(len(crowded), np.inf)]


def _group(stored: StoredRecipe, number: int) -> StoredRecipe:
    recipe = stored.recipe.model_copy(update={"groups": [stored.recipe.groups[number]]})
    return stored.model_copy(update={"recipe": recipe, "features": [stored.features[number]]})


def _pairs(
    view: View, limit: float, distinct: Array, cluster: Cluster
) -> tuple[Array, Array, Array]:
    """Each pair of near neighbors once."""
    allowed = distinct & view.raw.covered()
    codes, gaps = [np.empty(0, np.int64)], [np.empty(0)]
    for rows, (found, distances, _) in all_nearest(view, _CANDIDATES, cluster, limit, allowed):
        ours, theirs = rows[np.nonzero(found >= 0)[0]], found[found >= 0]
        codes.append(np.minimum(ours, theirs) << 32 | np.maximum(ours, theirs))
        gaps.append(distances[found >= 0])
    pairs, firsts = np.unique(np.concatenate(codes), return_index=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, np.concatenate(gaps)[firsts]


def _compare(shared: tuple[Snapshot, StoredRecipe], job: tuple[slice, Array, Array]) -> Array:
    rows, places = np.unique(np.r_[job[1], job[2]], return_inverse=True)
    miniatures = RawValues(*shared).read(rows).reshape(-1, MINIATURE_SIDE, MINIATURE_SIDE)
    return mismatches(miniatures, *np.split(places, 2))

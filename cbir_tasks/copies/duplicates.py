"""Groups of copies. Stored features propose them, and the files as they are now decide.

A file is `exact` or `near` only if removing it loses nothing that its group's original shows.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.names import to_text
from ..kernels.arrays import Array
from ..recipes.loading import RecipeLike
from ..runtime.cluster import Cluster
from ..store.snapshot import Snapshot
from ..views.choosing import choose_recipe
from .candidates import by_miniatures, by_recipe, has_miniatures
from .confirming import Verdict, confirm, promise
from .library import Library
from .pairs import Pairs
from .rows import as_table

_WORTH_A_LOOK, _LIKELY = 0.12, 0.03
"""The most that miniatures may mismatch when files can decide, and when they cannot."""


def find_duplicates(
    snapshots: Sequence[Snapshot],
    recipe: RecipeLike | None,
    max_distance: float | None,
    edited: bool,
    cluster: Cluster,
) -> pa.Table:
    """The groups within one snapshot, or those that span two."""
    library = Library(snapshots, cluster)
    by_distance = recipe is not None or not all(map(has_miniatures, snapshots))
    if by_distance and (edited or len(snapshots) > 1):
        raise CbirError(
            "--edited and --against compare pictures. They take no recipe, and no store that has "
            "only imported vectors."
        )
    if by_distance:
        stored = choose_recipe(snapshots[0], recipe)
        if max_distance is None:
            cluster.monitor.note(
                f"Finding equal values of {stored.name}. For near ones, add --max-distance."
            )
        pairs = by_recipe(snapshots[0], stored, library.distinct, max_distance or 0, cluster)
    else:
        usual = _WORTH_A_LOOK if all(library.online) else _LIKELY
        limit = usual if max_distance is None else max_distance
        pairs = by_miniatures(snapshots, library.distinct, limit, cluster)
    twins = np.flatnonzero(library.twins != np.arange(library.count))
    linked = Pairs.joined([Pairs(twins, library.twins[twins], np.zeros(len(twins))), pairs])
    verdicts = library.judge("Comparing files", confirm, linked)
    if gone := len(np.union1d(linked.lefts, linked.rights)) - len(verdicts):
        cluster.monitor.note(f"Files that are gone since they were indexed are left out: {gone:,}.")
    if by_distance:
        verdicts = list(_by_chains(verdicts, linked.components(library.count), stored.name))
    if edited and all(library.online):
        verdicts = _with_edits(library, verdicts, pairs)
    names = [to_text(str(each.files.location)) for each in snapshots]
    return as_table(verdicts, pairs.nearest(library.count)[library.twins], names)


def _by_chains(verdicts: Sequence[Verdict], labels: Array, recipe: str) -> Iterator[Verdict]:
    """One group for each chain. Its original is that of the most copies, and only those count."""
    sizes = Counter(verdict.original for verdict in verdicts)
    originals: dict[int, int] = {}
    for file, *_ in sorted(
        (verdict for verdict in verdicts if verdict.file.row == verdict.original),
        key=lambda v: (v.kind != "original", -sizes[v.original], *promise(v.file)),
    ):
        originals.setdefault(labels[file.row], file.row)
    for verdict in verdicts:
        file, original = verdict.file, originals[labels[verdict.file.row]]
        if verdict.original != original and verdict.kind != "unconfirmed":
            yield Verdict(file, original, "unconfirmed", f"close under {recipe}, but not the same")
        elif sizes[file.row] == 1 and verdict.kind == "original":
            yield verdict._replace(reason="the largest")
        else:
            yield verdict._replace(original=original)


def _with_edits(library: Library, verdicts: Sequence[Verdict], alike: Pairs) -> list[Verdict]:
    """Join the groups, and the single images, whose originals were edited from each other."""
    from .edited import confirm_edits
    from .voting import by_keypoints, codes_of

    leaders = np.arange(library.count)
    for verdict in verdicts:
        leaders[verdict.file.row] = verdict.original
    rows = np.flatnonzero(leaders == np.arange(library.count))
    codes = library.map_files("Finding keypoints", codes_of, rows)
    pairs = by_keypoints(codes, library.own if len(library.snapshots) > 1 else None)
    pairs = Pairs.joined([pairs, Pairs(leaders[alike.lefts], leaders[alike.rights], alike.gaps)])
    edits = {v.file.row: v for v in library.judge("Comparing edits", confirm_edits, pairs)}
    sizes, merged = Counter(verdict.original for verdict in verdicts), dict(edits)
    for verdict in verdicts:
        edit = edits.get(verdict.original)
        if edit is None or (edit.original == verdict.original and sizes[edit.original] > 1):
            merged[verdict.file.row] = verdict
        elif verdict.kind in ("exact", "near"):  # It is a copy, but not of its new original.
            merged[verdict.file.row] = edit._replace(file=verdict.file)
        elif verdict.file.row != verdict.original:
            merged[verdict.file.row] = verdict._replace(original=edit.original)
    return list(merged.values())

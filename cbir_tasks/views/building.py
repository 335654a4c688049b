"""Make a view, add to it what has changed, and merge its small parts."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from ..errors import CbirError
from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.keys import order_ties
from ..runtime.cluster import Cluster
from ..store.manifest import StoredView, ViewPart
from .fitting import Fit
from .keys import FEWEST_LISTED, view_digest
from .listing import Sorter, Trial, read_lists
from .parts import StoredPart, slots_of
from .raw import RawValues
from .shelves import Shelf

PART_BYTES = 2**28
"""Large, so that a list has many rows in each part."""
_FEWEST_TASK_ROWS = 16384
_MOST_DIGESTS = 256


@dataclass(frozen=True)
class Builder:
    """It writes to `files`. Lines of parts are known by the `versions` of the snapshot's images."""

    raw: RawValues
    versions: Array
    files: Files
    cluster: Cluster

    def build(self, with_lists: bool, fit: Fit | None = None) -> StoredView:
        """All parts anew, and the fit too unless one is given."""
        raw, manifest = self.raw, self.raw.snapshot.manifest
        rows, addresses = self._all_addresses()
        shuffled = order_ties(raw.snapshot.numbers("tie")[rows])[1]
        fit = fit or Fit.make(raw, addresses, shuffled, self.cluster)
        sorter, versions = Sorter(fit), self.versions[rows]
        if with_lists := with_lists and len(rows) > FEWEST_LISTED:
            sorter = Sorter.for_new_lists(
                fit, shuffled, lambda places: fit.rows(raw, addresses[places]), versions
            )
        parts, trials = self._write(sorter, versions, addresses)
        return StoredView(
            fit=fit.write(self.files),
            snapshot=manifest.snapshot + 1,
            created=datetime.now(UTC),
            images=len(rows),
            digests=[view_digest(manifest, raw.recipe)],
            parts=parts,
            lists=sorter.write_lists(self.files, trials) if with_lists else None,
        )

    def extend(self, view: StoredView, shelf: Shelf, most_changed: float) -> StoredView | None:
        """The view with parts for the images that it lacks; None if too much has changed."""
        slots = slots_of([StoredPart(shelf, part) for part in view.parts], self.versions)
        rows, addresses = self._addresses(np.flatnonzero(slots < 0))
        live, added = int(np.count_nonzero(slots >= 0)) + len(rows), view.added + len(rows)
        digests = [
            *view.digests[1 - _MOST_DIGESTS :],
            view_digest(self.raw.snapshot.manifest, self.raw.recipe),
        ]
        update = {"added": added, "removed": max(view.images + added - live, 0), "digests": digests}
        if (view := view.model_copy(update=update)).changed >= most_changed:
            return None
        parts = self._more_parts(view, shelf, self.versions[rows], addresses)
        return view.model_copy(update={"parts": view.parts + parts})

    def merge(self, view: StoredView, shelf: Shelf, small: list[ViewPart]) -> StoredView:
        """The view with the live rows of these parts in as few parts as hold them."""
        kept = [part for part in view.parts if part not in small]
        sorter, filled = self._sorter(view, shelf), np.cumsum([part.rows.size for part in small])
        for batch in np.unique(filled // PART_BYTES):
            parts = [
                StoredPart(shelf, small[n]) for n in np.flatnonzero(filled // PART_BYTES == batch)
            ]
            slots = slots_of(parts, self.versions)
            if len(live := np.sort(slots[slots >= 0])):
                rows = np.concatenate([part.matrix for part in parts])[live]
                versions = np.concatenate([part.versions for part in parts])[live]
                kept.append(sorter.write(self.files, rows, versions, parallel=True)[0])
        return view.model_copy(update={"parts": kept})

    def _more_parts(
        self, view: StoredView, shelf: Shelf, versions: Array, addresses: Array
    ) -> list[ViewPart]:
        return self._write(self._sorter(view, shelf), versions, addresses)[0]

    def _all_addresses(self) -> tuple[Array, Array]:
        rows, addresses = self._addresses(np.arange(self.raw.snapshot.manifest.images))
        if not len(rows):
            name = self.raw.recipe.name
            raise CbirError(f"No image has the features of {name}. Index or import them.")
        return rows, addresses

    def _sorter(self, view: StoredView, shelf: Shelf) -> Sorter:
        centers = read_lists(shelf, view.lists).centers if view.lists else None
        return Sorter(Fit.read(self.raw, shelf, view.fit), centers)

    def _addresses(self, rows: Array) -> tuple[Array, Array]:
        """Those of the images that have the recipe's features, and the addresses of these."""
        addresses = self.raw.addresses(rows)
        order = np.flatnonzero((addresses >= 0).all(axis=1))
        if len(order) > 2 * _FEWEST_TASK_ROWS:  # So that a task reads few segments.
            order = order[np.argsort(addresses[order, 0], kind="stable")]
        return rows[order], addresses[order]

    def _write(
        self, sorter: Sorter, versions: Array, addresses: Array
    ) -> tuple[list[ViewPart], list[Trial | None]]:
        count, cluster = len(versions), self.cluster
        most = max(1, PART_BYTES // (4 * sorter.fit.scaling.distance.width))
        if sorter.centers is None and count > _FEWEST_TASK_ROWS:  # Then all workers may have some.
            most = min(most, max(_FEWEST_TASK_ROWS, count // cluster.width() + 1))
        spans = np.array_split(np.arange(count), -(-count // most)) if count else []
        tasks = ((n, versions[span], addresses[span]) for n, span in enumerate(spans))
        shared, done = (self.raw, sorter, self.files, len(spans) == 1), {}
        here = len(spans) < 2 or cluster.stays_here(True)
        with cluster.monitor.progress(f"Preparing {self.raw.recipe.name}", count) as advance:
            for (number, ours, _), result in cluster.map(_make_part, shared, tasks, here=here):
                done[number] = result
                advance(len(ours))
        return [done[n][0] for n in sorted(done)], [done[n][1] for n in sorted(done)]


def _make_part(
    shared: tuple[RawValues, Sorter, Files, bool], task: tuple[int, Array, Array]
) -> tuple[ViewPart, Trial | None]:
    raw, sorter, files, alone = shared
    return sorter.write(files, sorter.fit.rows(raw, task[2]), task[1], parallel=alone)

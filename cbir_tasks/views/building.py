"""Make a view, add to it what has changed, and merge its small parts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import xxhash

from ..errors import CbirError
from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.keys import order_ties
from ..once import cached_property
from ..runtime.cluster import Cluster
from ..store.manifest import Blob, StoredView, ViewPart
from .fitting import Fit
from .keys import FEWEST_LISTED, view_digest
from .listing import UNMEASURED_SHARE, Sorter, place_centers, read_lists, write_lists
from .measuring import measure
from .parts import StoredPart, slots_of
from .raw import RawValues
from .shelves import Shelf

PART_BYTES = 2**28
"""Large, so that a list has many rows in each part."""
_FEWEST_TASK_ROWS = 16384
_MOST_DIGESTS = 256


@dataclass(frozen=True, eq=False)
class Subset:
    """Masks of the images that a view has, and of those that it is fitted on."""

    covered: Array
    fitted: Array

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(np.packbits([self.covered, self.fitted]).tobytes())


@dataclass(frozen=True)
class Builder:
    """It writes to `files`. Lines of parts are known by the `versions` of the snapshot's images."""

    raw: RawValues
    versions: Array
    files: Files
    cluster: Cluster
    subset: Subset | None = None

    def build(self, with_lists: bool, fit: Fit | None = None) -> StoredView:
        """All parts anew, and the fit too unless one is given."""
        raw = self.raw
        (rows, addresses), (fitted, shuffled) = self._images()
        fit = fit or Fit.make(raw, fitted, shuffled, self.cluster)
        centers = None
        if with_lists and len(rows) > FEWEST_LISTED:
            centers = place_centers(fit, shuffled, lambda places: fit.rows(raw, fitted[places]))
        sorter = Sorter(fit, centers)
        view = self._new_view(
            fit.write(self.files), self._write(sorter, self.versions[rows], addresses)
        )
        return view if centers is None else self._measured(view, sorter)

    def extend(self, view: StoredView, shelf: Shelf, most_changed: float) -> StoredView | None:
        """The view with parts for the images that it lacks; None if too much has changed.

        New rows may be of another kind, so they enter the lists only with a new measurement.
        """
        stored = [StoredPart(shelf, part) for part in view.parts]
        slots = slots_of(stored, self.versions)
        rows, addresses = self._addresses(np.flatnonzero(slots < 0))
        live, added = int(np.count_nonzero(slots >= 0)) + len(rows), view.added + len(rows)
        digests = [
            *view.digests[1 - _MOST_DIGESTS :],
            view_digest(self.raw.snapshot.manifest, self.raw.recipe),
        ]
        update = {"added": added, "removed": max(view.images + added - live, 0), "digests": digests}
        if (view := view.model_copy(update=update)).changed >= most_changed:
            return None
        if (
            not view.lists
            or view.added + view.removed - view.measured < UNMEASURED_SHARE * view.images
        ):
            parts = self._more_parts(view, shelf, self.versions[rows], addresses)
            return view.model_copy(update={"parts": view.parts + parts})
        listed = [part for part in stored if len(part.starts)]
        rows, addresses = self._addresses(np.flatnonzero(slots_of(listed, self.versions) < 0))
        sorter = self._sorter(view, shelf)
        parts = [part.record for part in listed] + self._write(
            sorter, self.versions[rows], addresses
        )
        return self._measured(view.model_copy(update={"parts": parts}), sorter)

    def merge(self, view: StoredView, shelf: Shelf, small: list[ViewPart]) -> StoredView:
        """The view with the live rows of these parts in as few parts as hold them."""
        kept, sorter = [part for part in view.parts if part not in small], self._sorter(view, shelf)
        stored = [StoredPart(shelf, part) for part in small]
        # Rows stay out of the lists until the recall is measured with them.
        kept += self._merged([part for part in stored if len(part.starts)], sorter)
        kept += self._merged([part for part in stored if not len(part.starts)], Sorter(sorter.fit))
        return view.model_copy(update={"parts": kept})

    def _merged(self, small: list[StoredPart], sorter: Sorter) -> Iterator[ViewPart]:
        batches = np.cumsum([part.record.rows.size for part in small]) // PART_BYTES
        for batch in np.unique(batches):
            parts = [small[number] for number in np.flatnonzero(batches == batch)]
            slots = slots_of(parts, self.versions)
            if len(live := np.sort(slots[slots >= 0])):
                rows = np.concatenate([part.matrix for part in parts])[live]
                versions = np.concatenate([part.versions for part in parts])[live]
                yield sorter.write(self.files, rows, versions, parallel=True)

    def _more_parts(
        self, view: StoredView, shelf: Shelf, versions: Array, addresses: Array
    ) -> list[ViewPart]:
        return self._write(Sorter(Fit.read(self.raw, shelf, view.fit)), versions, addresses)

    def _measured(self, view: StoredView, sorter: Sorter) -> StoredView:
        """The view, all of whose parts are sorted, with its lists."""
        assert sorter.centers is not None
        snapshot = self.raw.snapshot
        parts = [StoredPart(Shelf(snapshot.reader, view.family), part) for part in view.parts]
        shuffled = order_ties(snapshot.numbers("tie"))[1]
        lists = measure(sorter.fit, sorter.centers, parts, self.versions, shuffled, self.cluster)
        update = {"lists": write_lists(self.files, lists), "measured": view.added + view.removed}
        return view.model_copy(update=update)

    def _new_view(self, fit: Blob, parts: list[ViewPart]) -> StoredView:
        manifest = self.raw.snapshot.manifest
        return StoredView(
            fit=fit,
            snapshot=manifest.snapshot + 1,
            created=datetime.now(UTC),
            images=sum(part.count for part in parts),
            digests=[view_digest(manifest, self.raw.recipe)],
            parts=parts,
        )

    def _images(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The view's rows and their addresses; and the fit's addresses, with a random order."""
        subset, snapshot = self.subset, self.raw.snapshot
        everyone = np.arange(snapshot.manifest.images)
        ours = self._addresses(everyone[subset.covered] if subset else everyone)
        rows, addresses = self._addresses(everyone[subset.fitted]) if subset else ours
        if not len(rows):
            name = self.raw.recipe.name
            raise CbirError(f"No image has the features of {name}. Index or import them.")
        return ours, (addresses, order_ties(snapshot.numbers("tie")[rows])[1])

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

    def _write(self, sorter: Sorter, versions: Array, addresses: Array) -> list[ViewPart]:
        count, cluster = len(versions), self.cluster
        most = max(1, PART_BYTES // (4 * sorter.fit.scaling.distance.width))
        if sorter.centers is None and count > _FEWEST_TASK_ROWS:  # Then all workers may have some.
            most = min(most, max(_FEWEST_TASK_ROWS, count // cluster.width() + 1))
        shared = self.raw, sorter, self.files, count <= most
        return self._make_parts(_make_part, shared, versions, addresses, most)

    def _make_parts[Shared](
        self,
        make: Callable[[Shared, tuple[int, Array, Array]], ViewPart],
        shared: Shared,
        versions: Array,
        addresses: Array,
        most: int,
    ) -> list[ViewPart]:
        """Parts of up to `most` images. `make` gets each one's number, versions and addresses."""
        cluster, spans, done = self.cluster, even_spans(len(versions), most), {}
        tasks = ((n, versions[span], addresses[span]) for n, span in enumerate(spans))
        here = len(spans) < 2 or cluster.stays_here(True)
        name = f"Preparing {self.raw.recipe.name}"
        with cluster.monitor.progress(name, len(versions)) as advance:
            for (number, ours, _), part in cluster.map(make, shared, tasks, here=here):
                done[number] = part
                advance(len(ours))
        return [done[number] for number in sorted(done)]


def even_spans(count: int, most: int) -> list[Array]:
    """The numbers below `count`, in as few runs of up to `most` as hold them."""
    return np.array_split(np.arange(count), -(-count // most)) if count else []


def _make_part(
    shared: tuple[RawValues, Sorter, Files, bool], task: tuple[int, Array, Array]
) -> ViewPart:
    raw, sorter, files, alone = shared
    return sorter.write(files, sorter.fit.rows(raw, task[2]), task[1], parallel=alone)

"""List the images inside shards: from the catalog if a shard is as it was, and else by a scan."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import conform, index_in, pick, strings
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..runtime.threads import lone_threads
from ..runtime.watchdog import WorkerDied
from ..sources.columns import joined, source_columns
from ..sources.listing import FILES, RUN_FILES, Listing, Shard
from ..sources.roots import Root
from ..sources.shards.scan import Scan
from ..sources.source import Patterns
from ..store.catalog import CATALOG, Catalog, is_image
from .computing import Computed, announced, estimate, placed
from .results import Results
from .streaming import batches, compute_batch, scan_and_compute, scan_only, write_pooled
from .surveying import Demands
from .task import Task

_USUAL_BYTES = 40_000
"""Of an image in a shard, to guess how many there are."""
_MOST_FED = 4
"""Up to this many shards, and half as many as workers, the driver reads and the workers compute."""
_VERSION_LENGTH = 16


class Shelf:
    """The listed shards, set beside the catalog. `roots` tell which were gone through before."""

    def __init__(
        self, catalog: Catalog, shards: Sequence[Shard], roots: Sequence[Root], demands: Demands
    ) -> None:
        done = {root.name: root.shards for root in roots}
        self._catalog, self._shards, self._demands = catalog, shards, demands
        self._settled = np.array([done.get(s.root, {}).get(s.name) == s.version for s in shards])
        self._versions = strings(shard.version for shard in shards)
        for rows, owners in self._stretches([*CATALOG.names, *demands.computed]):
            unsound = demands.doubts(rows) | demands.lacking(rows)
            self._settled[owners[unsound & (owners >= 0)]] = False
        self.changed = [s for s, same in zip(shards, self._settled, strict=True) if not same]

    def runs(self) -> Iterator[pa.Table]:
        """The listing of the shards that need not be opened."""
        brought = source_columns(self._catalog.schema.names)
        for rows, owners in self._stretches([*FILES.names, *brought]):
            rows = rows.filter(pick(self._settled, owners, False))
            yield rows.drop_columns(
                [name for name in brought if rows[name].null_count == len(rows)]
            )

    def other_images(self) -> Iterator[pa.Table]:
        """Those in no such shard, whose contents the changed ones may hold."""
        names = ["etag", "content", "width", "decoder", "reason", *self._demands.computed]
        for rows, owners in self._stretches(names):
            yield rows.filter(is_image(rows) & ~pick(self._settled, owners, False))

    def _stretches(self, names: Sequence[str]) -> Iterator[tuple[pa.Table, Array]]:
        """Rows, each with the number of its shard or -1. A new feature has no addresses."""
        had = self._catalog.schema
        schema = pa.schema(had.field(n) if n in had.names else (n, pa.int64()) for n in names)
        for rows in self._catalog.stretches([name for name in names if name in had.names]):
            versions = pc.utf8_slice_codeunits(rows["etag"], 0, _VERSION_LENGTH)
            yield conform(rows, schema), index_in(versions, self._versions)


def scan_shards(
    task: Task, shards: Sequence[Shard], patterns: Patterns, cluster: Cluster, computed: Computed
) -> Iterator[Listing]:
    """Each shard's listing. Images that pass by on the way are computed, and go to `computed`.

    What fails here is left to the partitions, which know how to find a file that is to blame.
    """
    sizes = np.array([shard.size for shard in shards])
    seconds = float(estimate(task, np.array(_USUAL_BYTES)) * sizes.sum() / _USUAL_BYTES)
    with (
        placed(task, cluster, seconds) as here,
        announced(task, cluster, here) as task,
        cluster.monitor.progress("Reading shards, in kB", int(np.sum(sizes // 1000))) as advance,
        lone_threads(),
    ):

        def handed_out(scan: Scan, left: int) -> Iterator[Results]:
            work = batches(scan, task.timeout)
            for images, results in cluster.attempt(compute_batch, task, work, here=here):
                if isinstance(results, Results):
                    yield results
                advance(step := min(left, sum(len(data) for _, data in images) // 1000))
                left -= step
            advance(left)

        if len(shards) <= min(_MOST_FED, cluster.width() // 2):
            for shard in shards:
                scan = task.source.scan(shard, patterns)
                for done in write_pooled(task, handed_out(scan, shard.size // 1000)):
                    computed.add(done)
                yield scan.listing()
            return
        work = partial(scan_and_compute, patterns=patterns)
        for shard, outcome in cluster.attempt(work, task, shards, here=here):
            listing = None
            if not isinstance(outcome, WorkerDied):
                listing, finished = outcome
                for done in finished:
                    computed.add(done)
            if listing is None or listing.unlisted:  # Perhaps only that worker cannot read it.
                listing = scan_only(task.source, shard, patterns, task.timeout)
            advance(shard.size // 1000)
            yield listing


def gather(listing: Listing, parts: Iterable[Listing]) -> None:
    """Add the listings of shards to that of their sources, in few runs."""
    waiting: list[pa.Table] = []
    count = 0
    for part in parts:
        listing.unlisted |= part.unlisted
        listing.passed_over += part.passed_over
        waiting, count = waiting + part.runs, count + len(part)
        if count >= RUN_FILES:
            listing.runs.append(joined(waiting).sort_by("path"))
            waiting, count = [], 0
    if waiting:
        listing.runs.append(joined(waiting).sort_by("path"))

"""Split pending files into partitions, run them, and find any file that kills a worker."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import flags, integers
from ..files.storage import new_name
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..runtime.threads import lone_threads
from ..runtime.watchdog import WorkerDied
from ..sources.listing import FILES
from ..store.commits import mark
from ..store.receipts import Receipt, work_files
from .partition import as_wanted, compute_partition, record_skip, rehearse, running
from .reading import check_stalls, read_one
from .task import Done, Task

_SMALL_SECONDS = 8
_PARTITION_SECONDS, _REMOTE_SECONDS = 60, 4
_PARTITION_FILES = 512, 2048
"""The most files of a partition. It rises for a run of millions, to spare the scheduler."""
_DEATHS = 3


@dataclass
class Computed:
    receipts: list[Receipt] = field(default_factory=list)
    decoded: int = 0

    def add(self, done: Done) -> None:
        self.receipts.append(done.receipt)
        self.decoded += done.decoded


def compute(
    task: Task,
    files: pa.Table,
    pending: Array,
    cluster: Cluster,
    partition_size: int | None,
    computed: Computed,
) -> None:
    """Index the pending rows of `files`. Each of them ends up in one receipt of `computed`."""
    if computed.receipts:  # From scanning shards, or from a try that a passing fault ended.
        done = pa.concat_tables(receipt.rows.select(["path"]) for receipt in computed.receipts)
        pending = pending[~flags(pc.is_in(files["path"].take(pending), done["path"]))]
    if not len(pending):
        return
    pending = task.source.in_order(files, pending)
    seconds = estimate(task, np.maximum(integers(files["size"])[pending], 0))
    with placed(task, cluster, seconds.sum()) as here:
        cuts = _cuts(seconds, cluster.width(), partition_size, task.store.location.is_local)
        partitions: Iterable[pa.Table] = (
            _addressed(task, files, r) for r in np.split(pending, cuts)
        )
        with cluster.monitor.progress("Indexing", len(pending)) as advance:
            if here:  # What hangs here goes on to workers, which can be ended.
                with announced(task, cluster, here) as told, lone_threads():
                    partitions = _Run(told, cluster, advance, computed).some(partitions, here=True)
            if partitions:
                with announced(task, cluster, here=False) as told:
                    _Run(told, cluster, advance, computed).all(partitions)


def estimate(task: Task, sizes: Array) -> Array:
    """The rough seconds that files of these sizes take."""
    describing = sum(feature.milliseconds for feature in task.features)
    return np.asarray((describing + 0.3 + sizes / 80_000) / 1000 + task.source.latency)


@contextmanager
def placed(task: Task, cluster: Cluster, seconds: float) -> Iterator[bool]:
    """Whether work of this length runs in this process. If not, the cluster is sized for it."""
    mark(task.store)
    # A run that died in its own process left its beacon. Workers can outlive the same cause.
    casualties = work_files(task.store, ".here")
    if not (here := cluster.stays_here(seconds < _SMALL_SECONDS and not casualties)):
        for feature in task.features:
            if feature.descriptor.workers and (most := feature.descriptor.workers()):
                cluster.prefer(most)
    yield here
    task.store.delete(casualties)


def _addressed(task: Task, files: pa.Table, rows: Array) -> pa.Table:
    files = files.select(FILES.names).take(rows)
    if task.source.are_trees:
        return files
    addresses = [file.address for file in task.source.locate(files)]
    return files.append_column("address", pa.array(addresses, pa.string()))


@contextmanager
def announced(task: Task, cluster: Cluster, here: bool) -> Iterator[Task]:
    """The task with a beacon, which is in the store for as long as the run wants results."""
    beacon = f"work/{new_name()}.{'here' if here else 'away'}"
    source = task.source if here else task.source.shared_among(cluster.width())
    task.store.write({beacon: b"running\n"})
    running.add(beacon)
    try:
        yield replace(task, beacon=beacon, source=source)
    finally:
        running.discard(beacon)
        task.store.delete([beacon])


def _cuts(seconds: Array, width: int, size: int | None, local: bool) -> Array:
    """Where partitions start: several for each worker, and none too long to lose.

    Unless the store is `local`, each costs several round trips, so it is longer.
    """
    if size:
        return np.arange(size, len(seconds), size)
    each = 8 if local else np.clip(seconds.sum() // (width * _REMOTE_SECONDS), 1, 8)
    share = np.clip(seconds.sum() / (each * width), 0.2, _PARTITION_SECONDS)
    most = np.clip(len(seconds) // 1024 if local else np.inf, *_PARTITION_FILES)
    filled = np.cumsum(np.maximum(seconds / share, 1 / most))
    return np.flatnonzero(np.diff(np.ceil(filled))) + 1


@dataclass
class _Run:
    task: Task
    cluster: Cluster
    advance: Callable[[int], None]
    computed: Computed
    stalled: list[str] = field(default_factory=list)

    def all(self, partitions: Iterable[pa.Table]) -> None:
        suspects = []
        while lost := self.some(partitions):
            self._check_workers()
            suspects += [files for files in lost if len(files) == 1]
            partitions = [part for files in lost if len(files) > 1 for part in _split(files)]
        # Alone, with nothing else in flight, and time after time: not bad luck.
        for files in suspects:
            if all(self.some([files]) for _ in range(_DEATHS)):
                self._check_workers()
                reason = f"crashed or hung a worker {_DEATHS} times in a row"
                self.computed.receipts.append(record_skip(self.task, files, reason))
                self.advance(1)

    def some(self, partitions: Iterable[pa.Table], here: bool = False) -> list[pa.Table]:
        """Run partitions, and return those whose worker died."""
        lost = []
        for files, done in self.cluster.attempt(
            compute_partition, self.task, partitions, here=here
        ):
            if isinstance(done, WorkerDied):
                lost.append(files)
                continue
            self.stalled += done.stalled
            check_stalls(self.task.source, self.stalled)
            if not here:
                self._check_sight(files, done)
            self.computed.add(done)
            self.advance(len(files))
        return lost

    def _check_workers(self) -> None:
        """Fail if workers die with no image at all, since then no image is to blame."""
        list(self.cluster.map(rehearse, self.task, [None], here=False))

    def _check_sight(self, files: pa.Table, done: Done) -> None:
        """Fail if a worker could read none of its files, though the driver can."""
        rows = done.receipt.rows
        failed = np.flatnonzero(flags(rows["retry"]))
        if len(failed) and rows["content"].null_count == len(rows) and not done.stalled:
            (file,), reason = as_wanted(files.take(failed[:1])), rows["reason"][failed[0]].as_py()
            if (file.address or "").startswith("http"):  # Hosts come and go by themselves.
                return
            if isinstance(read_one(self.task.source, file, self.task.timeout), bytes):
                raise CbirError(
                    f"A worker on {done.host} cannot see the source {self.task.source}: "
                    f"{file.path} {reason}.\nGive the workers its mount or its credentials."
                )


def _split(files: pa.Table) -> Iterator[pa.Table]:
    return map(files.take, np.array_split(np.arange(len(files)), min(len(files), 8)))

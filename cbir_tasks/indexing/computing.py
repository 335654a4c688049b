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
from ..store.commits import mark
from ..store.receipts import Receipt, work_files
from .partition import Done, Task, compute_partition, record_skip, rehearse, running
from .reading import check_stalls, read_one

_SMALL_SECONDS = 8
_PARTITION_SECONDS = 60
_PARTITION_FILES = 512, 2048
"""The most files of a partition. It rises for a run of millions, to spare the scheduler."""
_DEATHS = 3


@dataclass
class Computed:
    receipts: list[Receipt] = field(default_factory=list)
    decoded: int = 0


def compute(
    task: Task,
    files: pa.Table,
    pending: Array,
    cluster: Cluster,
    partition_size: int | None,
    computed: Computed,
) -> None:
    """Index the pending rows of `files`. Each of them ends up in one receipt of `computed`."""
    if computed.receipts:  # From an earlier try, which a passing fault ended.
        done = pa.concat_tables(receipt.rows.select(["path"]) for receipt in computed.receipts)
        pending = pending[~flags(pc.is_in(files["path"].take(pending), done["path"]))]
    if not len(pending):
        return
    sizes = np.maximum(integers(files["size"])[pending], 0)
    describing = sum(feature.milliseconds for feature in task.features)
    seconds = (describing + 0.3 + sizes / 80_000) / 1000 + task.source.latency
    mark(task.store)
    # A run that died in its own process left its beacon. Workers can outlive the same cause.
    casualties = work_files(task.store, ".here")
    here = cluster.stays_here(seconds.sum() < _SMALL_SECONDS and not casualties)
    if not here:
        for feature in task.features:
            if feature.descriptor.workers and (most := feature.descriptor.workers()):
                cluster.prefer(most)
    cuts = _cuts(seconds, cluster.width(), partition_size)
    partitions: Iterable[pa.Table] = (files.take(rows) for rows in np.split(pending, cuts))
    with cluster.monitor.progress("Indexing", len(pending)) as advance:
        if here:  # What hangs here goes on to workers, which can be ended.
            with _announced(task, "here") as announced, lone_threads():
                partitions = _Run(announced, cluster, advance, computed).some(partitions, here=True)
        if partitions:
            with _announced(task, "away") as announced:
                _Run(announced, cluster, advance, computed).all(partitions)
    task.store.delete(casualties)


@contextmanager
def _announced(task: Task, where: str) -> Iterator[Task]:
    """The task with a beacon, which is in the store for as long as the run wants results."""
    beacon = f"work/{new_name()}.{where}"
    task.store.write({beacon: b"running\n"})
    running.add(beacon)
    try:
        yield replace(task, beacon=beacon)
    finally:
        running.discard(beacon)
        task.store.delete([beacon])


def _cuts(seconds: Array, width: int, size: int | None) -> Array:
    """Where partitions start: several for each worker, and none too long to lose."""
    if size:
        return np.arange(size, len(seconds), size)
    share = np.clip(seconds.sum() / (8 * width), 0.2, _PARTITION_SECONDS)
    most = np.clip(len(seconds) // 1024, *_PARTITION_FILES)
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
                self._check_sight(done)
            self.computed.receipts.append(done.receipt)
            self.computed.decoded += done.decoded
            self.advance(len(files))
        return lost

    def _check_workers(self) -> None:
        """Fail if workers die with no image at all, since then no image is to blame."""
        list(self.cluster.map(rehearse, self.task, [None], here=False))

    def _check_sight(self, done: Done) -> None:
        """Fail if a worker could read none of its files, though the driver can."""
        rows = done.receipt.rows
        failed = rows.filter(flags(rows["retry"]))
        if len(failed) and rows["content"].null_count == len(rows) and not done.stalled:
            path, reason = failed["path"][0].as_py(), failed["reason"][0].as_py()
            if isinstance(read_one(self.task.source, path, 0, self.task.timeout), bytes):
                raise CbirError(
                    f"A worker on {done.host} cannot see the source {self.task.source}: {path} "
                    f"{reason}.\nGive the workers its mount or its credentials."
                )


def _split(files: pa.Table) -> Iterator[pa.Table]:
    return map(files.take, np.array_split(np.arange(len(files)), min(len(files), 8)))

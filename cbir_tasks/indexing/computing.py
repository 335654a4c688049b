"""Split pending files into partitions, run them, and find any file that kills a worker."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..arrays import Array
from ..cluster import Cluster, WorkerDied
from ..columns import flags, integers
from ..errors import CbirError
from ..store.commits import mark
from ..store.files import new_name
from ..store.receipts import Receipt, work_files
from .partition import Done, Task, attempt_read, compute_partition, record_skip

_SMALL_SECONDS = 8
_PARTITION_FILES, _PARTITION_SECONDS = 512, 60
_DEATHS = 3


@dataclass
class Computed:
    receipts: list[Receipt] = field(default_factory=list)
    decoded: int = 0


def compute(
    task: Task, files: pa.Table, pending: Array, cluster: Cluster, partition_size: int | None
) -> Computed:
    """Index the pending rows of `files`. Each of them ends up in one receipt."""
    sizes = np.maximum(integers(files["size"])[pending], 0)
    describing = sum(feature.descriptor.milliseconds for feature in task.features)
    seconds = (describing + 0.3 + sizes / 80_000 + (0 if task.source.is_local else 2)) / 1000
    mark(task.store)
    # A run that died in its own process left its beacon. Workers can outlive the same cause.
    casualties = work_files(task.store, ".here")
    here = cluster.stays_here(seconds.sum() < _SMALL_SECONDS and not casualties)
    if not here:
        for feature in task.features:
            if feature.descriptor.workers and (most := feature.descriptor.workers()):
                cluster.prefer(most)
    task = replace(task, beacon=f"work/{new_name()}.{'here' if here else 'away'}")
    task.store.write({task.beacon: b"running\n"})
    try:
        with cluster.monitor.progress("Indexing", len(pending)) as advance:
            run = _Run(task, cluster, advance)
            cuts = _cuts(seconds, cluster.width(), partition_size)
            run.all((files.take(rows) for rows in np.split(pending, cuts)), here)
    finally:
        task.store.delete([task.beacon])
    task.store.delete(casualties)
    return run.computed


def _cuts(seconds: Array, width: int, size: int | None) -> Array:
    """Where partitions start: several for each worker, and none too long to lose."""
    if size:
        return np.arange(size, len(seconds), size)
    share = np.clip(seconds.sum() / (8 * width), 0.2, _PARTITION_SECONDS)
    filled = np.cumsum(np.maximum(seconds / share, 1 / _PARTITION_FILES))
    return np.flatnonzero(np.diff(np.ceil(filled))) + 1


@dataclass
class _Run:
    task: Task
    cluster: Cluster
    advance: Callable[[int], None]
    computed: Computed = field(default_factory=Computed)

    def all(self, partitions: Iterable[pa.Table], here: bool) -> None:
        suspects = []
        while lost := self._some(partitions, here):
            here = False
            self._check_workers()
            suspects += [files for files in lost if len(files) == 1]
            partitions = [part for files in lost if len(files) > 1 for part in _split(files)]
        # Alone, with nothing else in flight, and time after time: not bad luck.
        for files in suspects:
            if all(self._some([files], here=False) for _ in range(_DEATHS)):
                self._check_workers()
                reason = f"crashed or hung a worker {_DEATHS} times in a row"
                self.computed.receipts.append(record_skip(self.task, files, reason))
                self.advance(1)

    def _some(self, partitions: Iterable[pa.Table], here: bool) -> list[pa.Table]:
        """Run partitions, and return those whose worker died."""
        lost = []
        for files, done in self.cluster.attempt(
            compute_partition, self.task, partitions, here=here
        ):
            if isinstance(done, WorkerDied):
                lost.append(files)
                continue
            if self.cluster.remote:
                self._check_sight(done)
            self.computed.receipts.append(done.receipt)
            self.computed.decoded += done.decoded
            self.advance(len(files))
        return lost

    def _check_workers(self) -> None:
        """Fail if workers die with no image at all, since then no image is to blame."""
        nothing = [pa.table({name: [] for name in ("path", "size", "modified", "etag")})]
        for _, done in self.cluster.map(compute_partition, self.task, nothing, here=False):
            self.task.store.delete([done.receipt.name])

    def _check_sight(self, done: Done) -> None:
        """Fail if a worker could read none of its files, though the driver can."""
        rows = done.receipt.rows
        failed = rows.filter(flags(rows["retry"]))
        if len(failed) and rows["content"].null_count == len(rows):
            path, reason = failed["path"][0].as_py(), failed["reason"][0].as_py()
            if isinstance(attempt_read(self.task.source, path), bytes):
                raise CbirError(
                    f"A worker on {done.host} cannot see the source {self.task.source}: {path} "
                    f"{reason}.\nGive the workers its mount or its credentials."
                )


def _split(files: pa.Table) -> Iterator[pa.Table]:
    return map(files.take, np.array_split(np.arange(len(files)), min(len(files), 8)))

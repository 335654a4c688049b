"""The images of one or two snapshots, and how work on their files is shared out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..files.columns import encode, integers
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..store.snapshot import Snapshot
from .confirming import Clump, Verdict
from .disk import File, is_online
from .pairs import Pairs

_TASK_PIXELS, _TASK_FILES = 100_000_000, 128
_SMALL_PIXELS = 2e10
"""A few minutes of one core. Below it, threads finish before worker processes pay off."""


class Library:
    """The rows of a second snapshot are numbered after those of the first."""

    def __init__(self, snapshots: Sequence[Snapshot], cluster: Cluster) -> None:
        self.snapshots, self.cluster = snapshots, cluster
        names = "path", "content", "size", "modified", "width", "height", "etag"
        table = pa.concat_tables(each.columns(*names) for each in snapshots).combine_chunks()
        self._table = table.set_column(3, "modified", table["modified"].cast(pa.int64()))
        self.count, self.own = len(table), snapshots[0].manifest.images
        self._pixels = integers(table["width"]) * integers(table["height"])
        contents, rows = encode(table["content"])[0], np.arange(self.count)
        contents = np.where(contents < 0, self.count + rows, contents)
        self.twins = _firsts(contents)
        """For each row, the first that had the same bytes when it was indexed."""
        # One file of a store stands for all its twins, or they would fill each other's candidates.
        self.distinct = _firsts(2 * contents + (rows >= self.own)) == rows
        self.online = list(map(is_online, snapshots))
        for snapshot, online in zip(snapshots, self.online, strict=True):
            if not online and snapshot.manifest.sources and snapshot.manifest.images:
                cluster.monitor.note(
                    f"Cannot read {snapshot.sources}, so its copies are unconfirmed."
                )

    def files(self, rows: Array) -> list[File]:
        columns = (column.to_pylist() for column in self._table.take(rows).columns)
        sources, files = [s.sources if s.manifest.sources else None for s in self.snapshots], []
        for row, path, *known in zip(rows.tolist(), *columns, strict=True):
            foreign = row >= self.own
            files.append(File(row, sources[foreign], path, foreign, *known))
            if not self.online[foreign]:
                files[-1].fault = "the source cannot be read" if sources[foreign] else "no file"
        return files

    def map_files[Result](
        self, name: str, work: Callable[[None, list[File]], Result], rows: Array
    ) -> Iterator[Result]:
        """The results of `work` on these files, a batch at a time."""
        cuts = self._batches(rows, np.arange(len(rows)))
        batches = (self.files(rows[start:stop]) for start, stop in pairwise([*cuts, len(rows)]))
        with self.cluster.monitor.progress(name, len(rows)) as advance:
            for files, result in self.cluster.map(work, None, batches, here=self._here(rows)):
                advance(len(files))
                yield result

    def judge(
        self, name: str, work: Callable[[None, list[Clump]], list[Verdict]], pairs: Pairs
    ) -> list[Verdict]:
        """The verdicts of `work` on each clump that the pairs join."""
        labels, rows = pairs.components(self.count), np.union1d(pairs.lefts, pairs.rights)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        pairs = pairs.only(np.argsort(labels[pairs.lefts], kind="stable"))
        clumps, starts = np.unique(labels[rows], return_index=True)
        ends = np.c_[pairs.lefts, pairs.rights]
        row_cuts = [*starts.tolist(), len(rows)]
        pair_cuts = [*np.searchsorted(labels[pairs.lefts], clumps).tolist(), len(ends)]

        def batch(first: int, last: int) -> list[Clump]:
            files, start = self.files(rows[row_cuts[first] : row_cuts[last]]), row_cuts[first]
            return [
                Clump(
                    files[row_cuts[n] - start : row_cuts[n + 1] - start],
                    ends[pair_cuts[n] : pair_cuts[n + 1]].tolist(),
                )
                for n in range(first, last)
            ]

        batches = (batch(*span) for span in pairwise([*self._batches(rows, starts), len(clumps)]))
        verdicts = []
        with self.cluster.monitor.progress(name, len(rows)) as advance:
            for done, found in self.cluster.map(work, None, batches, here=self._here(rows)):
                advance(sum(len(clump.files) for clump in done))
                verdicts += found
        return verdicts

    def _batches(self, rows: Array, starts: Array) -> list[int]:
        """Which of the runs of rows that begin at `starts` also begin a task."""
        shares = np.maximum(self._pixels[rows] / _TASK_PIXELS, 1 / _TASK_FILES)
        tasks = (np.cumsum(shares) - shares)[starts].astype(np.int64)
        return list(np.flatnonzero(np.diff(tasks, prepend=-1)).tolist())

    def _here(self, rows: Array) -> bool:
        small = self._pixels[rows].sum() < _SMALL_PIXELS
        return not (len(rows) and any(self.online)) or self.cluster.stays_here(small)


def _firsts(values: Array) -> Array:
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(firsts[inverse])

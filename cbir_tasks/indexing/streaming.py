"""Describe a shard's images while it is scanned, so that it is read only once."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from ..descriptors.declaration import DescriptorError
from ..errors import CbirError
from ..runtime.errands import Stalled
from ..runtime.threads import in_background, unless_stalled
from ..runtime.watchdog import Watch, WorkerDied
from ..sources.combined import Sources
from ..sources.listing import File, Listing, Shard, tabulate
from ..sources.source import Patterns, Wanted
from .partition import watched
from .results import Results, write_results
from .task import Done, Task
from .work import Work

if TYPE_CHECKING:
    from ..sources.shards.scan import Scan

Image = tuple[File, bytes]

_BATCH_BYTES, _BATCH_MEMBERS = 2**23, 512
_RECEIPT_FILES, _RECEIPT_SECONDS = 2048, 60


def scan_and_compute(
    task: Task, shard: Shard, patterns: Patterns
) -> tuple[Listing, list[Done]] | WorkerDied:
    """On a worker: the shard's listing, and a receipt for each stretch of the images it passed."""

    def run(watch: Watch) -> tuple[Listing, list[Done]]:
        scan, finished = task.source.scan(shard, patterns), []
        images = chain.from_iterable(batches(scan, task.timeout))
        while first := next(images, None):
            stretch = _for_a_while(chain([first], images))
            if not (results := _compute(task, watch, stretch)):
                deque(images, maxlen=0)
                break
            finished.append(write_results(task, [results]))
        return scan.listing(), finished

    return watched(task, run)


def scan_only(source: Sources, shard: Shard, patterns: Patterns, timeout: float) -> Listing:
    deque(batches(scan := source.scan(shard, patterns), timeout), maxlen=0)
    return scan.listing()


def compute_batch(task: Task, images: list[Image]) -> Results | WorkerDied | None:
    """For one of the `batches` that the driver hands out, if shards are too few to go around."""
    return watched(task, lambda watch: _compute(task, watch, images))


def write_pooled(task: Task, results: Iterable[Results]) -> Iterator[Done]:
    """Many batches make one receipt, since a batch may have only two or three large photos."""
    parts, count, deadline = [], 0, time.monotonic() + _RECEIPT_SECONDS
    for part in results:
        parts.append(part)
        count += len(part.files)
        if count >= _RECEIPT_FILES or time.monotonic() > deadline:
            yield write_results(task, parts)
            parts, count, deadline = [], 0, time.monotonic() + _RECEIPT_SECONDS
    if parts:
        yield write_results(task, parts)


def batches(scan: Scan, timeout: float) -> Iterator[list[Image]]:
    """The images, a few megabytes at a time, while the next are read."""

    def read() -> Iterator[list[Image]]:
        """It also answers when it has only passed other members, so as not to be given up."""
        batch, size = [], 0
        for number, image in enumerate(scan.images(), 1):
            if image:
                batch.append(image)
                size += len(image[1])
            if size >= _BATCH_BYTES or number % _BATCH_MEMBERS == 0:
                yield batch
                batch, size = [], 0
        yield batch

    try:
        yield from filter(None, unless_stalled(in_background(read()), timeout))
    except Stalled as error:
        scan.give_up(error)


def _for_a_while(images: Iterator[Image]) -> Iterator[Image]:
    """As many as make a partition, which is not too long to lose."""
    deadline = time.monotonic() + _RECEIPT_SECONDS
    for image in islice(images, _RECEIPT_FILES):
        yield image
        if time.monotonic() > deadline:
            return


def _compute(task: Task, watch: Watch, images: Iterable[Image]) -> Results | None:
    """None if a descriptor works on none of them. It takes all images to tell what that means."""
    work, files = Work(task, watch), []
    for number, (file, data) in enumerate(images):
        files.append(file)
        work.add(number, Wanted(file[0], len(data), file[3]), data)
    try:
        return work.finish(tabulate(files))
    except CbirError as error:
        if isinstance(error.__cause__, DescriptorError):
            return None
        raise

"""Compute one partition: read its files, and have them described."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import CbirError
from ..files.cache import cached
from ..files.locations import why
from ..kernels.arrays import Array
from ..recipes.model import Feature
from ..runtime.errands import Stalled
from ..runtime.threads import lone_threads
from ..runtime.version import code_version
from ..runtime.watchdog import Watch, WorkerDied
from ..runtime.worker import this_process
from ..sources.limits import too_large
from ..sources.source import Wanted
from ..store.receipts import Receipt, write_receipt
from .reading import check_stalls, read_each
from .results import receipt_rows, write_results
from .task import Done, Task, origin_of
from .work import Work

_PAUSES = (0.2, 1.0, None)


running: set[str] = set()
"""The beacons of the runs that this process drives. Its own threads stop when theirs is gone."""


def compute_partition(task: Task, files: pa.Table) -> Done | WorkerDied:
    """Index these rows of a listing, which may have an `address`. It is safe to run twice."""

    def run(watch: Watch) -> Done:
        work = Work(task, watch)
        stalled = _read_into(work, as_wanted(files))
        return write_results(task, [work.finish(files)], stalled)

    return watched(task, run)


def as_wanted(files: pa.Table) -> list[Wanted]:
    sizes = (size or 0 for size in files["size"].to_pylist())
    addresses = [files["address"].to_pylist()] if "address" in files.column_names else []
    return list(map(Wanted, files["path"].to_pylist(), sizes, *addresses, strict=True))


def _read_into(work: Work, files: Sequence[Wanted]) -> list[str]:
    """Give it each file, after retries, or else the reason. Return the paths of reads that hung."""
    source, left, stalled = work.task.source, [], []
    for number, file in enumerate(files):
        if reason := too_large(file.size):
            work.fail(number, reason, retry=False)
        else:
            left.append(number)
    for pause in _PAUSES:
        asked, left = left, []
        # The reads have no name here, so that a fault's traceback does not keep their threads.
        for place, data in enumerate(
            read_each(source, [files[n] for n in asked], work.task.timeout)
        ):
            number = asked[place]
            if isinstance(data, bytes):
                work.add(number, files[number], data)
                continue
            work.fail(number, f"cannot be read: {why(data)}")
            if isinstance(data, Stalled):
                stalled.append(files[number].path)
                check_stalls(source, stalled)
            elif not isinstance(data, FileNotFoundError | PermissionError):
                left.append(number)
        if not left or pause is None:
            break
        time.sleep(pause)
    return stalled


def rehearse(task: Task, _: object) -> WorkerDied | None:
    """Describe a made-up picture, to learn whether workers die with no image to blame."""
    from ..recipes.describing import describe

    def work(watch: Watch) -> None:
        with watch.limit(1), suppress(CbirError):
            describe(_noise(), task.features)

    return watched(task, work)


def watched[Result](task: Task, work: Callable[[Watch], Result]) -> Result | WorkerDied:
    away = task.driver != this_process()  # Then this is a local cluster's worker, or a deputy.
    if away:
        _check_store(task)
    warm_up(task.features)
    watch = Watch(task.timeout, expendable=away)
    with lone_threads():
        return watch.run(lambda: work(watch), task.batch, lambda: away or task.beacon in running)


def _noise() -> Array:
    return np.random.default_rng(0).integers(0, 256, (256, 384, 3), np.uint8)


def record_skip(task: Task, files: pa.Table, reason: str) -> Receipt:
    rows = receipt_rows(files, [{"reason": reason}], [])
    return write_receipt(task.store, rows, {}, origin_of(task.source, task.features))


def warm_up(features: Sequence[Feature]) -> None:
    """Load models and kernels. Where kernels must be compiled, one process does it for all."""
    from ..recipes.describing import describe

    if cold := [feature for feature in features if feature.fingerprint not in _warm]:
        pixels = _noise()
        key = xxhash.xxh3_64_hexdigest(
            repr([code_version(), *(f.fingerprint for f in cold)]).encode()
        )
        compiled = [feature for feature in cold if isinstance(feature.descriptor.target, str)]
        cached(f"kernels-{key}", lambda _: describe(pixels, compiled))
        describe(pixels, compiled)
        _warm.update(feature.fingerprint for feature in cold)


_warm: set[str] = set()


def _check_store(task: Task) -> None:
    try:
        task.store.read(task.beacon)
    except OSError as error:
        raise CbirError(
            f"A worker on {socket.gethostname()} cannot see the store {task.store.location}: "
            f"{why(error)}.\nGive the workers its mount or its credentials."
        ) from None

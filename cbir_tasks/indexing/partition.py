"""Compute one partition: read its files, describe the new contents, write segments."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import xxhash

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError, CbirError
from ..files.cache import cached
from ..files.locations import why
from ..files.names import to_text
from ..files.storage import Files
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..recipes.model import Feature
from ..runtime.errands import Stalled
from ..runtime.threads import lone_threads
from ..runtime.version import code_version
from ..runtime.watchdog import Watch, WorkerDied
from ..runtime.worker import Process, this_process
from ..sources.limits import too_large
from ..sources.source import Source
from ..store.catalog import CATALOG
from ..store.manifest import StoredFeature
from ..store.receipts import Receipt, write_receipt
from ..store.segments import encode_segment
from .blaming import Witness, works
from .reading import check_stalls, read_each

Result = TypeVar("Result")
Row = dict[str, Any]
_PAUSES = (0.2, 1.0, None)


def origin_of(source: Source, blamed: Iterable[Feature] = ()) -> str:
    """What a receipt's rows depend on. A crash or a descriptor's fault depends on features too."""
    fingerprints = sorted(feature.fingerprint for feature in blamed)
    return " ".join([str(DECODER_VERSION), *fingerprints, to_text(str(source))])


@dataclass(frozen=True)
class Task:
    """What all partitions of a run share."""

    source: Source
    store: Files
    features: Sequence[Feature]
    contents: Array
    """Sorted hashes of contents that the store has seen."""
    has: Array
    """For each of them, which of the features are stored."""
    timeout: float
    """Seconds that one image may take, and that a read may be silent."""
    beacon: str = ""
    """A file that the driver wrote, by which a worker knows that it sees the same store."""
    driver: Process = field(default_factory=this_process)
    witnesses: Sequence[Witness] = ()

    @property
    def batch(self) -> int:
        """How many images are described at once."""
        return max([1, *(feature.descriptor.batch for feature in self.features)])


@dataclass(frozen=True)
class Done:
    receipt: Receipt
    decoded: int
    stalled: Sequence[str]
    """The paths whose reads were given up."""
    host: str = field(default_factory=socket.gethostname)


running: set[str] = set()
"""The beacons of the runs that this process drives. Its own threads stop when theirs is gone."""


def compute_partition(task: Task, files: pa.Table) -> Done | WorkerDied:
    """Index these rows of a listing. It is safe to run twice."""
    return _watched(task, lambda watch: _Work(task, files, watch).run())


def rehearse(task: Task, _: object) -> WorkerDied | None:
    """Describe a made-up picture, to learn whether workers die with no image to blame."""
    from ..recipes.describing import describe

    def work(watch: Watch) -> None:
        with watch.limit(1), suppress(CbirError):
            describe(_noise(), task.features)

    return _watched(task, work)


def _watched(task: Task, work: Callable[[Watch], Result]) -> Result | WorkerDied:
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
    rows = _table(files, [{"reason": reason}], [])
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


class _Work:
    def __init__(self, task: Task, files: pa.Table, watch: Watch) -> None:
        self.task, self.files, self.watch = task, files, watch
        self.paths: list[str] = files["path"].to_pylist()
        self.sizes = [size or 0 for size in files["size"].to_pylist()]
        self.rows: list[Row] = [{} for _ in self.paths]
        self.values: dict[str, list[Array]] = {f.fingerprint: [] for f in task.features}
        self.stalled: list[str] = []
        self.faults: dict[int, tuple[Feature, DescriptorError]] = {}

    def run(self) -> Done:
        from ..descriptors.tile import Tile
        from ..images.decoding import decode

        batch = self.task.batch
        waiting: list[tuple[int, Tile, Sequence[Feature]]] = []
        decoded: set[bytes] = set()
        for number, data in self._contents():
            row = self.rows[number] = {"content": xxhash.xxh3_128_digest(data)}
            lacking = self._lacking(row["content"])
            if not lacking or row["content"] in decoded:
                continue
            try:
                with self.watch.limit(1):
                    pixels, row["width"], row["height"] = decode(data)
            except BadImageError as error:
                self.rows[number] = {"reason": str(error)}
            except MemoryError:
                self.rows[number] = {"reason": "too little memory to decode it", "retry": True}
            else:
                decoded.add(row["content"])
                waiting.append((number, Tile(pixels), lacking))
                if len(waiting) == batch:
                    self._describe(waiting)
        self._describe(waiting)
        self._skip_faulty()
        return Done(self._write(), len(decoded) - len(self.faults), self.stalled)

    def _contents(self) -> Iterator[tuple[int, bytes]]:
        """The files that can be read, after retries. The others get their reason."""
        source, left = self.task.source, []
        for number, size in enumerate(self.sizes):
            if reason := too_large(size):
                self.rows[number] = {"reason": reason}
            else:
                left.append(number)

        for pause in _PAUSES:
            asked, left = left, []
            paths = [self.paths[number] for number in asked]
            results = read_each(source, paths, [self.sizes[n] for n in asked], self.task.timeout)
            for number, data in zip(asked, results, strict=True):
                if isinstance(data, bytes):
                    yield number, data
                else:
                    self.rows[number] = {"reason": f"cannot be read: {why(data)}", "retry": True}
                    if isinstance(data, Stalled):
                        self.stalled.append(self.paths[number])
                        check_stalls(source, self.stalled)
                    elif not isinstance(data, FileNotFoundError | PermissionError):
                        left.append(number)
            if not left or pause is None:
                return
            time.sleep(pause)

    def _lacking(self, content: bytes) -> Sequence[Feature]:
        contents, features = self.task.contents, self.task.features
        if len(contents):
            place = int(contents.searchsorted(np.void(content)))
            if place < len(contents) and contents[place].tobytes() == content:
                return [f for f, has in zip(features, self.task.has[place], strict=True) if not has]
        return features

    def _describe(self, waiting: list[tuple[int, Any, Sequence[Feature]]]) -> None:
        from ..recipes.describing import describe_each

        for feature in self.task.features:
            chosen = {
                number: image
                for number, image, lacking in waiting
                if any(f is feature for f in lacking) and number not in self.faults
            }
            if not chosen:
                continue
            results = describe_each(list(chosen.values()), feature, self.watch.limit)
            values = self.values[feature.fingerprint]
            for number, result in zip(chosen, results, strict=True):
                if isinstance(result, DescriptorError):
                    if self.faults:  # One traceback is enough, and each holds on to pixels.
                        result = DescriptorError(result.name, result.fault)
                    self.faults[number] = feature, result
                    continue
                self.rows[number][feature.fingerprint] = len(values)
                values.append(result)
                check_shape(feature.descriptor.name, result.shape, values[0].shape)
        waiting.clear()

    def _skip_faulty(self) -> None:
        """Skip the images that a descriptor failed on, provided that it still works on another."""
        task, proven = self.task, set()
        for number, (feature, error) in self.faults.items():
            if (key := feature.fingerprint) in proven:
                continue
            own = [(self.paths[n], self.sizes[n]) for n, row in enumerate(self.rows) if key in row]
            witnesses = [*own[-1:], *task.witnesses]
            if not works(feature, task.source, witnesses, self.watch, task.timeout):
                raise CbirError(
                    f"{error} The image was {self.paths[number]}, and it works on no other that "
                    "was tried, so nothing was changed."
                ) from error
            proven.add(key)
        # By content, since of several copies only the first was described.
        reasons = {self.rows[n]["content"]: error.reason for n, (_, error) in self.faults.items()}
        for number, row in enumerate(self.rows):
            if reason := reasons.get(row.get("content")):
                self.rows[number] = {"reason": reason}

    def _write(self) -> Receipt:
        stored: dict[str, StoredFeature] = {}
        contents: dict[str, bytes] = {}
        for feature in self.task.features:
            if values := self.values[feature.fingerprint]:
                segment, encoded = encode_segment(feature.fingerprint, np.array(values))
                contents |= encoded
                stored[feature.fingerprint] = StoredFeature(
                    descriptor=feature.descriptor.name,
                    parameters=dict(feature.parameters),
                    shape=values[0].shape,
                    columns=feature.descriptor.column_names(feature.parameters),
                    segments=[segment],
                )
        self.task.store.write(contents)
        rows = _table(self.files, self.rows, list(stored))
        origin = origin_of(self.task.source, self.task.features if self.faults else ())
        return write_receipt(self.task.store, rows, stored, origin)


def check_shape(descriptor: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise CbirError(
            f"Descriptor {descriptor} gave {shape} tiles and values, and before that {expected}. "
            "It must give as many for every image; if its code changed, raise its version."
        )


def _table(files: pa.Table, rows: list[Row], fingerprints: list[str]) -> pa.Table:
    fields = [*list(CATALOG)[files.num_columns :], *(pa.field(f, pa.int64()) for f in fingerprints)]
    for column in fields:
        files = files.append_column(
            column, pa.array([r.get(column.name) for r in rows], column.type)
        )
    return files


def _check_store(task: Task) -> None:
    try:
        task.store.read(task.beacon)
    except OSError as error:
        raise CbirError(
            f"A worker on {socket.gethostname()} cannot see the store {task.store.location}: "
            f"{why(error)}.\nGive the workers its mount or its credentials."
        ) from None

"""Describe the new contents among some files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError, CbirError
from ..files.columns import put
from ..kernels.arrays import Array
from ..recipes.model import Feature
from ..runtime.watchdog import Watch
from ..sources.source import Wanted
from ..store.catalog import PICTURE
from .blaming import works
from .results import Results, Row, check_shape
from .task import Task


class Work:
    """Files are known by their numbers in the table that `finish` is given."""

    def __init__(self, task: Task, watch: Watch) -> None:
        self.task, self.watch = task, watch
        self.files: dict[int, Wanted] = {}
        self.rows: dict[int, Row] = {}
        self.values: dict[str, list[Array]] = {f.fingerprint: [] for f in task.features}
        self.faults: dict[int, tuple[Feature, DescriptorError]] = {}
        self._waiting: list[tuple[int, Any, Sequence[Feature]]] = []
        self._decoded: set[bytes] = set()
        self._described = 0

    def add(self, number: int, file: Wanted, data: bytes) -> None:
        """Take a file in. Its bytes are not kept."""
        content, features = xxhash.xxh3_128_digest(data), self.task.features
        self.files[number], self.rows[number] = file._replace(size=len(data)), {"content": content}
        *has, current = self.task.known.about(content).tolist()
        if content in self._decoded or (current and all(has)):
            return
        lacking = [feature for feature, stored in zip(features, has, strict=True) if not stored]
        try:
            with self.watch.limit(1):
                self._decode(number, data, lacking, doubtful=any(has) and not current)
        except BadImageError as error:
            self.rows[number] = {"reason": str(error)}
        except MemoryError:
            self.fail(number, "too little memory to decode it")
        if len(self._waiting) == self.task.batch:
            self._describe()

    def fail(self, number: int, reason: str, retry: bool = True) -> None:
        self.rows[number] = {"reason": reason, "retry": retry or None}

    def finish(self, files: pa.Table) -> Results:
        self._describe()
        self._skip_faulty()
        if files["size"].null_count:  # As of a URL.
            sizes = [self.files[n].size if n in self.files else None for n in range(len(files))]
            files = put(files, "size", pc.coalesce(files["size"], pa.array(sizes, pa.int64())))
        rows = [self.rows[number] for number in range(len(files))]
        values = {key: np.array(each) for key, each in self.values.items() if each}
        return Results(files, rows, values, self._described - len(self.faults), bool(self.faults))

    def _decode(self, number: int, data: bytes, lacking: Sequence[Feature], doubtful: bool) -> None:
        """The stored features of a `doubtful` content are from an earlier decoder."""
        from ..descriptors.tile import Tile
        from ..images.decoding import decode
        from ..images.upgrading import decoded_as_before

        picture = decode(data)
        if doubtful and not decoded_as_before(data, picture.pixels):
            lacking = self.task.features
        self.rows[number] |= {name: getattr(picture, name) for name in PICTURE.names}
        self._decoded.add(self.rows[number]["content"])
        if lacking:
            self._waiting.append((number, Tile(picture.pixels), lacking))
            self._described += 1

    def _describe(self) -> None:
        from ..recipes.describing import describe_each

        for feature in self.task.features:
            chosen = {
                number: image
                for number, image, lacking in self._waiting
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
        self._waiting.clear()

    def _skip_faulty(self) -> None:
        """Skip the images that a descriptor failed on, provided that it still works on another."""
        task, proven = self.task, set()
        for number, (feature, error) in self.faults.items():
            if (key := feature.fingerprint) in proven:
                continue
            own = [self.files[n] for n, row in self.rows.items() if key in row]
            witnesses = [*own[-1:], *task.witnesses]
            if not works(feature, task.source, witnesses, self.watch, task.timeout):
                raise CbirError(
                    f"{error} The image was {self.files[number].path}, and it works on no other "
                    "that was tried, so nothing was changed."
                ) from error
            proven.add(key)
        # By content, since of several copies only the first was described.
        reasons = {self.rows[n]["content"]: error.reason for n, (_, error) in self.faults.items()}
        for number, row in self.rows.items():
            if reason := reasons.get(row.get("content", b"")):
                self.rows[number] = {"reason": reason}

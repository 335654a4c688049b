"""Write a part of a view, and read it: mapped, or from a remote store only where it is needed."""

import mmap
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array, frozen
from ..neighbors.codes import encode_rows
from ..neighbors.exact import has_codes
from ..neighbors.parts import Part
from ..once import cached_property
from ..runtime.threads import prefetch
from ..store.manifest import ViewPart
from ..store.reading import BLOCK_BYTES, block_checksums
from .fitting import Fit
from .shelves import Shelf, write_arrays, write_bytes

_MOST_IN_RANGES = 0.25
"""Past this share of a remote part's rows, the whole of it is fetched into the cache."""


def write_part(files: Files, fit: Fit, rows: Array, versions: Array, starts: Array) -> ViewPart:
    """`starts` is where each list starts among the rows. It is empty if there are no lists."""
    rows = np.ascontiguousarray(rows, "<f4")
    codes = encode_rows(rows, fit.center) if has_codes(fit.scaling.distance) else None
    return write_part_files(files, rows, versions.astype(np.int32), starts.astype(np.int32), codes)


def write_part_files(
    files: Files, rows: Array, versions: Array, starts: Array, codes: Array | None
) -> ViewPart:
    """The files of a part of any kind, whose rows can be fetched and checked a block at a time."""
    checksums = np.array(block_checksums(rows.data.cast("B")), np.uint32)
    return ViewPart(
        count=len(rows),
        contents=write_arrays(files, versions=versions, starts=starts, checksums=checksums),
        rows=write_bytes(files, "rows", rows),
        codes=None if codes is None else write_bytes(files, "codes", codes),
    )


def slots_of(parts: Sequence[StoredPart], versions: Array) -> Array:
    """The slot of each of these versions, or -1."""
    most = max([versions.max(initial=0), *(part.versions.max() for part in parts)])
    slots, first = np.full(most + 1, -1, np.int32), 0
    for part in parts:
        slots[part.versions] = np.arange(first, first + part.count, dtype=np.int32)
        first += part.count
    return np.asarray(slots[versions])


class StoredPart(Part):
    """If it is `one_of_many`, blocks that were taken do not stay in this process's memory."""

    def __init__(self, shelf: Shelf, record: ViewPart, one_of_many: bool = False) -> None:
        contents = shelf.arrays(record.contents)
        self.versions, self.starts = contents["versions"], contents["starts"]
        self.count, self.record = record.count, record
        self._shelf, self._checksums, self._one_of_many = shelf, contents["checksums"], one_of_many
        self._fetched, self._lock = np.zeros(len(self._checksums), bool), threading.Lock()
        self.at_hand = shelf.is_at_hand(record.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredPart, (self._shelf, self.record, self._one_of_many)

    @cached_property
    def matrix(self) -> Array:
        self._data, self.at_hand = self._shelf.map(self.record.rows), True
        return self._as_rows(self._data)

    @cached_property
    def codes(self) -> Array:
        assert self.record.codes
        return frozen(np.frombuffer(self._shelf.map(self.record.codes), np.uint8), np.uint8)

    def take(self, lines: Array) -> Array:
        self.expect(lines)
        if not self.at_hand:
            return np.asarray(self._as_rows(self._ranges)[lines])
        if self._one_of_many and len(lines) >= 64:
            with suppress(AttributeError):  # It may not be mapped yet, nor on this system advised.
                self._data.obj.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        return super().take(lines)

    def expect(self, lines: Array) -> None:
        if self.at_hand:
            return
        row_bytes = self.record.rows.size // self.count
        edges = np.zeros(len(self._fetched) + 1, np.int64)
        np.add.at(edges, lines.astype(np.int64) * row_bytes // BLOCK_BYTES, 1)
        np.add.at(edges, ((lines.astype(np.int64) + 1) * row_bytes - 1) // BLOCK_BYTES + 1, -1)
        with self._lock:
            lacking = (edges.cumsum()[:-1] > 0) & ~self._fetched
            if np.mean(lacking | self._fetched) > _MOST_IN_RANGES:
                self.at_hand = len(self.matrix) > 0
            elif lacking.any():
                runs = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
                for (start, _), data in zip(
                    runs, prefetch(self._fetch, runs, 16, len), strict=True
                ):
                    self._ranges[start * BLOCK_BYTES : start * BLOCK_BYTES + len(data)] = data
                self._fetched |= lacking

    @cached_property
    def _ranges(self) -> memoryview:
        """Room for all rows. It takes memory only where blocks have been fetched."""
        return memoryview(mmap.mmap(-1, self.record.rows.size))

    def _fetch(self, run: Array) -> bytes:
        checksums = self._checksums[run[0] : run[1]].tolist()
        return self._shelf.reader.read_range(self.record.rows, int(run[0]), checksums)

    def _as_rows(self, data: memoryview) -> Array:
        return frozen(np.frombuffer(data, "<f4")).reshape(self.count, -1)

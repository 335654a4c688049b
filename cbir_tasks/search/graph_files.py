"""A neighbor graph as files of lines. A later line for an image overrides an earlier one.

Images are named by their versions, which outlast a snapshot's numbering.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array
from ..store.manifest import Blob, small_tail
from ..views.shelves import Shelf, write_bytes
from .diffusion import NEIGHBORS

GONE = -2
"""In place of a line's neighbors: the image has left the graph."""
FILE_LINES = 2**18
LINE_BYTES = 4 + 8 * NEIGHBORS


class Lines(NamedTuple):
    versions: Array
    neighbors: Array
    """`lines x NEIGHBORS`, nearest first, and padded with -1."""
    distances: Array
    """Padded with infinity."""

    @classmethod
    def blank(cls, versions: Array, neighbor: int = -1) -> Lines:
        shape = len(versions), NEIGHBORS
        return cls(versions, np.full(shape, neighbor, np.int32), np.full(shape, np.inf, np.float32))

    @classmethod
    def read(cls, data: memoryview) -> Lines:
        count, words = len(data) // LINE_BYTES, np.frombuffer(data, "<i4")
        neighbors, bits = words[count:].reshape(2, count, NEIGHBORS)
        return cls(words[:count], neighbors, bits.view("<f4"))


class Graph:
    def __init__(self, shelf: Shelf | None = None, blobs: Sequence[Blob] = ()) -> None:
        self.files = [Lines.read(shelf.map(blob)) for blob in blobs] if shelf else []
        self._firsts = np.cumsum([0, *(len(file.versions) for file in self.files)])
        most = max((file.versions.max() for file in self.files), default=0)
        self._lines = np.full(most + 2, -1, np.int32)  # The last stands for all later versions.
        for first, file in zip(self._firsts, self.files, strict=False):
            self._lines[file.versions] = np.arange(first, first + len(file.versions))

    def lines(self, versions: Array) -> Lines:
        """The line of each image, which is blank if it never had one."""
        found = Lines.blank(versions)
        for file, places, lines in self._places(versions):
            found.neighbors[places], found.distances[places] = (
                file.neighbors[lines],
                file.distances[lines],
            )
        return found

    def members(self) -> Array:
        """The ascending versions of the images that are in the graph."""
        versions = np.flatnonzero(self._lines >= 0)
        present = np.empty(len(versions), bool)
        for file, places, lines in self._places(versions):
            present[places] = file.neighbors[lines, 0] != GONE
        return np.asarray(versions[present])

    def pointing_at(self, versions: Array) -> Array:
        """The versions of the images that have one of these among their neighbors."""
        wanted, found = np.zeros(len(self._lines) + 1, bool), [np.empty(0, np.int32)]
        wanted[versions] = True
        for first, file in zip(self._firsts, self.files if len(versions) else (), strict=False):
            current = self._lines[file.versions] >= first
            current &= self._lines[file.versions] < first + len(file.versions)
            found.append(file.versions[current & wanted[file.neighbors].any(axis=1)])
        return np.concatenate(found)

    def _places(self, versions: Array) -> Iterator[tuple[Lines, Array, Array]]:
        """Each file with the places of the versions that it has, and their lines in it."""
        lines = self._lines[np.minimum(versions, len(self._lines) - 1)]
        order = np.argsort(lines)
        cuts = np.searchsorted(lines[order], self._firsts)
        for number, file in enumerate(self.files):
            if len(places := order[cuts[number] : cuts[number + 1]]):
                yield file, places, lines[places] - self._firsts[number]


def write_lines(files: Files, blocks: Iterable[Lines]) -> list[Blob]:
    """Write blocks, among which no image has two lines, to as few files as hold them."""
    blobs, held, count = [], [], 0
    for block in chain(blocks, [None]):
        if block is not None:
            held.append(block)
            count += len(block.versions)
        if count >= FILE_LINES or (block is None and count):
            versions, neighbors, distances = map(np.concatenate, zip(*held, strict=True))
            arrays = versions.astype("<i4"), neighbors.astype("<i4"), distances.view("<i4")
            blobs.append(write_bytes(files, "graph", np.concatenate([a.ravel() for a in arrays])))
            held, count = [], 0
    return blobs


def merge_files(files: Files, shelf: Shelf, blobs: list[Blob], tolerate: int) -> list[Blob]:
    """The same graph with its last, small files in one, if those are more than are tolerated."""
    kept = len(blobs) - len(small_tail(blobs))
    if len(blobs) - kept <= max(tolerate, 1):
        return blobs
    tail = Graph(shelf, blobs[kept:])
    versions = np.unique(np.concatenate([file.versions for file in tail.files]))
    blocks = np.array_split(versions, len(versions) // FILE_LINES + 1)
    return blobs[:kept] + write_lines(files, map(tail.lines, blocks))

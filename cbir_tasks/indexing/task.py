"""What the driver of an index run tells its workers, and what they answer."""

import socket
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..files.columns import flags
from ..files.storage import Files
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..recipes.model import Feature
from ..runtime.worker import Process, this_process
from ..sources.combined import Sources
from ..sources.source import Wanted
from ..store.catalog import is_current
from ..store.receipts import Receipt


@dataclass(frozen=True)
class Known:
    """Contents that a store has seen, so that a file which has one need not be described."""

    contents: Array
    """Their hashes, sorted."""
    has: Array
    """For each, which of the features are stored, and then whether today's decoder has read it."""

    @classmethod
    def of(cls, rows: pa.Table, features: Sequence[str]) -> Known:
        """From rows with `content`, `width`, `decoder`, and an address for each feature."""
        rows = rows.filter(pc.is_valid(rows["content"]))
        flat = rows["content"].combine_chunks()
        hashes = np.frombuffer(flat.buffers()[1] or b"", "V16", len(flat), 16 * flat.offset)
        contents, index = np.unique(hashes, return_inverse=True)
        has = np.zeros((len(contents), len(features) + 1), bool)
        for column, name in enumerate(features):
            has[index[flags(rows[name].is_valid())], column] = True
        has[index[is_current(rows) & flags(rows["width"].is_valid())], -1] = True
        return cls(contents, has)

    def about(self, content: bytes) -> Array:
        """The row of `has` for any content."""
        place = int(self.contents.searchsorted(np.void(content))) if len(self.contents) else 0
        if place < len(self.contents) and self.contents[place].tobytes() == content:
            return np.asarray(self.has[place])
        return np.zeros(self.has.shape[1], bool)


def origin_of(source: Sources, blamed: Iterable[Feature] = ()) -> str:
    """What a receipt's rows depend on. A crash or a descriptor's fault depends on features too."""
    fingerprints = sorted(feature.fingerprint for feature in blamed)
    roots = repr([(root.name, root.place) for root in source.roots.values()])
    return " ".join([str(DECODER_VERSION), *fingerprints, xxhash.xxh3_64_hexdigest(roots.encode())])


@dataclass(frozen=True)
class Task:
    """What all partitions of a run share."""

    source: Sources
    store: Files
    features: Sequence[Feature]
    known: Known
    timeout: float
    """Seconds that one image may take, and that a read may be silent."""
    beacon: str = ""
    """A file that the driver wrote, by which a worker knows that it sees the same store."""
    driver: Process = field(default_factory=this_process)
    witnesses: Sequence[Wanted] = ()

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

"""When a descriptor fails on an image, tell which of the two is at fault."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError
from ..recipes.model import Feature
from ..runtime.watchdog import Watch
from ..sources.limits import too_large
from ..sources.source import Source
from .reading import read_one

Witness = tuple[str, int]
"""The path and size of a file on which a descriptor may show that it works."""
_WITNESSES = 32


def choose_witnesses(files: pa.Table) -> list[Witness]:
    """Some files from all over a listing. Neighbors might all be faulty in the same way."""
    chosen = files.take(np.linspace(0, len(files) - 1, min(len(files), _WITNESSES), dtype=int))
    pairs = zip(chosen["path"].to_pylist(), chosen["size"].to_pylist(), strict=True)
    return [(path, size or 0) for path, size in pairs if not too_large(size or 0)]


def works(
    feature: Feature, source: Source, witnesses: Sequence[Witness], watch: Watch, timeout: float
) -> bool:
    """Whether any of the files can be described, in this process and now."""
    from ..descriptors.tile import Tile
    from ..images.decoding import decode
    from ..recipes.describing import describe_many

    for path, size in witnesses:
        if isinstance(data := read_one(source, path, size, timeout), bytes):
            with watch.limit(2), suppress(BadImageError, DescriptorError):
                describe_many([Tile(decode(data).pixels)], feature)
                return True
    return False

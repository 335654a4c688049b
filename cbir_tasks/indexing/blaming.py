"""When a descriptor fails on an image, tell which of the two is at fault."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError
from ..recipes.model import Feature
from ..runtime.watchdog import Watch
from ..sources.combined import Sources
from ..sources.limits import too_large
from ..sources.source import Wanted
from .reading import read_one

_WITNESSES = 32


def choose_witnesses(source: Sources, files: pa.Table) -> list[Wanted]:
    """Files on which a descriptor may show that it works. Neighbors might all be faulty alike."""
    chosen = files.take(np.linspace(0, len(files) - 1, min(len(files), _WITNESSES), dtype=int))
    return [file for file in source.locate(chosen) if not too_large(file.size)]


def works(
    feature: Feature, source: Sources, witnesses: Sequence[Wanted], watch: Watch, timeout: float
) -> bool:
    """Whether any of the files can be described, in this process and now."""
    from ..descriptors.tile import Tile
    from ..images.decoding import decode
    from ..recipes.describing import describe_many

    for file in witnesses:
        if isinstance(data := read_one(source, file, timeout), bytes):
            with watch.limit(2), suppress(BadImageError, DescriptorError):
                describe_many([Tile(decode(data).pixels)], feature)
                return True
    return False

"""Choose the images that a query may return: by folder, glob, and conditions on columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from ..files.columns import flags
from ..files.names import glob_regex
from ..kernels.arrays import Array
from ..store.snapshot import Snapshot
from .conditions import meets
from .paths import rows_in


def select(
    snapshot: Snapshot, folders: Sequence[str], globs: Sequence[str], conditions: Sequence[str]
) -> Array:
    """Which images lie in one of the folders, match one of the globs, and meet every condition."""
    chosen = np.ones(snapshot.manifest.images, bool)
    if folders:
        chosen[:] = False
        for folder in folders:
            chosen[rows_in(snapshot, str(folder))] = True
    if globs:
        chosen &= flags(pc.match_substring_regex(snapshot.paths, glob_regex(globs)))
    for condition in conditions:
        chosen &= meets(snapshot, condition)
    return chosen

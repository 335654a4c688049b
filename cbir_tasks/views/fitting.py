"""A fit: what is learned from a whole collection, and then applied to each image by itself."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.index import row_blocks
from ..runtime.cluster import Cluster
from ..store.manifest import Blob
from .raw import RawValues
from .scaling import Moments, Scaling, fit_scaling, is_centered, moments_of, pooled
from .shelves import Shelf, write_arrays

_SAMPLE_VALUES, _SAMPLE_ROWS, _CENTER_ROWS = 2**25, 32768, 1024
_TASK_VALUES = 2**26


@dataclass(frozen=True)
class Fit:
    scaling: Scaling
    center: Array
    """A typical row, from which codes count."""

    @classmethod
    def make(cls, raw: RawValues, addresses: Array, shuffled: Array, cluster: Cluster) -> Fit:
        """From the values at these addresses, whose places `shuffled` has in random order."""
        recipe = raw.recipe.recipe
        most = min(_SAMPLE_ROWS, _SAMPLE_VALUES // raw.width)
        chosen = np.sort(shuffled[: most if recipe.projection else min(most, _CENTER_ROWS)])
        moments, sample = _gather(raw, addresses, chosen, is_centered(recipe), cluster)
        scaling = fit_scaling(recipe, raw.shapes, moments, sample)
        return cls(scaling, scaling.rows(sample[:: len(sample) // _CENTER_ROWS + 1]).mean(axis=0))

    @classmethod
    def read(cls, raw: RawValues, shelf: Shelf, blob: Blob) -> Fit:
        arrays = shelf.arrays(blob)
        center = arrays.pop("center")
        return cls(Scaling(raw.recipe.recipe, raw.shapes, **arrays), center)

    def write(self, files: Files) -> Blob:
        scaling = self.scaling
        axes = {} if scaling.axes is None else {"axes": scaling.axes}
        return write_arrays(
            files, mean=scaling.mean, scale=scaling.scale, center=self.center, **axes
        )

    def rows(self, raw: RawValues, addresses: Array) -> Array:
        """The view's rows for the values at these addresses."""
        rows = np.empty((len(addresses), self.scaling.distance.width), np.float32)
        for block in row_blocks(np.arange(len(addresses)), raw.width):
            rows[block[0] : block[-1] + 1] = self.scaling.rows(raw.read_at(addresses[block]))
        return rows


def _gather(
    raw: RawValues, addresses: Array, chosen: Array, with_moments: bool, cluster: Cluster
) -> tuple[list[Moments], Array]:
    """The moments of all values if they are wanted, and the values at the chosen places."""
    step = max(1, _TASK_VALUES // raw.width)
    starts = range(0, len(addresses), step)
    shares = np.split(chosen, np.searchsorted(chosen, starts[1:]))
    tasks = (
        (start, addresses[start : start + step * with_moments], addresses[share])
        for start, share in zip(starts, shares, strict=True)
    )
    here = len(starts) == 1 or cluster.stays_here(True)
    found = {task[0]: result for task, result in cluster.map(_read, raw, tasks, here=here)}
    moments = [each for start in starts for each in found[start][0]]
    return moments, np.concatenate([found[start][1] for start in starts])


def _read(raw: RawValues, task: tuple[int, Array, Array]) -> tuple[list[Moments], Array]:
    _, addresses, sampled = task
    measure = partial(moments_of, raw.recipe.recipe, raw.shapes)
    blocks = [measure(raw.read_at(block)) for block in row_blocks(addresses, raw.width)]
    return [pooled(blocks)] if blocks else [], raw.read_at(sampled)

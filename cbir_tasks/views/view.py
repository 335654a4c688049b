"""A view: one recipe's rows for one snapshot, scaled for searching and kept in the local cache."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..errors import CbirError
from ..files.cache import open_cached, save_array
from ..kernels.arrays import Array
from ..neighbors.exact import ExactIndex
from ..neighbors.index import row_blocks
from ..runtime.version import code_version
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from .raw import RawValues
from .scaling import Scaling, fit

_SAMPLE_VALUES, _SAMPLE_ROWS = 2**25, 32768
_SMALL_PRODUCTS = 2e12
"""About a minute of one core. Below it, threads finish before worker processes pay off."""


@dataclass(frozen=True)
class _Built:
    scaling: Scaling
    index: ExactIndex


class View:
    """It is built on first use. Only its name travels to a worker, which builds it from the store.

    Rows are numbered as the snapshot's images are.
    """

    def __init__(self, snapshot: Snapshot, recipe: StoredRecipe, on_worker: bool = False) -> None:
        self.snapshot, self.recipe, self.raw = snapshot, recipe, RawValues(snapshot, recipe)
        digests = [snapshot.manifest.features[key].digest for key in recipe.fingerprints]
        definition = recipe.recipe.model_dump_json(exclude={"name", "description"})
        self.key = xxhash.xxh3_128_hexdigest(repr([code_version(), digests, definition]).encode())
        self._on_worker, self._built = on_worker, _recent.get(self.key) if on_worker else None

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self.snapshot, self.recipe, True)

    @property
    def scaling(self) -> Scaling:
        return self._open().scaling

    @property
    def index(self) -> ExactIndex:
        return self._open().index

    def is_small(self, queries: int) -> bool:
        """Whether so many queries are too little work to repay a cluster."""
        projection = self.recipe.recipe.projection
        width = min(self.raw.width, projection.dimensions) if projection else self.raw.width
        return queries * self.snapshot.manifest.images * width < _SMALL_PRODUCTS

    def _open(self) -> _Built:
        if self._built is None:
            self._built = open_cached(f"view-{self.key}", self._write, self._read)
            if self._on_worker:
                _recent.clear()
                _recent[self.key] = self._built
        return self._built

    def _read(self, folder: Path) -> _Built:
        mean, scale = np.load(folder / "statistics.npy")
        axes = np.load(folder / "axes.npy") if (folder / "axes.npy").exists() else None
        scaling = Scaling(self.recipe.recipe, self.raw.shapes, mean, scale, axes)
        with (folder / "rows").open("rb") as file:
            rows = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        covered, ties, by_tie = (
            np.load(folder / f"{name}.npy", "r") for name in ("covered", "ties", "by_tie")
        )
        return _Built(scaling, ExactIndex(scaling.distance, rows, covered, ties, by_tie, self.key))

    def _write(self, folder: Path) -> None:
        raw, covered = self.raw, self.raw.covered()
        if not covered.any():
            raise CbirError(
                f"No image has the features of {self.recipe.name}. Index or import them."
            )
        by_tie = _shuffled(self.snapshot.paths)
        ties = np.empty_like(by_tie)
        ties[by_tie] = np.arange(len(ties))
        sample = np.sort(by_tie[covered[by_tie]][: min(_SAMPLE_ROWS, _SAMPLE_VALUES // raw.width)])
        blocks = map(raw.read, row_blocks(np.flatnonzero(covered), raw.width))
        scaling = fit(self.recipe.recipe, raw.shapes, blocks, lambda: raw.read(sample))

        with (folder / "rows").open("wb") as file:
            for rows in row_blocks(np.arange(len(covered)), raw.width):
                values = raw.read(rows)
                values[~covered[rows]] = 0
                file.write(np.ascontiguousarray(scaling.rows(values)).data)
        statistics = np.array([scaling.mean, scaling.scale])
        arrays = {"covered": covered, "ties": ties, "by_tie": by_tie, "statistics": statistics}
        for name, array in {**arrays, "axes": scaling.axes}.items():
            if array is not None:
                save_array(folder / f"{name}.npy", array)


_recent: dict[str, _Built] = {}
"""The last view that a worker opened, which its next task will want too."""


def _shuffled(paths: pa.Array) -> Array:
    """The rows by a hash of their paths, since path order would favor the first class folder."""
    parts = (
        paths.slice(start, 2**16).cast("large_binary") for start in range(0, len(paths), 2**16)
    )
    hashes = [np.fromiter(map(xxhash.xxh3_64_intdigest, p.to_pylist()), np.uint64) for p in parts]
    return np.argsort(np.concatenate(hashes), kind="stable").astype(np.int32)

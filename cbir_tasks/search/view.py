"""A view: one recipe's rows for one snapshot, scaled for searching and kept in the local cache."""

import mmap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from ..arrays import Array
from ..cache import cached
from ..cluster import build
from ..errors import CbirError
from ..store.manifest import StoredRecipe
from ..store.snapshot import Snapshot
from .codes import Codes, write_codes
from .panels import frozen
from .scaling import Scaling, fit

_BLOCK_VALUES = 2**22
_SAMPLE_VALUES, _SAMPLE_ROWS = 2**25, 32768
_RESIDENT_BYTES = 512 * 1024**2


def view_key(snapshot: Snapshot, recipe: StoredRecipe) -> str:
    snapshot.shapes(recipe)
    digests = [snapshot.manifest.features[key].digest for key in recipe.fingerprints]
    definition = recipe.recipe.model_dump_json(exclude={"name", "description"})
    return xxhash.xxh3_128_hexdigest(repr([build(), digests, definition]).encode())


class View:
    """Rows are numbered as the snapshot's images are."""

    def __init__(self, snapshot: Snapshot, recipe: StoredRecipe) -> None:
        self.key = view_key(snapshot, recipe)
        folder = cached(f"view-{self.key}", lambda draft: _write(snapshot, recipe, draft))
        mean, scale = np.load(folder / "statistics.npy")
        axes = np.load(folder / "axes.npy") if (folder / "axes.npy").exists() else None
        self.scaling = Scaling(recipe.recipe, snapshot.shapes(recipe), mean, scale, axes)
        self.distance = self.scaling.distance
        with (folder / "rows").open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.matrix = np.frombuffer(self._map, np.float32).reshape(-1, self.distance.width)
        self.covered: Array = frozen(np.load(folder / "covered.npy"), np.bool_)
        """Which images have the recipe's features. The rows of the others mean nothing."""
        self.ties: Array = frozen(np.load(folder / "ties.npy", "r"), np.int32)
        """Each image's place among equally distant ones, by a hash of its path."""
        self.by_tie: Array = frozen(np.load(folder / "by_tie.npy", "r"), np.int32)

    @cached_property
    def codes(self) -> Codes:
        def write(folder: Path) -> None:
            blocks = (
                self.take(rows)
                for rows in row_blocks(np.arange(len(self.ties)), self.distance.width)
            )
            write_codes(blocks, self.matrix[self.by_tie[:1024]].mean(axis=0), folder)

        return Codes.open(cached(f"codes-{self.key}", write))

    def take(self, rows: Array) -> Array:
        """These ascending rows. Those of a large view do not stay in this process's memory."""
        if len(self._map) > _RESIDENT_BYTES:
            self.release()
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return self.matrix[rows[0] : rows[-1] + 1]
        values: Array = self.matrix[rows]
        return values

    def release(self) -> None:
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)


def row_blocks(rows: Array, width: int) -> Iterator[Array]:
    step = max(64, _BLOCK_VALUES // width // 64 * 64)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _write(snapshot: Snapshot, recipe: StoredRecipe, folder: Path) -> None:
    covered, shapes = snapshot.covered(recipe), snapshot.shapes(recipe)
    if not covered.any():
        raise CbirError(f"No image has the features of {recipe.name}. Index or import them.")
    width = sum(tiles * values for tiles, values in shapes)
    # Path order would favor a class where folders are classes.
    hashes = np.concatenate(
        [
            np.fromiter(
                map(xxhash.xxh3_64_intdigest, part.cast("large_binary").to_pylist()), np.uint64
            )
            for part in (snapshot.paths.slice(s, 2**16) for s in range(0, len(covered), 2**16))
        ]
    )
    by_tie = np.argsort(hashes, kind="stable").astype(np.int32)
    ties = np.empty_like(by_tie)
    ties[by_tie] = np.arange(len(ties))
    sample = np.sort(by_tie[covered[by_tie]][: min(_SAMPLE_ROWS, _SAMPLE_VALUES // width)])
    blocks = (snapshot.raw(recipe, rows) for rows in row_blocks(np.flatnonzero(covered), width))
    scaling = fit(recipe.recipe, shapes, blocks, lambda: snapshot.raw(recipe, sample))

    with (folder / "rows").open("wb") as file:
        for rows in row_blocks(np.arange(len(covered)), width):
            raw = snapshot.raw(recipe, rows)
            raw[~covered[rows]] = 0
            file.write(np.ascontiguousarray(scaling.rows(raw)).data)
    statistics = np.array([scaling.mean, scaling.scale])
    arrays = {"covered": covered, "ties": ties, "by_tie": by_tie, "statistics": statistics}
    for name, values in {**arrays, "axes": scaling.axes}.items():
        if values is not None:
            np.save(folder / name, values)

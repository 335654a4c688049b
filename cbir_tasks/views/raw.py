"""One recipe's values in one snapshot, as they are stored."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from ..errors import CbirError
from ..files.columns import gaps, integers
from ..kernels.arrays import Array
from ..recipes.model import SET_DISTANCES
from ..store.manifest import StoredFeature, StoredRecipe
from ..store.snapshot import Snapshot


class RawValues:
    """A row is an image's groups side by side, each as `tiles x values`, flattened."""

    def __init__(self, snapshot: Snapshot, recipe: StoredRecipe) -> None:
        if not snapshot.has(recipe):
            raise CbirError(
                f"No image has the features of {recipe.name}. See `cbir info --skipped`."
            )
        self.snapshot, self.recipe = snapshot, recipe
        self._features = snapshot.manifest.features
        self._keys = list(dict.fromkeys(recipe.fingerprints))
        shapes = [[self._features[key].shape for key in group] for group in recipe.features]
        together = [list(chain(*shapes))] if recipe.recipe.distance in SET_DISTANCES else shapes
        if any(len({tiles for tiles, _ in group}) > 1 for group in together):
            raise CbirError(
                f"In {recipe.name}, descriptors that go together give unequal numbers of tiles or "
                "regions. Give them the same `regions` and `clusters`."
            )
        self.shapes = [(group[0][0], sum(values for _, values in group)) for group in shapes]
        self.dtype = self._features[self._keys[0]].dtype
        self.width = sum(tiles * values for tiles, values in self.shapes)

    def covered(self) -> Array:
        """Which images have every feature of the recipe."""
        tables = self.snapshot.stretches(self._keys)
        return np.concatenate([~gaps(table, self._keys) for table in tables])

    def addresses(self, rows: Array) -> Array:
        """`images x features` for these ascending images, without keeping the catalog's columns."""
        return np.column_stack([integers(c) for c in self.snapshot.take(rows, self._keys).columns])

    def read(self, rows: Array) -> Array:
        """The rows of these images, with NaN, or 0 among bytes, where an image lacks a feature."""
        columns = self.snapshot.columns(*self._keys).take(rows).columns
        return self.read_at(np.column_stack([integers(column) for column in columns]))

    def read_at(self, addresses: Array) -> Array:
        """The same for what `addresses` gave."""
        result = np.empty((len(addresses), self.width), self.dtype)
        for key, block in self._by_feature(result):
            ours = addresses[:, self._keys.index(key)]
            block[ours < 0] = np.nan if self.dtype == "float32" else 0
            for positions, values in self.snapshot.values(key, ours):
                block[positions] = values
        return result

    def layout(self) -> list[tuple[str, StoredFeature, Array]]:
        """Each feature with a label, and with the `tiles x values` places that it takes in a row.

        The label is its descriptor's name, numbered where the recipe uses that more than once.
        """
        names = [self._features[key].descriptor for key in self.recipe.fingerprints]
        labels = [
            f"{name}#{names[: place + 1].count(name)}" if names.count(name) > 1 else name
            for place, name in enumerate(names)
        ]
        places = zip(labels, self._by_feature(np.arange(self.width)[None]), strict=True)
        return [(label, self._features[key], block[0]) for label, (key, block) in places]

    def _by_feature(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """Each feature's fingerprint, with its `images x tiles x values` within the rows."""
        for keys, group in zip(self.recipe.features, split_groups(rows, self.shapes), strict=True):
            widths = np.cumsum([self._features[key].shape[1] for key in keys])
            yield from zip(keys, np.split(group, widths[:-1], axis=2), strict=True)


def split_groups(rows: Array, shapes: Sequence[tuple[int, int]]) -> list[Array]:
    """Each group's `images x tiles x values` within rows of raw values, without a copy."""
    spans = pairwise(accumulate((tiles * values for tiles, values in shapes), initial=0))
    return [
        rows[:, start:stop].reshape(len(rows), *shape)
        for (start, stop), shape in zip(spans, shapes, strict=True)
    ]

"""Many short lists of integers in two arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Groups:
    """Group `i` is `values[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    values: Array

    @classmethod
    def from_pairs(cls, owners: Array, values: Array, count: int) -> Self:
        """`count` groups, each of the distinct values paired with it, ascending."""
        keys = distinct(owners.astype(np.int64) << 32 | values)
        return cls.from_sorted(keys >> 32, keys & 0xFFFFFFFF, count)

    @classmethod
    def from_sorted(cls, owners: Array, values: Array, count: int) -> Self:
        """`count` groups of values that are already in the order of their owners."""
        offsets = np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(owners, minlength=count), out=offsets[1:])
        return cls(offsets, values.astype(np.int32))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, group: int | np.integer) -> Array:
        return self.values[self.offsets[group] : self.offsets[group + 1]]

    def sizes(self) -> Array:
        """How many values each group has."""
        return np.diff(self.offsets)

    def owners(self) -> Array:
        """The group of each value."""
        return np.repeat(np.arange(len(self)), self.sizes())

    def take(self, groups: Array) -> Self:
        """These groups, in this order."""
        sizes = self.offsets[groups + 1] - self.offsets[groups]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        places = np.repeat(self.offsets[groups] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return type(self)(offsets, self.values[places])

    def kinds(self, weights: Array | None = None) -> tuple[Array, Array]:
        """Number equal groups alike: the first group of each kind, and each group's kind.

        Groups are compared by a 64-bit hash of their values and float32 weights.
        """
        mixed = self.values.astype(np.uint64) + np.uint64(1)
        if weights is not None:
            mixed |= weights.view(np.uint32).astype(np.uint64) << np.uint64(32)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed)])
        hashes = np.diff(totals[self.offsets])
        _, first, kind = np.unique(hashes, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return first[order], np.argsort(order)[kind]


def distinct(values: Array) -> Array:
    """The distinct values, ascending; for integers, faster than the hashing of `np.unique`."""
    values = np.sort(values)
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return values[first]

"""The rows of an index lie in parts, so that new ones can be added and old ones need not move."""

import numpy as np

from ..kernels.arrays import Array, frozen
from ..once import cached_property
from .codes import encode_rows


class Part:
    """Float32 rows, each on a line. This one has them in memory."""

    starts: Array
    """Where each inverted list starts, and then the number of lines. Empty if it is unsorted."""
    at_hand = True
    """Whether `matrix` and `codes` can be had without fetching them."""

    def __init__(self, matrix: Array, center: Array) -> None:
        self.count, self._matrix, self._center = len(matrix), frozen(matrix), center

    @property
    def matrix(self) -> Array:
        return self._matrix

    @cached_property
    def codes(self) -> Array:
        return encode_rows(self.matrix, self._center)

    def take(self, lines: Array) -> Array:
        if len(lines) and (np.diff(lines) == 1).all():
            return self.matrix[lines[0] : lines[-1] + 1]
        return np.asarray(self.matrix[lines])

    def expect(self, lines: Array) -> None:
        """Hear that these lines will be taken, in case they are better fetched together."""

"""How an image's keypoints are stored: rows of 22 bytes."""

from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Array

POINT = np.dtype([("code", "<u8", 2), ("place", "<u2", 2), ("size", "u1"), ("turn", "u1")])
"""`place` is x and y, where 65,535 is the picture's longer side. `size` is the blob's sigma in
sixteenths of an octave, where 256 is that side, and `turn` its direction in 256ths of a circle.

The first row is no keypoint: its place is the picture's far corner. Rows of zeros fill the end.
"""
OCTAVE = 16
_FULL = 65535


class Keypoints(NamedTuple):
    """The keypoints of an image, strongest first. Lengths are shares of its longer side."""

    codes: Array
    """`points x 2` uint64."""
    places: Array
    sizes: Array
    turns: Array
    corner: Array
    """The picture's width and height."""

    @classmethod
    def unpack(cls, stored: Array) -> Keypoints:
        rows = np.ascontiguousarray(stored, np.uint8).reshape(-1).view(POINT)
        points = rows[: 1 + np.count_nonzero(rows["size"])][1:]
        places, corner = (p["place"] / np.float32(_FULL) for p in (points, rows[0]))
        codes, sizes, turns = (points[name].copy() for name in ("code", "size", "turn"))
        return cls(codes, places, sizes, turns, corner)

    def pack(self, room: int) -> Array:
        """`room + 1` rows of bytes."""
        rows = np.zeros(room + 1, POINT)
        points = rows[1 : 1 + len(self.codes)]
        points["code"], points["size"], points["turn"] = self.codes, self.sizes, self.turns
        points["place"], rows["place"][0] = (np.rint(p * _FULL) for p in (self.places, self.corner))
        return rows.view(np.uint8).reshape(room + 1, POINT.itemsize)

    def mirrored(self) -> Keypoints:
        """Those of the picture with left and right exchanged."""
        places = self.places.copy()
        places[:, 0] = self.corner[0] - places[:, 0]
        turns = np.uint8(128) - self.turns
        return Keypoints(self.codes[:, ::-1].copy(), places, self.sizes, turns, self.corner)

    def strongest(self, count: int) -> Keypoints:
        codes, places, sizes, turns = (values[:count] for values in self[:4])
        return Keypoints(codes, places, sizes, turns, self.corner)

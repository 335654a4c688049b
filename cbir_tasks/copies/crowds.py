"""Tell the pictures of a crowd apart, such as slides, whose miniatures are all the same."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from ..kernels.arrays import Array
from .pictures import Picture

_SIDE, _CLOSEST, _AT_ONCE = 64, 3, 2048


def closest(pictures: Iterable[Picture | None]) -> Iterator[tuple[int, list[int]]]:
    """Each picture's number with those of its nearest, on a finer grid than a miniature's."""
    grids = {number: _grid(picture) for number, picture in enumerate(pictures) if picture}
    # Copies are about as bright, so runs in that order keep the work linear in a huge crowd.
    order = np.array(sorted(grids, key=lambda number: float(grids[number].mean())))
    for start in range(0, len(order), _AT_ONCE):
        run = order[start : start + _AT_ONCE]
        values = np.array([grids[number] for number in run])
        values -= values.mean(axis=0)
        distances = np.square(values).sum(axis=1) - 2 * values @ values.T
        np.fill_diagonal(distances, np.inf)
        nearest = np.argsort(distances)[:, : min(_CLOSEST, len(run) - 1)]
        yield from zip(run.tolist(), run[nearest].tolist(), strict=True)


def _grid(picture: Picture) -> Array:
    """Smoothed, so that it hardly depends on the size of the file."""
    size = 4 * _SIDE, 4 * _SIDE
    fine = cv2.resize(picture.reduced(6 * _SIDE), size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.pyrDown(cv2.pyrDown(fine.astype(np.float32)))).ravel()

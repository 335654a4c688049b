"""Tell the pictures of a crowd apart, such as slides, whose miniatures are all the same."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from .pictures import Picture

_SIDE, _AT_ONCE = 64, 2048


def closest_pairs(pictures: Iterable[Picture | None]) -> Iterator[tuple[int, int]]:
    """Each picture's number with that of its nearest, on a finer grid than a miniature's."""
    grids = {
        number: cv2.resize(picture.reduced(4 * _SIDE), (_SIDE, _SIDE), None, 0, 0, cv2.INTER_AREA)
        for number, picture in enumerate(pictures)
        if picture
    }
    # Copies are about as bright, so runs in that order keep the work linear in a huge crowd.
    order = sorted(grids, key=lambda number: float(grids[number].mean()))
    for start in range(0, len(order) - 1, _AT_ONCE):
        run = order[start : start + _AT_ONCE]
        values = np.array([grids[number].ravel() for number in run], np.float32)
        values -= values.mean(axis=0)
        distances = np.square(values).sum(axis=1) - 2 * values @ values.T
        np.fill_diagonal(distances, np.inf)
        yield from zip(run, (run[place] for place in distances.argmin(axis=1)), strict=True)

"""The stored pictures that show what a query shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...descriptors.keypoints.layout import Keypoints
from ...kernels.arrays import Array
from .. import parts
from .postings import Postings
from .verdicts import Match, compare
from .vocabulary import Vocabulary
from .voting import votes

_SHORTLIST, _PATIENCE = 32, 16
"""So many candidates are checked, and more until so many in a row were not verified."""
_MIRRORED_POINTS = 400
"""Mirror images are mostly copies, which a few keypoints find."""


class Part(NamedTuple):
    points: parts.Part
    """A row of bytes for each image."""
    postings: Postings
    """The same keypoints, word by word."""


class Ranking(NamedTuple):
    """The images for which a query's keypoints voted, best first."""

    rows: Array
    distances: Array
    matches: dict[int, Match]
    """By row, for those whose geometry was checked."""


class KeypointIndex:
    """Parts under one vocabulary. How the images are divided among them changes no answer."""

    def __init__(self, vocabulary: Vocabulary, parts: Sequence[Part], slots: Array) -> None:
        """`slots` has each row's line, counted through all parts in order, or -1."""
        self.vocabulary, self.parts, self._slots = vocabulary, parts, slots
        self.covered = slots >= 0
        self._firsts = np.cumsum([0, *(part.points.count for part in parts)])
        self._rows = np.full(self._firsts[-1], -1)
        self._rows[slots[self.covered]] = np.flatnonzero(self.covered)

    def stored(self, row: int) -> Keypoints:
        number = int(np.searchsorted(self._firsts, self._slots[row], "right")) - 1
        line = self._slots[row] - self._firsts[number]
        return Keypoints.unpack(self.parts[number].points.take(np.array([line])))

    def expect(self, rows: Array) -> None:
        """Hear that these rows will be read, in case they are better fetched together."""
        for part, first in zip(self.parts, self._firsts, strict=False):
            if not part.points.at_hand:
                lines = self._slots[rows] - first
                part.points.expect(lines[(lines >= 0) & (lines < part.points.count)])

    def masks(self, allowed: Array) -> Array:
        """A mask of the store's rows, in the form that `rank` takes."""
        return np.asarray(allowed[self._rows] & (self._rows >= 0))

    def rank(self, query: Keypoints, wanted: int, masks: Array, own: Sequence[int] = ()) -> Ranking:
        """Checking ends once `wanted` images are verified. The rows `own` are left out."""
        if slots := [self._slots[row] for row in own if self.covered[row]]:
            masks = masks.copy()
            masks[slots] = False
        rows, scores, mirrored = self._candidates(query, np.split(masks, self._firsts[1:-1]))
        self.expect(rows[:_SHORTLIST])
        distances: Array = Match().distance(scores)
        matches: dict[int, Match] = {}
        verified, end = 0, _SHORTLIST
        for place, row in enumerate(rows.tolist()):
            if place >= end:
                break
            if row in matches and matches[row].verified:
                continue
            match = compare(query, self.stored(row), mirrored[place])
            distances[place] = match.distance(scores[place])
            if row not in matches or distances[place] < distances[:place][rows[:place] == row][0]:
                matches[row] = match
            verified += match.verified
            if match.verified and verified < wanted:
                end = max(end, place + 1 + _PATIENCE)
        order = np.argsort(distances, kind="stable")
        order = order[np.sort(np.unique(rows[order], return_index=True)[1])]
        return Ranking(rows[order], distances[order].astype(np.float32), matches)

    def _candidates(self, query: Keypoints, masks: list[Array]) -> tuple[Array, Array, Array]:
        """Rows, votes and whether those are for the mirror image, with the most votes first."""
        postings = [part.postings for part in self.parts]
        sides = query, query.strongest(_MIRRORED_POINTS).mirrored()
        found = [votes(self.vocabulary, postings, side, masks[: len(postings)]) for side in sides]
        places, scores = map(np.concatenate, zip(*found, strict=True))
        rows, mirrored = self._rows[places], np.arange(len(places)) >= len(found[0][0])
        order = np.lexsort((rows, -scores))
        return rows[order], scores[order], mirrored[order]

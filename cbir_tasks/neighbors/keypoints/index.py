"""The stored pictures that show what a query shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...descriptors.keypoints.layout import Keypoints
from ...kernels.arrays import Array
from .postings import Postings
from .verdicts import Match, compare
from .vocabulary import Vocabulary
from .voting import votes

_SHORTLIST, _PATIENCE = 32, 16
"""So many candidates are checked, and more until so many in a row were not verified."""
_MIRRORED_POINTS = 400
"""Mirror images are mostly copies, which a few keypoints find."""


class Part(NamedTuple):
    postings: Postings
    points: Array
    """`images x bytes`: the same keypoints, image by image."""
    rows: Array
    """The row of each image in the store, or -1 if it is there no longer."""


class Ranking(NamedTuple):
    """The images for which a query's keypoints voted, best first."""

    rows: Array
    distances: Array
    matches: dict[int, Match]
    """By row, for those whose geometry was checked."""


class KeypointIndex:
    """Parts under one vocabulary. How the images are divided among them changes no answer."""

    def __init__(self, vocabulary: Vocabulary, parts: Sequence[Part], images: int) -> None:
        self.vocabulary, self.parts = vocabulary, parts
        self._rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)])
        self._firsts = np.cumsum([0, *(len(part.rows) for part in parts)])
        self._places = np.full(images, -1)
        self._places[self._rows[self._rows >= 0]] = np.flatnonzero(self._rows >= 0)
        self.covered = self._places >= 0

    def stored(self, row: int) -> Array:
        """The bytes of a row's keypoints."""
        place = self._places[row]
        number = int(np.searchsorted(self._firsts, place, "right")) - 1
        return np.asarray(self.parts[number].points[place - self._firsts[number]])

    def masks(self, allowed: Array) -> Array:
        """A mask of the store's rows, in the form that `rank` takes."""
        return np.asarray(allowed[self._rows] & (self._rows >= 0))

    def rank(self, query: Keypoints, wanted: int, masks: Array, own: int = -1) -> Ranking:
        """Checking ends once `wanted` images are verified. The row `own` is left out."""
        if own >= 0 and self.covered[own]:
            masks = masks.copy()
            masks[self._places[own]] = False
        rows, scores, mirrored = self._candidates(query, np.split(masks, self._firsts[1:-1]))
        distances, matches = np.asarray(Match().distance(scores)), {}
        verified, end = 0, _SHORTLIST
        for place, row in enumerate(rows.tolist()):
            if place >= end:
                break
            if row in matches and matches[row].verified:
                continue
            match = compare(query, Keypoints.unpack(self.stored(row)), mirrored[place])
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

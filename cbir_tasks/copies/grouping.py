"""Put pictures under originals, each by a comparison with its original and not along a chain."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

MOST_TRIED = 5
"""How many originals a picture is compared with, which keeps the work linear in a large clump."""


class Likeness(NamedTuple):
    """What each of two pictures is to the other."""

    ours: str | None
    """How ours was changed from theirs; or None, if theirs cannot stand for ours."""
    theirs: str | None
    merit: str = ""
    """What only one of them has, if one is the better."""
    if_senior: bool = False
    """Whether that counts only if it also has the better claim by age and name."""


class Copy(NamedTuple):
    original: int
    change: str
    merit: str
    """What the original has over this copy, if anything."""


def gather(
    neighbors: Mapping[int, Sequence[int]],
    compare: Callable[[int, int], Likeness | None],
    senior: Callable[[int, int], bool],
) -> dict[int, Copy]:
    """The pictures that are copies. Lower numbers are more likely to be originals.

    `neighbors` has each picture's look-alikes, nearest first. Of two that can stand for each
    other, the first stays if it is `senior` to the second.
    """
    copies: dict[int, Copy] = {}
    while neighbors:
        claims, doubtful = _claims(neighbors, compare, senior), {}
        originals = {picture: picture for picture in neighbors}
        for picture, claim in reversed(claims.items()):
            original = originals[picture] = originals[claim.original]
            if original == claim.original:
                copies[picture] = claim
            elif (found := compare(original, picture)) and found.theirs:
                copies[picture] = Copy(original, found.theirs, found.merit)
            else:
                doubtful[picture] = neighbors[picture]
        neighbors = {n: [m for m in near if m in doubtful] for n, near in doubtful.items()}
    return copies


def _claims(
    neighbors: Mapping[int, Sequence[int]],
    compare: Callable[[int, int], Likeness | None],
    senior: Callable[[int, int], bool],
) -> dict[int, Copy]:
    """Copies in the order in which they were found. An original may later prove a copy itself."""
    claims: dict[int, Copy] = {}
    parents: dict[int, int] = {}

    def leader(picture: int) -> int:
        while (parent := parents[picture]) != picture:
            parents[picture] = parents[parent]  # Halving the path shortens the next search.
            picture = parent
        return picture

    for picture in _walk(neighbors):
        seen = (n for n in (*neighbors[picture], *islice(parents, 1)) if n in parents)
        leaders = list(dict.fromkeys(map(leader, seen)))[:MOST_TRIED]
        parents[picture] = picture
        for other in leaders:
            if (found := compare(other, picture)) is None:
                continue
            if found.theirs and (not found.ours or senior(other, picture)):
                claims[picture], parents[picture] = Copy(other, found.theirs, found.merit), other
                break
            if found.ours:
                claims[other], parents[other] = Copy(picture, found.ours, found.merit), picture
    return claims


def _walk(neighbors: Mapping[int, Sequence[int]]) -> Iterator[int]:
    """Always the lowest next to those so far, so that its look-alikes are decoded and placed."""
    reached: set[int] = set()
    for start in sorted(neighbors):
        waiting = [] if start in reached else [start]
        reached.add(start)
        while waiting:
            yield (picture := heapq.heappop(waiting))
            for other in neighbors[picture]:
                if other not in reached:
                    reached.add(other)
                    heapq.heappush(waiting, other)

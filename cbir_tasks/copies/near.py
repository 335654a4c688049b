"""Whether one picture shows all that another does, in at least as much detail."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np

from ..descriptors.standard import MINIATURE_SIDE
from ..kernels.arrays import Array
from .alignment import STRANGE, align, fit_window, inverse, whole_window
from .detail import finer_save, finer_size
from .differences import SHARP, SMOOTH, Difference, difference, overlap
from .grouping import Likeness
from .pictures import Picture
from .turns import turn_name, turn_orders, turned

_ORDERS = turn_orders(MINIATURE_SIDE)
_OUTWARD = np.array([-1, 1, -1, 1])
_EDGE = 0.6
"""How far, in pixels of the coarser picture, two edges may lie apart and be the same."""
_MOST_STRETCH = 0.02
_RESIZING, _COLOR_SAMPLING = 0.08, 0.15
"""The slack for another way to resize, and for another grid of color samples."""
_METHODS = None, SMOOTH, SHARP, cv2.INTER_LINEAR, cv2.INTER_NEAREST
"""Ways to reduce, the fastest first. Each leaves patterns on fine print that only it repeats."""
_HOPELESS = 4
"""The excess beyond which no other way to compare is tried."""
_FAINT = 32
"""Lossless pictures of fewer levels, such as masks of classes, may differ by a single level."""


def near_likeness(ours: Picture, theirs: Picture) -> Likeness | None:
    """None unless the two show the same, and one of them can stand for the other."""
    if ours.alone or theirs.alone or (ours.alpha is None) != (theirs.alpha is None):
        return None
    if _other_shots(ours.taken, theirs.taken) or min(*ours.gray.shape, *theirs.gray.shape) < 2:
        return None
    for turn, start in likely_turns(ours.miniature, theirs.miniature):
        # A left arrow is no copy of a right arrow.
        if turn and ours.is_drawing and theirs.is_drawing:
            continue
        upright = _turned(theirs, turn)
        for window in _windows(ours, upright, start):
            if likeness := _compare(ours, upright, window, turn_name(turn)):
                return likeness if likeness.ours or likeness.theirs else None
    return None


def _other_shots(ours: datetime | None, theirs: datetime | None) -> bool:
    """By the camera's clock. A copy may have lost the time, or its fractions of a second."""
    if not (ours and theirs):
        return False
    if ours.microsecond and theirs.microsecond:
        return ours != theirs
    return ours.replace(microsecond=0) != theirs.replace(microsecond=0)


def likely_turns(ours: Array, theirs: Array) -> Iterator[tuple[int, Array]]:
    """The turns of theirs under which two miniatures agree, likeliest first, with a window."""
    miniatures = theirs.ravel()[_ORDERS]
    errors = np.square(miniatures - ours.ravel()).sum(axis=1)
    errors[1:] = 1.1 * errors[1:] + MINIATURE_SIDE**2
    for turn in np.argsort(errors, kind="stable").tolist():
        if turn and errors[turn] > 2 * errors.min():
            continue
        mismatch, window = align(ours, miniatures[turn].reshape(ours.shape))
        if mismatch <= STRANGE:
            yield turn, window


def _turned(picture: Picture, turn: int) -> Picture:
    if not turn:
        return picture
    gray, red, blue, alpha = (
        None if plane is None else np.ascontiguousarray(turned(plane, turn))
        for plane in (picture.gray, *picture.colors, picture.alpha)
    )
    assert gray is not None and red is not None and blue is not None
    return replace(picture, gray=gray, colors=[red, blue], alpha=alpha, _halves=[])


def _windows(ours: Picture, theirs: Picture, start: Array) -> Iterator[Array]:
    """Where theirs may lie on ours: on all of it, or where a fit from coarse to fine puts it."""
    whole = whole_window()
    if uncut := np.abs(start - whole).max() < 0.01:
        yield whole
    window, side = start, 24.0
    while side < (finest := min(ours.gray.size, theirs.gray.size) ** 0.5):
        side = min(3 * side, finest)
        part = theirs.reduced(0.7 * side)
        window = fit_window(ours.reduced(0.7 * side), part, window, 6, part.size // 2500 | 1)
    sides = np.repeat(ours.size, 2)
    edges = window * sides
    if np.abs(edges[1::2] - edges[::2] - theirs.size).max() < 0.7:  # Cut, but not resized.
        starts = np.round((edges[::2] + edges[1::2] - theirs.size) / 2)
        window = np.c_[starts, starts + theirs.size].ravel() / sides
    if not np.array_equal(window, whole):
        yield window
    if not uncut:  # A blank side gives the fit nothing to hold on to.
        yield whole


def _compare(ours: Picture, theirs: Picture, window: Array, turn: str) -> Likeness | None:
    """Compare at the full size of the coarser picture, wherever both show something."""
    scales = (window[1::2] - window[::2]) * ours.size / theirs.size
    if abs(scales[0] / scales[1] - 1) > _MOST_STRETCH + 1 / min(*ours.size, *theirs.size):
        return None
    scale = float(scales.mean())
    if scale < 1 - 1e-6:
        found = _compare(theirs, ours, inverse(window), turn)
        return found and found._replace(ours=found.theirs, theirs=found.ours)
    resized, frame = scale > 1 + 1e-6, inverse(window)
    beyond = (frame - whole_window()) * _OUTWARD * np.repeat(theirs.size, 2)
    ours_wider, theirs_wider = max(beyond.tolist()) > _EDGE, min(beyond.tolist()) < -_EDGE
    if ours_wider and theirs_wider:
        return None
    moved = bool(ours_wider or theirs_wider or turn)
    if (measured := _differences(ours, theirs, window, scale, moved)) is None:
        return None
    gray, colors = measured
    # A picture is no copy of what was made by putting a border around it.
    wider = (ours.gray, window) if ours_wider else (theirs.gray, frame)
    rims = list(_rims(*wider)) if ours_wider or theirs_wider else []
    if "border" in rims and "picture" not in rims:
        return None
    if resized:
        detail = finer_size(ours, theirs, window)
    else:
        detail = finer_save(ours, theirs, gray.noise, bool(gray.excess or colors))
    ours_has = _merit(ours, theirs, ours_wider, detail > 0)
    theirs_has = _merit(theirs, ours, theirs_wider, detail < 0)
    saved = "saved again" if gray.excess or colors else "the same pixels"
    our_changes = turn, "cropped" * theirs_wider, "enlarged" * resized
    their_changes = turn, "cropped" * ours_wider, "reduced" * resized
    return Likeness(
        None if ours_has else ", ".join(filter(None, our_changes)) or saved,
        None if theirs_has else ", ".join(filter(None, their_changes)) or saved,
        ours_has or theirs_has,
        if_senior=bool(rims) and all(rim == "blank" for rim in rims),
    )


def _rims(gray: Array, window: Array) -> Iterator[str]:
    """What lies beyond each cut edge of the window: "border", "blank" background, or "picture"."""
    edges = np.round(window * np.repeat(gray.shape[::-1], 2)).astype(int).tolist()
    cuts = edges[0], gray.shape[1] - edges[1], edges[2], len(gray) - edges[3]
    for lines, cut in zip((gray.T, gray.T[::-1], gray, gray[::-1]), cuts, strict=True):
        if 0 < cut < len(lines) - 1:
            lines = lines[: cut + 2, :: lines.shape[1] // 64 + 1].astype(np.int16)
            rim, level = lines[: max(cut - 1, 1)], np.sort(lines[0])[lines.shape[1] // 2]
            blank, goes_on = ((np.abs(part - level) < 7).mean() for part in (rim, lines[-1]))
            yield "picture" if blank < 0.7 else "border" if goes_on < blank / 2 else "blank"


def _differences(
    ours: Picture, theirs: Picture, window: Array, scale: float, moved: bool
) -> tuple[Difference, float] | None:
    """The difference in gray and the excess in color; or None, if the two show other things."""
    step, color_step = (
        max(a / scale**0.5, b) for a, b in zip(ours.steps, theirs.steps, strict=True)
    )
    resized = scale > 1 + 1e-6
    if resized and not step and 0 < max(np.ptp(ours.gray), np.ptp(theirs.gray)) < _FAINT:
        return None
    slack = _RESIZING if resized else 0.0
    color_slack = _COLOR_SAMPLING if resized or moved or color_step else 0.0
    planes = [overlap(a, b, window) for a, b in zip(ours.colors, theirs.colors, strict=True)]
    colors = max(difference(*pair, 0.6 * color_step, color_slack).excess for pair in planes)
    for method in _METHODS if resized else (None,):
        grays = overlap(ours.gray, theirs.gray, window, method)
        gray = difference(*grays, step, slack)
        if colors > 1 or gray.excess > _HOPELESS:
            return None
        if gray.excess and not (step or resized):  # Nothing can explain a difference.
            return None
        if gray.excess > 1 and color_step:
            # Where colors are at their limit, an error in them is clipped into one of gray.
            errors = cv2.add(cv2.absdiff(*planes[0]), cv2.absdiff(*planes[1]), dtype=cv2.CV_32F)
            excused = 0.4 * cv2.resize(cv2.blur(errors, (3, 3)), grays[0].shape[::-1])
            gray = difference(*grays, step, slack, excused)
        if gray.excess > 1:
            continue
        if ours.alpha is not None and theirs.alpha is not None:
            alphas = overlap(ours.alpha, theirs.alpha, window, method)
            if difference(*alphas, step, slack).excess > (1 if step or resized else 0):
                return None
        return gray, colors
    return None


def _merit(picture: Picture, other: Picture, wider: bool, finer: bool) -> str:
    """What would be lost with this picture, if the other stayed."""
    if finer:
        return "the most detail"
    if wider:
        return "the whole picture"
    return picture.unseen or "a wider range of colors" * (picture.wide_gamut > other.wide_gamut)

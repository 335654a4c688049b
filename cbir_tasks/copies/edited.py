"""Whether one picture was made from another by editing.

Keypoints or miniatures lay one on the other. Then most of their fine structure must agree, which
it does after a change of color or under a caption, and does not in another shot of the same scene.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from ..kernels.arrays import Array
from ..runtime.threads import lone_threads
from .alignment import fit_window
from .confirming import Clump, Decoder, Verdict, look_alikes
from .disk import most_senior
from .grouping import Likeness, gather
from .near import likely_turns
from .sketches import Keypoints, Sketch
from .turns import turned

_FEWEST_MATCHES, _CELL = 7, 12
_SHOWN, _STRAY = 0.2, 0.015
"""The least share of a picture that the other shows, and the most that a loose fit leaves out."""
_CORRELATION, _AGREEING = 0.9, 0.55
"""What counts as agreement in a cell, and the least share of the cells with structure that do."""
_FRAME = 0.2
"""A shared frame or caption can fill this share of all cells."""


def confirm_edits(_: None, clumps: Sequence[Clump]) -> list[Verdict]:
    """Verdicts on the files that are edited copies, and on their originals."""
    decoder = Decoder([file for clump in clumps for file in clump.files], Sketch)
    verdicts: list[Verdict] = []
    with lone_threads():
        for clump in clumps:
            verdicts += _settle(clump, decoder)
            decoder.clear()
    return verdicts


def _settle(clump: Clump, decoder: Decoder[Sketch]) -> Iterator[Verdict]:
    files = sorted((f for f in clump.files if not f.fault), key=lambda f: (f.modified or 0, f.row))

    @cache
    def compare(ours: int, theirs: int) -> Likeness | None:
        a, b = decoder.get(files[ours]), decoder.get(files[theirs])
        return edit_likeness(a, b) if a and b else None

    def senior(ours: int, theirs: int) -> bool:
        return most_senior([files[ours], files[theirs]])[0] is files[ours]

    numbers = {file.row: number for number, file in enumerate(files)}
    for number, copy in gather(look_alikes(clump, numbers), compare, senior).items():
        original = files[copy.original]
        reason = copy.merit or most_senior([original, files[number]])[1]
        yield Verdict(original, original.row, "link" if original.symbolic else "original", reason)
        kind = "link" if files[number].symbolic else "edited"
        yield Verdict(files[number], original.row, kind, copy.change)


def edit_likeness(ours: Sketch, theirs: Sketch) -> Likeness | None:
    for matrix in _placements(ours, theirs):
        if found := _compare(ours, theirs, matrix):
            return found
    return None


def _placements(ours: Sketch, theirs: Sketch) -> Iterator[Array]:
    """Affine maps that may take each pixel of theirs to its place in ours."""
    if ours.gray.shape == theirs.gray.shape:
        yield np.eye(2, 3)
    for turn, window in likely_turns(ours.miniature, theirs.miniature):
        upright = np.ascontiguousarray(turned(theirs.gray, turn))
        left, right, top, bottom = fit_window(ours.gray, upright, window, 8, 11)
        corners = turned(np.indices(theirs.gray.shape), turn)[::-1, [0, 0, -1], [0, -1, 0]].T
        low, high = np.array([[left, top], [right, bottom]]) * ours.gray.shape[::-1]
        half = (high - low) / upright.shape[::-1] / 2
        (x0, y0), (x1, y1) = low + half - 0.5, high - half - 0.5
        places = np.array([[x0, y0], [x1, y0], [x0, y1]], np.float32)
        yield cv2.getAffineTransform(np.ascontiguousarray(corners, np.float32), places)
    if (matrix := _match(ours.keypoints, theirs.keypoints)) is not None:
        yield matrix
    if (matrix := _match(ours.keypoints, theirs.mirrored_keypoints)) is not None:
        yield matrix


def _match(ours: Keypoints, theirs: Keypoints) -> Array | None:
    if min(len(ours.codes), len(theirs.codes)) < _FEWEST_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(theirs.codes, ours.codes)
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < 56])
    if len(pairs) < _FEWEST_MATCHES:
        return None
    places = theirs.places[pairs[:, 0]], ours.places[pairs[:, 1]]
    matrix, fitting = cv2.estimateAffine2D(*places, ransacReprojThreshold=2.5, maxIters=500)
    if matrix is None or fitting.sum() < _FEWEST_MATCHES:
        return None
    return np.asarray(matrix) if 1 / 9 < abs(np.linalg.det(matrix[:, :2])) < 9 else None


def _compare(ours: Sketch, theirs: Sketch, matrix: Array) -> Likeness | None:
    """Compare on the grid of the picture that shows the scene smaller, which is the wider one."""
    area = float(np.linalg.det(matrix[:, :2]))
    if abs(area) > 1.001:
        found = _compare(theirs, ours, cv2.invertAffineTransform(matrix))
        return found and found._replace(ours=found.theirs, theirs=found.ours)
    size = ours.gray.shape[::-1]
    covered = cv2.warpAffine(np.ones_like(theirs.gray), matrix, size, flags=cv2.INTER_NEAREST)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    inside = cv2.warpAffine(np.ones_like(ours.gray), matrix, theirs.gray.shape[::-1], flags=flags)
    if min(covered.mean(), inside.mean()) < _SHOWN:
        return None
    # Editing adds no scenery. If each has some of its own, the camera has moved.
    if _has_scenery(ours.gray[covered == 0], ours) and _has_scenery(
        theirs.gray[inside == 0], theirs
    ):
        return None
    blurred = cv2.GaussianBlur(theirs.colors, (0, 0), 0.01 + 0.4 * max(1 / abs(area) - 1, 0) ** 0.5)
    laid = cv2.warpAffine(blurred, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    agreeing = _agreement(ours.gray, cv2.extractChannel(laid, 0), covered)
    if agreeing < _AGREEING:
        return None

    return _describe(ours.colors, laid, covered > 0, matrix, agreeing)


def _has_scenery(rim: Array, sketch: Sketch) -> bool:
    return rim.size > _STRAY * sketch.gray.size and not _is_plain(rim)


def _is_plain(grays: Array) -> bool:
    """Whether most have one shade, as in a border or in the corners of a tilted picture."""
    return bool((np.abs(grays - np.median(grays)) < 12).mean() > 0.7)


def _describe(ours: Array, theirs: Array, both: Array, matrix: Array, agreeing: float) -> Likeness:
    """Name the edits, from the colors of ours and of theirs as `matrix` lays it on ours."""
    a, b = (colors[both][::7].astype(np.float32) for colors in (ours, theirs))
    ours_gray, theirs_gray = (bool(np.abs(colors[:, 1:] - 128).mean() < 0.5) for colors in (a, b))
    shift = np.quantile(np.abs(a - b), 0.6, axis=0) / [6, 2, 2]
    angle = np.degrees(np.arctan2(matrix[0, 1], matrix[1, 1]))
    tilted = bool(abs((angle + 45) % 90 - 45) > 1)
    wider = bool(both.mean() < 0.96) and not tilted
    # A plain rim is a border, or a plain background that was cut off, so it proves neither first.
    cropped = wider and not _is_plain(ours[~both, 0])
    common = {
        "mirrored": np.linalg.det(matrix[:, :2]) < 0,
        "tilted" if tilted else "turned": tilted or abs(angle) > 45,
        "stretched": np.linalg.cond(matrix[:, :2]) > 1.05,
        "recolored": ours_gray == theirs_gray and shift.max() > 1,
        "partly changed": agreeing < 0.9 and not (tilted or wider),
    }
    ours_changed, theirs_changed = (
        ", ".join(name for name, holds in (signs | common).items() if holds) or "changed in details"
        for signs in (
            {"gray": ours_gray > theirs_gray, "bordered": wider and not cropped},
            {"gray": theirs_gray > ours_gray, "cropped": wider},
        )
    )
    if (theirs_gray > ours_gray or cropped) == (ours_gray > theirs_gray):
        return Likeness(ours_changed, theirs_changed)
    if ours_gray > theirs_gray:
        return Likeness(ours_changed, None, "the least edited")
    return Likeness(None, theirs_changed, "the least edited")


def _agreement(ours: Array, theirs: Array, covered: Array) -> float:
    """The share of cells in which the fine structure of two gray pictures is the same."""
    size = [side // _CELL for side in ours.shape[::-1]]
    if min(size) < 1:
        return 0

    def cells(plane: Array) -> Array:
        cut = plane[: size[1] * _CELL, : size[0] * _CELL]
        return np.asarray(cv2.resize(cut, size, interpolation=cv2.INTER_AREA))

    a, b = (
        cv2.GaussianBlur(plane, (0, 0), 1.0) - cv2.GaussianBlur(plane, (0, 0), 3.0)
        for plane in (ours.astype(np.float32), theirs.astype(np.float32))
    )
    ours_energy, theirs_energy = cells(a * a), cells(b * b)
    shared = cells(covered.astype(np.float32)) > 0.99
    telling = shared & (ours_energy + theirs_energy > 8)
    if telling.sum() < 12:
        return 0
    agreeing = (cells(a * b) > _CORRELATION * np.sqrt(ours_energy * theirs_energy))[telling]
    share = float(agreeing.mean())
    return share if share > 0.95 or agreeing.sum() > _FRAME * shared.sum() else 0

"""Median filtering, and clustering of gray levels into regions (Puviarasan et al.)."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from ...errors import CbirError
from ...kernels.arrays import Array, Pixels
from ...kernels.compiling import kernel, summing_kernel
from ..counting import count_bytes
from ..tile import Tile


class Regions(NamedTuple):
    centers: Array
    """The gray value of each cluster, darkest first."""
    cluster_of: Pixels
    """The cluster of each of the 256 gray levels."""
    image: Pixels
    """Each pixel replaced by its cluster's rounded center."""


def prepare(
    tile: Tile, median: int, segmentation: str, clusters: int, fuzziness: float, regions: bool
) -> tuple[Pixels, list[Pixels | None]]:
    """The gray image to describe, and a mask for each vector wanted of it (None for all of it).

    A region is flat in the segmented image, so regions are described by their own gray values.
    An empty region repeats another, which leaves the set of vectors as it is.
    """
    gray = tile.shared(filtered, median)
    if segmentation == "none":
        if regions:
            raise CbirError('regions = true needs segmentation = "k-means" or "fuzzy-c-means".')
        return gray, [None]
    result = tile.shared(find_regions, median, segmentation, clusters, fuzziness)
    if not regions:
        return result.image, [None]
    labels: Any = cv2.LUT(gray, result.cluster_of)
    masks = [(labels == cluster).view(np.uint8) for cluster in range(clusters)]
    spare = masks[labels[0, 0]]
    return gray, [mask if mask.any() else spare for mask in masks]


def filtered(tile: Tile, median: int) -> Pixels:
    smooth: Any = cv2.medianBlur(tile.gray, median)
    return np.asarray(smooth)


def find_regions(tile: Tile, median: int, method: str, clusters: int, fuzziness: float) -> Regions:
    """Cluster the gray levels, weighted by count: the same result as clustering the pixels."""
    centers, cluster_of, values = _levels(tile, median, method, clusters, fuzziness)
    image: Any = cv2.LUT(tile.shared(filtered, median), values)
    return Regions(centers, cluster_of, image)


def quality(
    tile: Tile, median: int, segmentation: str, clusters: int, fuzziness: float
) -> list[Any]:
    """SC, NCC, MSE and PSNR of the segmented image against its input. PSNR stops at 100 dB."""
    shares = tile.shared(level_counts, median) / tile.gray.size
    before = np.arange(256.0)
    after = _levels(tile, median, segmentation, clusters, fuzziness)[2].astype(np.float64)
    energy, kept, error = shares @ before**2, shares @ after**2, shares @ (before - after) ** 2
    return [
        energy / kept if kept else 1.0,
        shares @ (before * after) / energy if energy else 1.0,
        error,
        -10 * np.log10(max(error / 255**2, 1e-10)),
    ]


def _levels(
    tile: Tile, median: int, method: str, clusters: int, fuzziness: float
) -> tuple[Array, Array, Array]:
    counts = tile.shared(level_counts, median)
    return _cluster(counts, clusters, 1.0 if method == "k-means" else fuzziness)


def level_counts(tile: Tile, median: int) -> Array:
    return count_bytes(tile.shared(filtered, median).reshape(-1))


@kernel
def _cluster(counts: Array, clusters: int, fuzziness: float) -> tuple[Array, Array, Array]:
    """Centers, and each level's cluster and rounded center. A fuzziness of 1 is K-means."""
    present = np.flatnonzero(counts)
    levels, weights = present.astype(np.float64), counts[present].astype(np.float64)
    centers = levels[0] + (levels[-1] - levels[0]) * (np.arange(clusters) + 0.5) / clusters
    pull = np.empty((clusters, len(levels)))
    for _ in range(300 if fuzziness == 1 else 100):
        if fuzziness == 1:
            pull[:] = 0
            for i in range(len(levels)):
                pull[_nearest(levels[i], centers), i] = 1
        else:
            _fuzzy_pull(levels, centers, fuzziness, pull)
        if _move(centers, pull, levels, weights) < 1e-3:
            break
    cluster_of, values = np.empty(256, np.uint8), np.empty(256, np.uint8)
    for level in range(256):
        cluster_of[level] = _nearest(level, centers)
        values[level] = np.rint(centers[cluster_of[level]])
    return centers, cluster_of, values


@kernel
def _nearest(level: float, centers: Array) -> int:
    best = 0
    for c in range(1, len(centers)):
        if abs(level - centers[c]) < abs(level - centers[best]):
            best = c
    return best


@summing_kernel
def _fuzzy_pull(levels: Array, centers: Array, m: float, pull: Array) -> None:
    """Fill `pull` with the memberships to the power m."""
    total = np.zeros(len(levels))
    for c in range(len(centers)):
        row = pull[c]
        for i in range(len(levels)):
            row[i] = 1 / max((levels[i] - centers[c]) ** 2, 1e-18)
        if m != 2:
            row **= 1 / (m - 1)
        total += row
    for c in range(len(centers)):
        row = pull[c]
        for i in range(len(levels)):
            row[i] = (row[i] / total[i]) ** 2
        if m != 2:
            row **= m / 2


@summing_kernel
def _move(centers: Array, pull: Array, levels: Array, weights: Array) -> float:
    """Move each center to its weighted mean, and return the longest move."""
    longest = 0.0
    for c in range(len(centers)):
        mass = moment = 0.0
        for i in range(len(levels)):
            mass += pull[c, i] * weights[i]
            moment += pull[c, i] * weights[i] * levels[i]
        if mass > 0:
            longest = max(longest, abs(moment / mass - centers[c]))
            centers[c] = moment / mass
    return longest

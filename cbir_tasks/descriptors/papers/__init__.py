"""The descriptors of Nair et al. and of Puviarasan et al."""

from ..declaration import Descriptor, Parameter, Parameters

# Haralick's 14 in his order, then the homogeneity that Puviarasan et al. print.
HARALICK = (
    *("energy", "contrast", "correlation", "variance", "homogeneity"),
    *("sum-average", "sum-variance", "sum-entropy", "entropy"),
    *("difference-variance", "difference-entropy"),
    *("information-1", "information-2", "maximal-correlation", "homogeneity-abs"),
)

_PREPARATION = {
    "median": Parameter(1, choices=(1, 3, 5, 7)),
    "segmentation": Parameter("none", choices=("none", "k-means", "fuzzy-c-means")),
    "clusters": Parameter(4, low=1, high=256),
    "fuzziness": Parameter(2.0, low=1.1, high=10),
    "regions": Parameter(False),
}


def _hsv_columns(_: Parameters) -> list[str]:
    return [f"h{h}s{s}v{v}" for h in range(8) for s in range(3) for v in range(3)]


def _hog_columns(parameters: Parameters) -> list[str]:
    cells, bins = range(parameters["cells"]), range(parameters["orientations"])
    return [f"r{row}c{column}b{b}" for row in cells for column in cells for b in bins]


DESCRIPTORS = [
    Descriptor(
        "hsv",
        f"{__name__}.hsv:hsv_histogram",
        "Histogram of 8x3x3 unequal HSV bins, plain or cumulative",
        {"cumulative": Parameter(False)},
        columns=_hsv_columns,
    ),
    Descriptor(
        "hog",
        f"{__name__}.hog:oriented_gradients",
        "Histograms of unsigned gradient direction in a grid of cells",
        {"cells": Parameter(3, low=1, high=32), "orientations": Parameter(9, low=1, high=180)},
        columns=_hog_columns,
    ),
    Descriptor(
        "haralick",
        f"{__name__}.haralick:haralick",
        "Haralick's features of gray-level co-occurrence, averaged over four directions",
        {
            "features": Parameter(HARALICK[:14], choices=HARALICK),
            "levels": Parameter(16, low=2, high=256),
            "distance": Parameter(1, low=1, high=64),
            **_PREPARATION,
        },
        columns=lambda parameters: parameters["features"],
    ),
    Descriptor(
        "tamura",
        f"{__name__}.tamura:tamura",
        "Tamura's coarseness, contrast and directionality",
        {
            "scales": Parameter(5, low=0, high=8),
            "bins": Parameter(16, low=4, high=180),
            "threshold": Parameter(12.0, low=0.5, high=765),
            **_PREPARATION,
        },
        columns=lambda _: ["coarseness", "contrast", "directionality"],
        milliseconds=1.5,
    ),
    Descriptor(
        "hu",
        f"{__name__}.hu:hu_moments",
        "Hu's seven moment invariants, of gray values or of a binary region",
        {"binary": Parameter(False), "log": Parameter(False), **_PREPARATION},
        columns=lambda _: [f"phi{n}" for n in range(1, 8)],
    ),
    Descriptor(
        "segmentation-quality",
        f"{__name__}.segmentation:quality",
        "SC, NCC, MSE and PSNR of a segmented image against its input",
        {name: _PREPARATION[name] for name in ("median", "clusters", "fuzziness")}
        | {"segmentation": Parameter("fuzzy-c-means", choices=("k-means", "fuzzy-c-means"))},
        columns=lambda _: ["SC", "NCC", "MSE", "PSNR"],
        milliseconds=0.1,
    ),
]

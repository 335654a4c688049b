"""Declarations of the descriptors of the recipes `standard` and `copies`."""

from itertools import combinations_with_replacement, product

from ..declaration import Descriptor, Parameter, Parameters

CORRELOGRAM_BINS = 8, 3, 3
"""Hues, saturations and values."""
UNIFORM_PATTERNS = tuple(
    bits for bits in range(256) if (bits ^ (bits >> 1 | (bits & 1) << 7)).bit_count() <= 2
)
"""The rings of 8 bits whose ones form a single arc."""
MINIATURE_SIDE = 24
OUTLINE_SIDES = 6, 3
"""Of the gray grid and of the color grid."""
COVARIANCE_LEVELS = 3
COVARIANCE_ORIENTATIONS = 4
COVARIANCE_RESPONSES = (
    *(
        f"level{level}_{response}"
        for level in range(COVARIANCE_LEVELS)
        for response in (*(f"edge{i}" for i in range(COVARIANCE_ORIENTATIONS)), "dark", "bright")
    ),
    *("red_edge", "yellow_edge", "luma", "red", "yellow", "height", "radius"),
)


def _grid(**axes: int | tuple[object, ...]) -> list[str]:
    """A name for each combination, such as `row0_column2`; the last axis runs fastest."""
    labels = (
        [f"{name}{value}" for value in (range(axis) if isinstance(axis, int) else axis)]
        for name, axis in axes.items()
    )
    return ["_".join(parts) for parts in product(*labels)]


def _color_columns(given: Parameters) -> list[str]:
    return _grid(luma=given["luma_bins"], red=given["chroma_bins"], yellow=given["chroma_bins"])


def _correlogram_columns(given: Parameters) -> list[str]:
    hues, saturations, values = CORRELOGRAM_BINS
    return _grid(distance=tuple(given["distances"]), hue=hues, saturation=saturations, value=values)


def _pattern_columns(_: Parameters) -> list[str]:
    patterns = [*(f"{bits:08b}" for bits in UNIFORM_PATTERNS), "other"]
    return [f"{side}_{pattern}" for side in ("brighter", "darker") for pattern in patterns]


def _layout_columns(given: Parameters) -> list[str]:
    return _grid(row=given["cells"], column=given["cells"], orientation=given["bins"])


def _pair_columns(given: Parameters) -> list[str]:
    pairs = _grid(first=given["bins"], second=given["bins"])
    return [f"{way}_{pair}" for way in ("down", "right") for pair in pairs]


def _outline_columns(_: Parameters) -> list[str]:
    gray, color = OUTLINE_SIDES
    colors = _grid(row=color, column=color, chroma=("_red", "_blue"))
    return [*_grid(row=gray, column=gray), *colors, "constant"]


def _covariance_columns(_: Parameters) -> list[str]:
    return [f"{a}_by_{b}" for a, b in combinations_with_replacement(COVARIANCE_RESPONSES, 2)]


DESCRIPTORS: list[Descriptor] = [
    Descriptor(
        "soft-colors",
        f"{__name__}.color:soft_colors",
        "Histogram of opponent colors with soft bins, weighted toward the center or the edges",
        {
            "luma_bins": Parameter(4, low=2, high=16),
            "chroma_bins": Parameter(6, low=2, high=16),
            "weighting": Parameter("even", choices=("even", "center", "edges")),
        },
        columns=_color_columns,
        milliseconds=0.1,
    ),
    Descriptor(
        "color-correlogram",
        f"{__name__}.color:color_correlogram",
        "How often each HSV color lies near itself",
        {"distances": Parameter((1, 4), low=1, high=256)},
        columns=_correlogram_columns,
        milliseconds=0.1,
    ),
    Descriptor(
        "ternary-patterns",
        f"{__name__}.patterns:ternary_patterns",
        "Histograms of which of a pixel's 8 neighbors are brighter, and which darker",
        {
            "level": Parameter(0, low=0, high=8),
            "threshold": Parameter(4, low=0, high=254),
            "centered": Parameter(False),
        },
        columns=_pattern_columns,
        milliseconds=0.1,
    ),
    Descriptor(
        "orientation-layout",
        f"{__name__}.orientations:orientation_layout",
        "Contrast-normalized edge orientations on a coarse grid",
        {
            "level": Parameter(1, low=0, high=8),
            "cells": Parameter(5, low=1, high=16),
            "bins": Parameter(8, low=2, high=36),
        },
        columns=_layout_columns,
        milliseconds=0.1,
    ),
    Descriptor(
        "orientation-pairs",
        f"{__name__}.orientations:orientation_pairs",
        "Co-occurrence of edge orientations, which tells lines from curves and corners",
        {
            "level": Parameter(1, low=0, high=8),
            "bins": Parameter(8, low=2, high=36),
            "distance": Parameter(2, low=1, high=256),
        },
        columns=_pair_columns,
        milliseconds=0.1,
    ),
    Descriptor(
        "response-covariance",
        f"{__name__}.covariance:response_covariance",
        "Log-Euclidean covariance of edges and spots at three scales, color and position",
        {"floor": Parameter(0.02, low=1e-4, high=100.0)},
        columns=_covariance_columns,
        milliseconds=0.5,
    ),
    Descriptor(
        "outline",
        f"{__name__}.miniature:outline",
        "Gray and color on a coarse grid, which a light crop hardly changes",
        columns=_outline_columns,
        milliseconds=0.05,
    ),
    Descriptor(
        "miniature",
        f"{__name__}.miniature:miniature",
        f"The gray picture at {MINIATURE_SIDE} x {MINIATURE_SIDE}",
        columns=lambda _: _grid(row=MINIATURE_SIDE, column=MINIATURE_SIDE),
        milliseconds=0.05,
    ),
]

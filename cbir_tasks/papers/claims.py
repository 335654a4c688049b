"""What the two papers print, and a verdict on each claim from what was measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import mean

# Classes in Wang's order. Nair et al., Table 1: precision of each method.
NAIR = {
    "tiles-color": (0.36, 0.27, 0.38, 0.45, 0.26, 0.30, 0.65, 0.19, 0.15, 0.24),
    "tiles-texture": (0.21, 0.35, 0.50, 0.22, 0.29, 0.24, 0.73, 0.25, 0.18, 0.29),
    "tiles-color-texture": (0.41, 0.32, 0.37, 0.66, 0.43, 0.39, 0.87, 0.35, 0.34, 0.31),
    "tiles": (0.66, 0.44, 0.44, 0.88, 1.00, 0.88, 1.00, 0.55, 0.33, 0.44),
}
# Puviarasan et al., Table 1: SC, NCC and PSNR for each number of clusters.
SEGMENTATION = {
    "k-means": {
        4: (1.1879, 0.6834, 34.4330),
        5: (1.2078, 0.7266, 35.4351),
        6: (1.5122, 0.7356, 35.5910),
        7: (1.6122, 0.7786, 35.6176),
        8: (1.7123, 0.7834, 35.8631),
    },
    "fuzzy-c-means": {
        4: (1.1255, 0.7155, 34.9834),
        5: (1.1121, 0.7456, 35.8901),
        6: (1.2345, 0.7255, 35.9961),
        7: (1.2522, 0.7534, 36.4567),
        8: (1.2671, 0.7678, 36.5632),
    },
}
# Table 2: precision under Euclidean and Hausdorff distance.
FEATURE_SETS = {
    "tamura": (0.63, 0.58),
    "haralick-14": (0.67, 0.64),
    "hu": (0.74, 0.71),
    "texture-shape": (0.89, 0.82),
}
# Table 3: each class's precision, then its recall, under the same two distances.
CLASSES = (
    (
        (0.764, 0.673, 0.721, 0.755, 0.734, 0.684, 0.630, 0.771, 0.624, 0.732),
        (0.645, 0.533, 0.682, 0.694, 0.673, 0.596, 0.590, 0.678, 0.540, 0.610),
    ),
    (
        (0.712, 0.641, 0.692, 0.708, 0.698, 0.651, 0.599, 0.743, 0.594, 0.692),
        (0.624, 0.511, 0.643, 0.649, 0.613, 0.545, 0.556, 0.624, 0.520, 0.596),
    ),
)
# A preset's suffix, its name in tables, and which of the paper's two distances it reads.
READINGS = (
    ("", "Euclidean", 0),
    ("-hausdorff", "Hausdorff, values", 1),
    ("-regions", "Hausdorff, regions", 1),
)
CUTOFFS = (20, 88, 100)
TOLERANCE = 0.05


@dataclass(frozen=True)
class Measured:
    at_nine: Mapping[str, float]
    """Precision at 9 results, the query among them, of each of Nair's methods."""
    by_weight: Mapping[float, float]
    """The same for the proposed method, by the weight of color and HOG."""
    precision: Mapping[str, Mapping[int, float]]
    """Of each of Puviarasan's presets, at each cutoff."""
    quality: Mapping[tuple[str, int], tuple[float, float, float, float]]
    """SC, NCC, MSE and PSNR by method and number of clusters."""


Verdict = tuple[str, str, str, bool]
"""The claim, what the paper prints, what was measured, and whether it holds."""


def verdicts(found: Measured) -> list[dict[str, object]]:
    keys = "paper", "claim", "claimed", "measured", "holds"
    papers = ("Nair", _nair(found)), ("Puviarasan", _retrieval(found) + _segmentation(found))
    return [
        dict(zip(keys, (paper, *texts, bool(holds)), strict=True))
        for paper, rows in papers
        for *texts, holds in rows
    ]


def _nair(found: Measured) -> list[Verdict]:
    ours, theirs = found.at_nine, {name: mean(row) for name, row in NAIR.items()}
    gain, promised = (p["tiles"] - p["tiles-color-texture"] for p in (ours, theirs))
    leads = [
        p["tiles-color-texture"] - max(p["tiles-color"], p["tiles-texture"]) for p in (theirs, ours)
    ]
    best = max(found.by_weight, key=found.by_weight.__getitem__)
    return [
        _level("The proposed method's precision at 9", theirs["tiles"], ours["tiles"]),
        (
            "Color with texture beats either alone",
            f"{leads[0]:+.3f}",
            f"{leads[1]:+.3f}",
            leads[1] > 0,
        ),
        (
            "HOG adds much precision",
            f"{promised:+.3f}",
            f"{gain:+.3f}",
            gain >= promised - TOLERANCE,
        ),
        (
            "Equal weights are best (to within 0.01)",
            "0.5",
            f"{found.by_weight[0.5]:.3f} at 0.5; best {found.by_weight[best]:.3f} at {best}",
            found.by_weight[0.5] >= found.by_weight[best] - 0.01,
        ),
    ]


def _retrieval(found: Measured) -> list[Verdict]:
    def lead(claim: str, printed: float, pairs: list[tuple[str, str]]) -> Verdict:
        gaps = [found.precision[a][k] - found.precision[b][k] for a, b in pairs for k in CUTOFFS]
        return claim, f"{printed:+.2f}", f"{min(gaps):+.3f} to {max(gaps):+.3f}", min(gaps) > 0

    best = max(found.precision["texture-shape"].values())
    printed = {name: row[0] for name, row in FEATURE_SETS.items()}
    others = [name for name in FEATURE_SETS if name != "texture-shape"]
    return [
        _level("Table 2's precision, at the best cutoff", printed["texture-shape"], best),
        _level("Table 3's mean precision, at the best cutoff", mean(CLASSES[0][0]), best),
        lead(
            "Texture with shape beats its two parts",
            printed["texture-shape"] - printed["hu"],
            [("texture-shape", "hu"), ("texture-shape", "haralick-5")],
        ),
        lead(
            "It beats every other feature set of Table 2",
            printed["texture-shape"] - max(printed[name] for name in others),
            [("texture-shape", name) for name in others],
        ),
        lead(
            "Shape beats texture",
            printed["hu"] - printed["haralick-14"],
            [("hu", "haralick-14"), ("hu", "tamura")],
        ),
        *(
            lead(
                f"Euclidean beats {title}",
                printed["texture-shape"] - FEATURE_SETS["texture-shape"][1],
                [("texture-shape", f"texture-shape{suffix}")],
            )
            for suffix, title, _ in READINGS[1:]
        ),
    ]


def _segmentation(found: Measured) -> list[Verdict]:
    def span(values: list[float]) -> str:
        return f"{min(values):.2f} to {max(values):.2f}"

    def agree(name: str, theirs: int, ours: int, tolerance: float) -> Verdict:
        printed = [SEGMENTATION[method][clusters][theirs] for method, clusters in found.quality]
        measured = [row[ours] for row in found.quality.values()]
        close = all(abs(a - b) <= tolerance for a, b in zip(printed, measured, strict=True))
        return f"Table 1's {name} (to within {tolerance:g})", span(printed), span(measured), close

    counts = SEGMENTATION["k-means"]
    theirs = [SEGMENTATION["fuzzy-c-means"][n][2] - SEGMENTATION["k-means"][n][2] for n in counts]
    ours = [found.quality["fuzzy-c-means", n][3] - found.quality["k-means", n][3] for n in counts]
    return [
        ("Fuzzy c-means leads K-means in PSNR, dB", span(theirs), span(ours), min(ours) > 0),
        agree("PSNR", 2, 3, 1),
        agree("SC", 0, 0, TOLERANCE),
        agree("NCC", 1, 1, TOLERANCE),
    ]


def _level(claim: str, printed: float, measured: float) -> Verdict:
    return claim, f"{printed:.3f}", f"{measured:.3f}", measured >= printed - TOLERANCE

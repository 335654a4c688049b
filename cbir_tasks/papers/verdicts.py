"""A verdict on each of the papers' claims, by one rule, from what was measured."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any, NamedTuple

from .claims import CLASSES, CUTOFFS, FEATURE_SETS, NAIR, READINGS, SEGMENTATION

_TOLERANCE, _DECIBELS, _NEAR_BEST = 0.05, 1, 0.01
RULE = (
    "Each claim is put as differences between two figures, and it holds if every one of them lies "
    "in the range that it needs. To beat another, a method needs a lead above 0. A printed figure "
    f"may be missed by {_TOLERANCE}, or by {_DECIBELS} dB, and the best weight by {_NEAR_BEST}."
)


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


class _Ground(NamedTuple):
    """A measured figure, and what it is compared with."""

    figure: str
    value: float
    minus: str
    other: float


class _Claim(NamedTuple):
    text: str
    table: str
    """The name of the table that has its figures."""
    claimed: str
    measured: str | None
    """By default, the span of the differences."""
    grounds: Sequence[_Ground]
    low: float = 0
    high: float = math.inf


def judge_claims(found: Measured) -> list[dict[str, Any]]:
    papers = ("Nair", _nair(found)), ("Puviarasan", (*_retrieval(found), *_segmentation(found)))
    return [_judge(paper, claim) for paper, claims in papers for claim in claims]


def _judge(paper: str, claim: _Claim) -> dict[str, Any]:
    gaps = [ground.value - ground.other for ground in claim.grounds]
    grounds = [
        ground._asdict() | {"difference": gap, "in range": claim.low < gap < claim.high}
        for ground, gap in zip(claim.grounds, gaps, strict=True)
    ]
    below = f" and below {claim.high:.3g}" * (claim.high < math.inf)
    return {
        "paper": paper,
        "claim": claim.text,
        "claimed": claim.claimed,
        "measured": claim.measured or _span(gaps, "+.3f"),
        "holds": all(ground["in range"] for ground in grounds),
        "needs": f"above {claim.low:.3g}{below}",
        "table": claim.table,
        "grounds": grounds,
    }


def _span(values: Sequence[float], form: str = ".2f") -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (min(values), max(values))))


def _level(text: str, table: str, printed: float, figure: str, value: float) -> _Claim:
    ground = _Ground(figure, value, "printed", printed)
    return _Claim(text, table, f"{printed:.3f}", f"{value:.3f}", [ground], -_TOLERANCE)


def _nair(found: Measured) -> Iterator[_Claim]:
    ours, printed = found.at_nine, {name: mean(row) for name, row in NAIR.items()}

    def lead(text: str, first: str, others: Sequence[str], by_as_much: bool = False) -> _Claim:
        claimed = printed[first] - max(printed[name] for name in others)
        grounds = [_Ground(f"P@9 of {first}", ours[first], name, ours[name]) for name in others]
        low = claimed - _TOLERANCE if by_as_much else 0
        return _Claim(text, "nair_1", f"{claimed:+.3f}", None, grounds, low)

    text = "The proposed method's precision at 9"
    yield _level(text, "nair_1", printed["tiles"], "P@9 of tiles", ours["tiles"])
    parts = "tiles-color", "tiles-texture"
    yield lead("Color with texture beats either alone", "tiles-color-texture", parts)
    yield lead("HOG adds much precision", "tiles", ["tiles-color-texture"], by_as_much=True)
    even, best = found.by_weight[0.5], max(found.by_weight, key=found.by_weight.__getitem__)
    ground = _Ground("P@9 at weight 0.5", even, f"the best, at {best}", found.by_weight[best])
    measured = f"{even:.3f} at 0.5; best {ground.other:.3f} at {best}"
    yield _Claim("Equal weights are best", "nair_weights", "0.5", measured, [ground], -_NEAR_BEST)


def _retrieval(found: Measured) -> Iterator[_Claim]:
    ours, printed = found.precision, {name: row[0] for name, row in FEATURE_SETS.items()}

    def lead(text: str, claimed: float, first: str, others: Sequence[str]) -> _Claim:
        grounds = [
            _Ground(f"P@{k} of {first}", ours[first][k], name, ours[name][k])
            for name in others
            for k in CUTOFFS
        ]
        return _Claim(text, "puviarasan_2", f"{claimed:+.2f}", None, grounds)

    both = "texture-shape"
    cutoff = max(CUTOFFS, key=ours[both].__getitem__)
    best = f"P@{cutoff} of {both}", ours[both][cutoff]
    yield _level("Table 2's precision, at the best cutoff", "puviarasan_2", printed[both], *best)
    text = "Table 3's mean precision, at the best cutoff"
    yield _level(text, "puviarasan_3", mean(CLASSES[0][0]), *best)
    text = "Texture with shape beats its two parts"
    yield lead(text, printed[both] - printed["hu"], both, ["hu", "haralick-5"])
    others = [name for name in FEATURE_SETS if name != both]
    claimed = printed[both] - max(printed[name] for name in others)
    yield lead("It beats every other feature set of Table 2", claimed, both, others)
    claimed = printed["hu"] - printed["haralick-14"]
    yield lead("Shape beats texture", claimed, "hu", ["haralick-14", "tamura"])
    for suffix, title, column in READINGS[1:]:
        claimed = printed[both] - FEATURE_SETS[both][column]
        yield lead(f"Euclidean beats {title}", claimed, both, [both + suffix])


def _segmentation(found: Measured) -> Iterator[_Claim]:
    def agree(name: str, short: str, theirs: int, ours: int, tolerance: float) -> _Claim:
        grounds = [
            _Ground(f"{short} of {how}, {n}", row[ours], "printed", SEGMENTATION[how][n][theirs])
            for (how, n), row in found.quality.items()
        ]
        spans = _span([each.other for each in grounds]), _span([each.value for each in grounds])
        text = f"Table 1's {name} ({short})"
        return _Claim(text, "puviarasan_1", *spans, grounds, -tolerance, tolerance)

    fuzzy, plain = SEGMENTATION["fuzzy-c-means"], SEGMENTATION["k-means"]
    psnr = {key: row[3] for key, row in found.quality.items()}
    grounds = [
        _Ground(
            f"PSNR of fuzzy-c-means, {n}", psnr["fuzzy-c-means", n], "k-means", psnr["k-means", n]
        )
        for n in plain
    ]
    claimed = _span([fuzzy[n][2] - plain[n][2] for n in plain], "+.2f")
    yield _Claim("Fuzzy c-means leads K-means in PSNR, dB", "puviarasan_1", claimed, None, grounds)
    yield agree("peak signal-to-noise ratio", "PSNR", 2, 3, _DECIBELS)
    yield agree("structural content", "SC", 0, 0, _TOLERANCE)
    yield agree("normalized cross-correlation", "NCC", 1, 1, _TOLERANCE)

"""The papers' tables, with each claimed figure beside the measured one."""

import re
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

import pyarrow as pa

from ..evaluation.outcome import Evaluation
from . import claims
from .claims import CUTOFFS, READINGS
from .verdicts import Measured

MEASURES = ["P@8", "R@8", "mAP", *(f"{kind}@{k}" for k in CUTOFFS for kind in "PR")]
WEIGHTS = {step / 10: f"color weight {step / 10}" for step in range(11)}

# How copies of Corel-1000 name its folders, in Wang's order.
_CLASS_WORDS = (
    *("afric|people|trib", "beach|sea", "build|monum|archit", "bus", "dino"),
    *("eleph", "flower|rose", "horse", "mount|snow", "food|dish"),
)
_MEAN = "mean"


class PaperTables:
    def __init__(self, evaluation: Evaluation, quality: Mapping[tuple[str, int], Any]) -> None:
        self.quality = quality
        self.overall = {row["recipe"]: row for row in evaluation}
        self.classes: dict[str, dict[str, dict[str, Any]]] = {}
        for row in evaluation.per_class().to_pylist():
            # The query is the first of its own 9 results, and one of its class.
            hits = 1 + 8 * row["P@8"]
            nine = {
                "P@9": hits / 9,
                "R@9": hits / row["queries"],
                "F@9": 2 * hits / (9 + row["queries"]),
            }
            self.classes.setdefault(row["recipe"], {})[row["class"]] = row | nine
        for rows in self.classes.values():
            names = [*MEASURES, "P@9", "R@9", "F@9"]
            rows[_MEAN] = {name: mean(row[name] for row in rows.values()) for name in names}

    def measured(self) -> Measured:
        return Measured(
            {name: self.classes[name][_MEAN]["P@9"] for name in claims.NAIR},
            {weight: self.classes[name][_MEAN]["P@9"] for weight, name in WEIGHTS.items()},
            {name: {k: row[f"P@{k}"] for k in CUTOFFS} for name, row in self.overall.items()},
            self.quality,
        )

    def nair_1(self) -> pa.Table:
        return pa.Table.from_pylist(
            [
                {"method": method, "class": name, "claimed P": _printed(printed, name)}
                | {key: row[key] for key in ("P@9", "R@9", "F@9")}
                for method, printed in claims.NAIR.items()
                for name, row in self.classes[method].items()
            ]
        )

    def nair_weights(self) -> pa.Table:
        return pa.Table.from_pylist(
            [
                {"weight of color and HOG": weight, "P@9": self.classes[name][_MEAN]["P@9"]}
                | {key: self.overall[name][key] for key in ("P@20", "mAP")}
                for weight, name in WEIGHTS.items()
            ]
        )

    def puviarasan_1(self) -> pa.Table:
        rows = []
        for (method, clusters), (sc, ncc, mse, psnr) in self.quality.items():
            printed = claims.SEGMENTATION[method][clusters]
            rows.append(
                {"method": method, "clusters": clusters, "claimed SC": printed[0], "SC": sc}
                | {"claimed NCC": printed[1], "NCC": ncc, "MSE": mse}
                | {"claimed PSNR": printed[2], "PSNR": psnr}
            )
        return pa.Table.from_pylist(rows)

    def puviarasan_2(self) -> pa.Table:
        keys = [*(f"P@{k}" for k in CUTOFFS), "mAP"]
        rows: list[tuple[str, str, str, float | None]] = [
            (name, suffix, title, printed[column])
            for suffix, title, column in READINGS
            for name, printed in claims.FEATURE_SETS.items()
        ]
        # The paper gives no figure for the texture part of its method alone.
        rows.insert(len(claims.FEATURE_SETS), ("haralick-5", *READINGS[0][:2], None))
        return pa.Table.from_pylist(
            [
                {"features": name, "distance": title, "claimed P": printed}
                | {key: self.overall[name + suffix][key] for key in keys}
                | {"recipe": name + suffix}
                for name, suffix, title, printed in rows
            ]
        )

    def puviarasan_3(self) -> pa.Table:
        rows = []
        for suffix, title, column in READINGS:
            for name, measured in self.classes[f"texture-shape{suffix}"].items():
                row: dict[str, Any] = {"distance": title, "class": name}
                for kind, printed in zip("PR", claims.CLASSES[column], strict=True):
                    row[f"claimed {kind}"] = _printed(printed, name)
                    row |= {f"{kind}@{k}": measured[f"{kind}@{k}"] for k in CUTOFFS}
                rows.append(row)
        return pa.Table.from_pylist(rows)


def _printed(figures: Sequence[float], name: str) -> float | None:
    """The paper's figure for a class, if its name tells which of the paper's it is."""
    if name == _MEAN:
        return mean(figures)
    folder = name.rpartition("/")[2].lower()
    matches = [n for n, words in enumerate(_CLASS_WORDS) if re.search(words, folder)]
    return figures[matches[0]] if len(matches) == 1 else None

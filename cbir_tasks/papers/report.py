"""Write the papers' tables and the verdicts as a page, with Markdown and CSV beside it."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ..files.locations import Place
from ..reports.charts import Chart
from ..reports.output import output_folder
from ..reports.pages import render
from ..reports.tables import markdown_text, to_csv, to_markdown
from ..runtime.version import code_version
from .claims import PAPERS
from .tables import PaperTables
from .verdicts import RULE

_TITLES = {
    "nair_1": "Nair et al., Table 1: 9 results, the query among them",
    "nair_weights": "Nair et al.: the weight that the paper sets to 0.5",
    "puviarasan_1": "Puviarasan et al., Table 1: segmentation quality",
    "puviarasan_2": "Puviarasan et al., Table 2: feature sets and distances",
    "puviarasan_3": "Puviarasan et al., Table 3: each class",
}
_METHOD = (
    "Every image is a query. It is left out of its own results, but for Nair's figures at 9. "
    "Features are scaled by statistics of the evaluated images, and nothing is re-ranked. "
    "Puviarasan et al. name no cutoff; the ratio of their precision to their recall implies "
    "about 88."
)
_TERMS = (
    "P@k, R@k and F@k are precision, recall and F-score among the first k results, and mAP is the "
    "mean average precision. A segmented image is compared with its input by structural content "
    "(SC), normalized cross-correlation (NCC), mean squared error (MSE) and peak signal-to-noise "
    "ratio (PSNR, in dB)."
)


def verdict_table(verdicts: list[dict[str, Any]]) -> pa.Table:
    table = pa.Table.from_pylist(verdicts).select(["paper", "claim", "claimed", "measured"])
    words = ["holds" if row["holds"] else "does not hold" for row in verdicts]
    return table.append_column("verdict", pa.array(words))


def write_reproduction(
    papers: PaperTables, verdicts: list[dict[str, Any]], notes: list[str], examples: Any, out: Place
) -> None:
    tables = {name: getattr(papers, name)() for name in _TITLES}
    sweep = tables["nair_weights"]
    x_label, *measures = sweep.column_names
    curves = {name: sweep[name].to_numpy() for name in measures}
    figures = Chart(
        "tiles", x_label, "mean over queries", sweep[x_label].to_numpy(), curves
    ).files()
    words = {"rule": RULE, "method": _METHOD, "terms": _TERMS}
    page = render(
        "reproduction.html",
        **words,
        papers=PAPERS,
        verdicts=verdicts,
        notes=notes,
        titles=_TITLES,
        tables=tables,
        sweep=figures["svg"],
        examples=examples,
        version=code_version(),
    )
    grounds = [
        {"claim": verdict["claim"], "needs": verdict["needs"]} | ground
        for verdict in verdicts
        for ground in verdict["grounds"]
    ]
    tables = {
        "verdicts": verdict_table(verdicts),
        "grounds": pa.Table.from_pylist(grounds),
    } | tables
    titles = {"verdicts": "Verdicts", "grounds": "What they rest on"} | _TITLES
    parts = [
        "# The two papers, claimed and measured\n",
        *(f"{markdown_text(text)}\n" for text in (*PAPERS.values(), *words.values(), *notes)),
        *(f"## {titles[name]}\n\n{to_markdown(table, 3)}" for name, table in tables.items()),
    ]
    files = {"report.html": page, "report.md": "\n".join(parts)}
    files |= {f"{name}.csv": to_csv(table) for name, table in tables.items()}
    with output_folder(out) as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
        for kind, data in figures.items():
            Path(folder, f"nair_weights.{kind}").write_bytes(data)

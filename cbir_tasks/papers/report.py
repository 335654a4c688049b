"""Write the papers' tables and the verdicts as a page, with Markdown and CSV beside it."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ..files.locations import Place
from ..reports.charts import line_chart
from ..reports.output import output_folder
from ..reports.pages import render
from ..reports.tables import markdown_text, to_csv, to_markdown
from ..runtime.version import code_version
from . import claims
from .tables import PaperTables

_TITLES = {
    "verdicts": "Verdicts",
    "nair_1": "Nair et al., Table 1: 9 results, the query among them",
    "nair_weights": "Nair et al.: the weight that the paper sets to 0.5",
    "puviarasan_1": "Puviarasan et al., Table 1: segmentation quality",
    "puviarasan_2": "Puviarasan et al., Table 2: feature sets and distances",
    "puviarasan_3": "Puviarasan et al., Table 3: each class",
}
_METHOD = (
    "Every image is a query. It is left out of its own results, but for Nair's figures at 9. "
    f"A claimed level holds if the measured one is at most {claims.TOLERANCE} below it. "
    "A claimed lead holds if it is there at every cutoff. Puviarasan et al. name no cutoff; "
    "the ratio of their precision to their recall implies about 88."
)


def verdict_table(verdicts: list[dict[str, Any]]) -> pa.Table:
    table = pa.Table.from_pylist(verdicts)
    words = ["holds" if row["holds"] else "does not hold" for row in verdicts]
    return table.drop_columns("holds").append_column("verdict", pa.array(words))


def write_reproduction(
    papers: PaperTables, verdicts: list[dict[str, Any]], notes: list[str], examples: Any, out: Place
) -> None:
    tables = {"verdicts": verdict_table(verdicts)}
    tables |= {name: getattr(papers, name)() for name in _TITLES if name != "verdicts"}
    weights, *curves = (column.to_numpy() for column in tables["nair_weights"].columns)
    page = render(
        "reproduction.html",
        method=_METHOD,
        notes=notes,
        titles=_TITLES,
        tables=tables,
        sweep=line_chart("Measures by weight", "weight of color and HOG", "mean", weights, curves),
        examples=examples,
        version=code_version(),
    )
    parts = [
        "# The two papers, claimed and measured\n",
        *(f"{markdown_text(t)}\n" for t in (_METHOD, *notes)),
    ]
    parts += [f"## {_TITLES[name]}\n\n{to_markdown(table, 3)}" for name, table in tables.items()]
    files = {"report.html": page, "report.md": "\n".join(parts)}
    files |= {f"{name}.csv": to_csv(table) for name, table in tables.items()}
    with output_folder(out) as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")

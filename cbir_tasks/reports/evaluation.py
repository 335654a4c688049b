"""An evaluation's report: one HTML page, and its numbers in files beside it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ..evaluation.results import NEAREST_DEPTH, Evaluation
from ..files.columns import strings
from . import sections
from .pages import render
from .tables import markdown_text, to_csv, to_latex, to_markdown

Rows = Sequence[Mapping[str, Any]]


def write_report(evaluation: Evaluation, out: Path, thumbnail: sections.Thumbnail) -> Path:
    """Write `report.html` and the files beside it into the folder `out`; return the page's path.

    `thumbnail(path, is_query)` gives a small JPEG, or None where the source is offline. It is
    called from a few threads, once for an image; `is_query` is True only for an image of a
    separate store of queries.
    """
    summary, comparisons = evaluation.summary(), evaluation.comparisons()
    per_class = evaluation.per_class()
    means = _means(evaluation, summary)
    figures = ["difference", "low", "high", "p", "p_holm"]
    files = {
        "summary.json": _json(summary),
        "summary.csv": to_csv(means),
        "summary.md": markdown_summary(evaluation),
        "summary.tex": to_latex(means),
        "per_class.csv": to_csv(per_class),
        "comparisons.csv": to_csv(_table(comparisons, ["measure", "recipe", "other"], figures)),
        "evaluation.json": _json(_record(evaluation, summary, comparisons)),
        "report.html": _page(evaluation, summary, comparisons, per_class, thumbnail),
    }
    with (out / "per_query.parquet").open("wb") as file:
        pyarrow.parquet.write_table(evaluation.per_query(), file, compression="zstd")
    for name, text in files.items():
        (out / name).write_bytes(text.encode(errors="replace"))
    return out / "report.html"


def markdown_summary(evaluation: Evaluation) -> str:
    """The table of means over queries, with the protocol and the notes."""
    parts = [
        to_markdown(_means(evaluation, evaluation.summary())),
        markdown_text(f"Means over queries. {evaluation.relevance.protocol}") + "\n",
        "".join(f"- {markdown_text(note)}\n" for note in evaluation.notes),
    ]
    return "\n".join(filter(None, parts))


def _means(evaluation: Evaluation, summary: Rows) -> pa.Table:
    return _table(summary, ["recipe"], ["queries", *evaluation.names])


def _table(rows: Rows, texts: list[str], numbers: list[str]) -> pa.Table:
    columns = {key: strings(row[key] for row in rows) for key in texts}
    columns |= {key: pa.array(np.array([row[key] for row in rows])) for key in numbers}
    return pa.table(columns)


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"


def _record(evaluation: Evaluation, summary: Rows, comparisons: Rows) -> dict[str, Any]:
    return {
        **evaluation.provenance,
        "protocol": evaluation.relevance.protocol,
        "counts": evaluation.relevance.counts,
        "notes": evaluation.notes,
        "recipes": {result.name: result.recipe for result in evaluation.results},
        "summary": summary,
        "comparisons": comparisons,
        "precision_recall": {r.name: r.precision_recall.tolist() for r in evaluation.results},
        "precision_at_k": {r.name: r.precision_at.tolist() for r in evaluation.results},
    }


def _page(
    evaluation: Evaluation,
    summary: Rows,
    comparisons: Rows,
    per_class: pa.Table,
    thumbnail: sections.Thumbnail,
) -> str:
    examples = [sections.examples(evaluation, result) for result in evaluation.results]
    pictures = (
        picture
        for groups in examples
        for group in groups.values()
        for example in group
        for picture in example.pictures
    )
    recipes = [
        {
            "name": result.name,
            "definition": _json(result.recipe),
            "confusions": sections.confusions(evaluation, result),
            "examples": shown,
        }
        for result, shown in zip(evaluation.results, examples, strict=True)
    ]
    return render(
        "evaluation.html",
        evaluation=evaluation,
        summary=summary,
        comparisons=comparisons,
        leading=evaluation.names[sections.leading_column(evaluation)],
        clusters=int(evaluation.clusters.max()) + 1,
        depth=min(NEAREST_DEPTH, evaluation.results[0].nearest.shape[1]),
        charts=sections.charts(evaluation),
        classes=sections.class_rows(evaluation, per_class),
        recipes=recipes,
        thumbnails=sections.thumbnails(pictures, thumbnail),
    )

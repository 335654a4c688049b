"""An evaluation's report: one HTML page, and its numbers and figures in files beside it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ..evaluation.outcome import Evaluation
from ..evaluation.results import CONDITIONS, ProtocolResult
from ..evaluation.significance import SIGNIFICANT
from . import sections
from .charts import Chart
from .confusion import confusion
from .latex import latex_summary
from .pages import render
from .tables import markdown_text, to_csv, to_markdown

_COMPARED = ["measure", "recipe", "other", "difference", "low", "high", "p", "p_holm"]
_COMPARED += [*CONDITIONS, "other_fitted", "other_reranked"]


def write_report(
    evaluation: Evaluation, out: Path, thumbnail: sections.Thumbnail, missed: sections.Missed
) -> Path:
    """Write `report.html` and the files beside it into the folder `out`; return the page's path.

    `thumbnail(path, is_query)` gives a small JPEG, or None where the source is offline. It is
    called from a few threads, once for an image; `is_query` is True only for an image of a
    separate store of queries.
    """
    summary, comparisons = evaluation.summary(), evaluation.comparisons()
    files: dict[str, str | bytes] = {
        "summary.tex": latex_summary(evaluation),
        "summary.md": markdown_summary(evaluation),
        "summary.csv": to_csv(_means(evaluation)),
        "summary.json": _json(summary),
        "comparisons.csv": to_csv(_table(comparisons, _COMPARED)),
        "per_class.csv": to_csv(evaluation.per_class()),
        "evaluation.json": _json(_record(evaluation)),
    }
    with (out / "per_query.parquet").open("wb") as file:
        pyarrow.parquet.write_table(evaluation.per_query(), file, compression="zstd")
    parts = [_part(evaluation, protocol, missed, files) for protocol in evaluation.protocols]
    pictures = (
        picture
        for part in parts
        for recipe in part["recipes"]
        for group in recipe["examples"].values()
        for example in group
        for picture in example.pictures
    )
    files["report.html"] = render(
        "evaluation.html",
        evaluation=evaluation,
        protocols=parts,
        significant=SIGNIFICANT,
        files=[*files, "per_query.parquet"],
        definitions={each.name: _json(each.recipe) for each in evaluation.protocols[0].results},
        thumbnails=sections.thumbnails(pictures, thumbnail),
    )
    for name, data in files.items():
        (out / name).write_bytes(data.encode(errors="replace") if isinstance(data, str) else data)
    return out / "report.html"


def markdown_summary(evaluation: Evaluation) -> str:
    """The table of means over queries, with the protocol and the notes."""
    protocols = " ".join(each.relevance.protocol for each in evaluation.protocols)
    parts = [
        to_markdown(_means(evaluation)),
        markdown_text(f"Means over the queries of {evaluation.dataset}. {protocols}") + "\n",
        "".join(f"- {markdown_text(note)}\n" for note in evaluation.notes),
    ]
    return "\n".join(filter(None, parts))


def file_suffix(evaluation: Evaluation, protocol: ProtocolResult) -> str:
    """What sets the stems of a protocol's files apart, where there are several."""
    return f"-{protocol.relevance.kind}" * (len(evaluation.protocols) > 1)


def _means(evaluation: Evaluation) -> pa.Table:
    return _table(evaluation.summary(), ["recipe", "queries", *evaluation.names, *CONDITIONS])


def _table(rows: Sequence[Mapping[str, Any]], columns: list[str]) -> pa.Table:
    return pa.table({key: [row[key] for row in rows] for key in columns})


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"


def _record(evaluation: Evaluation) -> dict[str, Any]:
    records = {
        each.relevance.kind: {
            "protocol": each.relevance.protocol,
            "counts": each.relevance.counts,
            "precision_recall": {r.name: r.precision_recall.tolist() for r in each.results},
            "precision_at_k": {r.name: r.precision_at.tolist() for r in each.results},
        }
        for each in evaluation.protocols
    }
    return {
        **evaluation.provenance,
        "dataset": evaluation.dataset,
        "notes": evaluation.notes,
        "recipes": {result.name: result.recipe for result in evaluation.protocols[0].results},
        "summary": evaluation.summary(),
        "comparisons": evaluation.comparisons(),
        **({"protocols": records} if len(records) > 1 else next(iter(records.values()))),
    }


def _part(
    evaluation: Evaluation,
    protocol: ProtocolResult,
    missed: sections.Missed,
    files: dict[str, str | bytes],
) -> dict[str, Any]:
    """What the page shows of one protocol. Its own files are added to `files`."""
    relevance, figures, recipes, mistakes = protocol.relevance, {}, [], []
    for stem, chart in sections.charts(protocol, evaluation.dataset).items():
        stem += file_suffix(evaluation, protocol)
        drawn = chart.files()
        figures[stem] = f"{chart.y_label.capitalize()} against {chart.x_label}", drawn["svg"]
        files |= {f"{stem}.{kind}": data for kind, data in drawn.items()}
        files[f"{stem}.csv"] = to_csv(_points(protocol, chart))
    for result in protocol.results:
        confused = None
        if len(relevance.classes):
            pairs = confusion(relevance, result.nearest)
            mistakes.append(protocol.labelled(result, pairs.mistakes(relevance.classes)))
            confused = sections.confusions(protocol, result, pairs)
        examples = sections.examples(protocol, result, missed)
        recipes.append({"name": result.name, "confusions": confused, "examples": examples})
    if mistakes:
        files["confusions.csv"] = to_csv(pa.concat_tables(mistakes))
    return {
        "found": protocol,
        "leading": protocol.names[sections.leading_column(protocol)],
        "clusters": int(np.max(protocol.clusters)) + 1,
        "figures": figures,
        "classes": sections.class_rows(protocol, protocol.per_class()),
        "recipes": recipes,
    }


def _points(protocol: ProtocolResult, chart: Chart) -> pa.Table:
    return pa.concat_tables(
        protocol.labelled(r, pa.table({chart.x_label: chart.x, "precision": chart.curves[r.name]}))
        for r in protocol.results
    )

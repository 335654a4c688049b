"""An evaluation's means as a table for a paper."""

from ..evaluation.outcome import Evaluation
from ..evaluation.results import ProtocolResult
from ..evaluation.significance import SIGNIFICANT
from .tables import latex_text


def latex_summary(evaluation: Evaluation) -> str:
    """One box, for the package booktabs: the table, and under it how to read it."""
    several, first = len(evaluation.protocols) > 1, evaluation.protocols[0]
    texts, numbers = ["recipe", *["protocol"] * several], ["queries", *evaluation.names]
    layout = "l" * len(texts) + "r" * len(numbers)
    lines = [r"\begin{tabular}{@{}c@{}}", rf"\begin{{tabular}}{{{layout}}}", r"\toprule"]
    lines.append(_line(list(map(latex_text, texts + numbers))))
    for protocol in evaluation.protocols:
        lines.append(r"\midrule")
        columns = [_marked(protocol, name) for name in evaluation.names]
        for row, *cells in zip(protocol.summary, *columns, strict=True):
            lines.append(
                _line([*(latex_text(str(row[key])) for key in [*texts, "queries"]), *cells])
            )
    said = [f"{evaluation.dataset}.", *(each.relevance.protocol for each in evaluation.protocols)]
    notes = [latex_text(sentence) for sentence in (*said, *first.describe_conditions())]
    if len(first.results) > 1:
        notes.append("Bold: the best value.")
    if first.comparisons:
        test = rf"paired test, $p < {SIGNIFICANT}$ after Holm's correction"
        notes.append(rf"$^\dagger$Worse than the best ({test}).")
    lines += [r"\bottomrule", r"\end{tabular} \\", r"\noalign{\smallskip}"]
    lines += [r"\parbox{\linewidth}{\footnotesize", *notes, "}", r"\end{tabular}", ""]
    return "\n".join(lines)


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _marked(protocol: ProtocolResult, measure: str) -> list[str]:
    """One measure's cells. Values that read alike are marked alike."""
    values = {row["recipe"]: row[measure] for row in protocol.summary}
    best = protocol.best(measure)
    beaten = {
        name
        for test in protocol.comparisons
        if test["measure"] == measure and test["p_holm"] < SIGNIFICANT
        for name, rival in ((test["recipe"], test["other"]), (test["other"], test["recipe"]))
        if rival == best
    }
    cells = []
    for name, value in values.items():
        text = f"{value:.4f}"
        if len(values) > 1 and text == f"{values[best]:.4f}":
            cells.append(rf"\textbf{{{text}}}")
        else:
            cells.append(text + r"\rlap{$^\dagger$}" * (name in beaten))
    return cells

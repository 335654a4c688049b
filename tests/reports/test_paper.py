"""What a researcher takes from a report into a paper."""

import csv
import re
import subprocess
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from pypdf import PdfReader

import cbir_tasks as cbir
from tests.conftest import program
from tests.support.vectors import plain_order, vector_store

NAMES = "_good $x^2$ & 5%", "poor [1] #~", "near"
LABELS = np.arange(240) // 20


@pytest.fixture(scope="module")
def vectors():
    """Class 0 lies among class 1. The classes from 6 on lie far from all others."""
    centers = np.array([1, 1, 3, 5, 7, 9, *range(100, 700, 100)])
    return centers[LABELS, None] + np.random.default_rng(0).normal(size=(240, 3)) * 0.6


@pytest.fixture(scope="module")
def report(vectors, tmp_path_factory):
    root, noise = tmp_path_factory.mktemp("report"), np.random.default_rng(1).normal(size=(240, 3))
    _, paths = vector_store(root / "aerial_2.cbir", vectors, LABELS, name=NAMES[0])
    cbir.import_vectors(noise, root / "aerial_2.cbir", paths, NAMES[1])
    cbir.import_vectors(vectors + noise / 30, root / "aerial_2.cbir", paths, NAMES[2])
    evaluation = cbir.evaluate(root / "aerial_2.cbir", measures="mAP,ANMRR", out=root / "out")
    return evaluation, root / "out", paths


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_the_table_and_the_figures_compile_in_a_paper(report, tmp_path):
    evaluation, out, _ = report
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        rf"\begin{{table}}\centering\input{{{out}/summary.tex}}\caption{{Ours}}\end{{table}}"
        rf"\noindent\includegraphics[width=8cm]{{{out}/precision_recall.pdf}}\end{{document}}"
    )
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    text = PdfReader(tmp_path / "paper.pdf").pages[0].extract_text()
    assert all(f"{row['mAP']:.4f}" in text for row in evaluation)
    assert "interpolated precision" in text

    lines = (out / "summary.tex").read_text().splitlines()[5:8]
    best = {f"{pick(r[n] for r in evaluation):.4f}" for pick, n in ((max, "mAP"), (min, "ANMRR"))}
    assert set(re.findall(r"textbf\{(.*?)\}", "".join(lines))) == best
    assert [line.count("dagger") for line in lines] == [0, 2, 0]


@pytest.mark.parametrize("stem", ["precision_recall", "precision_at_k"])
def test_curves_stand_alone_and_differ_by_more_than_color(report, stem):
    evaluation, out, _ = report
    svg = ElementTree.parse(out / f"{stem}.svg")
    texts = {each.text for each in svg.iterfind(".//{*}text")}
    assert texts >= {*NAMES, "aerial_2, leave-one-out"}
    styles = [
        each.get("style", "") for each in svg.iterfind(".//{*}g[@id='legend_1']/{*}g/{*}path")
    ]
    assert len({re.sub("stroke: #[0-9a-f]+", "", style) for style in styles}) == 3
    page = PdfReader(out / f"{stem}.pdf").pages[0]
    assert all(name in page.extract_text() for name in NAMES)
    assert all(
        font.get_object()["/Subtype"] != "/Type3" for font in page["/Resources"]["/Font"].values()
    )
    points = [float(r["precision"]) for r in rows_of(out / f"{stem}.csv") if r["recipe"] == "near"]
    near = evaluation.protocols[0].results[2]
    assert points == getattr(near, stem.removesuffix("_k")).tolist()


def test_hard_classes_are_told_what_ranks_ahead_and_perfect_ones_are_not_accused(report):
    _, out, _ = report
    rows = [row for row in rows_of(out / "confusions.csv") if row["recipe"] == NAMES[0]]
    assert {row["class"] for row in rows} <= set("012345")
    assert [next(row["ahead"] for row in rows if row["class"] == name) for name in "01"] == [
        "1",
        "0",
    ]
    table = (out / "report.html").read_text().split('class="confused"')[1].split("</table>")[0]
    assert set(re.findall(r'<th class="text" title="(\d+)"', table)[:2]) == {"0", "1"}


def test_a_worst_query_shows_what_it_missed_and_where(report, vectors):
    _, out, paths = report
    page = (out / "report.html").read_text()
    assert f"<title>Retrieval on aerial_2, {date.today()}</title>" in page
    pattern = r">(\S+): mAP .*?The first that it missed is (\S+), at rank (\d+)"
    told = re.findall(pattern, page.split("<h2>poor")[0])
    assert len(told) == 4
    for query, missed, rank in told:
        order = plain_order(vectors[[paths.index(query)]], vectors, paths)[1][0, 1:]
        later = [n for n, row in enumerate(order, 1) if n > 10 and paths[row][:2] == query[:2]]
        assert (missed, int(rank)) == (paths[order[later[0] - 1]], later[0])

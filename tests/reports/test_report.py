import csv
import io
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytrec_eval
from markdown_it import MarkdownIt
from PIL import Image

from cbir_tasks.errors import CbirError
from cbir_tasks.evaluation.measures import parse_measures, score_block
from cbir_tasks.evaluation.outcome import Evaluation
from cbir_tasks.evaluation.results import ProtocolResult, RecipeResult
from cbir_tasks.files.columns import take
from cbir_tasks.reports import evaluation as report
from cbir_tasks.reports import trec
from cbir_tasks.reports.cards import Card
from cbir_tasks.reports.confusion import confusion
from cbir_tasks.reports.evaluation import markdown_summary
from cbir_tasks.reports.publishing import publish
from cbir_tasks.reports.sheets import Sheet
from cbir_tasks.reports.tables import latex_text, to_csv, to_markdown
from tests.support.browsers import browser  # noqa: F401
from tests.support.rankings import build_relevance, evaluate, images, rank

LABELS = ["#1 a|b_c_*d*", '<img src=x onerror="alert(1)">', "=1+1", "a%20b", "a b", "é\u00a0" * 60]


def write_report(evaluation, out, thumbnail):
    return report.write_report(evaluation, out, thumbnail, lambda *_: {})


def jpeg(*_):
    file = io.BytesIO()
    Image.new("RGB", (16, 12), "teal").save(file, "JPEG")
    return file.getvalue()


@pytest.fixture(scope="module")
def vectors():
    return np.arange(30)[:, None] // 5 + np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture(scope="module")
def evaluation(vectors):
    gallery = images([f"{label}/{i}.jpg" for label in LABELS for i in range(5)])
    recipes = {"<b>mine</b> 1": vectors, "reversed": vectors[::-1, :1]}
    return evaluate(build_relevance("folder", gallery, sample=29), gallery, recipes)


def test_the_files_agree(evaluation, tmp_path):
    asked = []
    page = write_report(evaluation, tmp_path, lambda *key: asked.append(key) or jpeg())
    assert len(asked) == len({path for path, _ in asked})
    out, summary = page.parent, evaluation.summary()
    assert json.loads((out / "summary.json").read_bytes()) == summary
    record = json.loads((out / "evaluation.json").read_bytes())
    assert (record["snapshot"], record["comparisons"]) == (3, evaluation.comparisons())
    assert (
        pq.read_table(out / "per_query.parquet").to_pydict() == evaluation.per_query().to_pydict()
    )
    rows = csv.DictReader((out / "summary.csv").read_text("utf-8").splitlines())
    assert [float(row["mAP"]) for row in rows] == [row["mAP"] for row in summary]
    for name in ("summary.md", "summary.tex", "report.html"):
        assert f"{summary[0]['mAP']:.4f}" in (out / name).read_text("utf-8")
    assert "seed 0" in markdown_summary(evaluation)


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_page_in_a_browser(evaluation, tmp_path, browser):  # noqa: F811
    file = write_report(evaluation, tmp_path, jpeg)
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth >= 16)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert all(label in page.text_content("main") for label in [*LABELS, "<b>mine</b> 1"])
    assert page.locator(".chart img").count() == 2
    leading = page.locator(".scores").first.locator("thead th").nth(1)
    assert leading.text_content() == "mAP"
    assert sum(leading.bounding_box()[key] for key in ("x", "width")) <= 375
    for link in page.locator("a").all():
        assert (tmp_path / link.get_attribute("href")).is_file()
    for row in page.locator(".pictures").all():
        query, *found = row.locator("figcaption").all_text_contents()
        marks = [text[-1] for text in row.locator("b").all_text_contents()[1:]]
        assert marks == ["✓" if label == query else "✗" for label in found]

    # A4 is about 690 pixels wide within its margins.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 690, "height": 1000})
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(page.locator("th, td").evaluate_all(edges)) <= 691


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_badges_can_be_read(browser, scheme):  # noqa: F811
    def luminance(color):
        shares = np.array(re.findall(r"\d+", color)[:3], float) / 255
        return ((shares + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    cards = [Card("a", "a", role, "1") for role in ("", "query", "hit", "miss", "missed")]
    page = browser.new_page(color_scheme=scheme)
    page.set_content(Sheet("Images", [("all", cards)], 0).html())
    colors = "all => all.map(getComputedStyle).map(style => [style.color, style.backgroundColor])"
    pairs = page.locator(".picture b").evaluate_all(colors)
    darker, lighter = np.sort([list(map(luminance, pair)) for pair in pairs]).T
    assert len(pairs) == 5 and ((lighter + 0.05) / (darker + 0.05)).min() > 4.5


@pytest.mark.parametrize("names", [None, ["P@1"], ["ANMRR"]])
@pytest.mark.parametrize("truth", ["path,label\na,x\nb,x\n", "a 0 b 2\n"])
def test_a_tiny_evaluation_with_its_source_offline(tmp_path, truth, names):
    (tmp_path / "truth").write_text(truth)
    gallery = images(["a", "b", "c"])
    relevance = build_relevance(tmp_path / "truth", gallery)
    evaluation = evaluate(relevance, gallery, {"r": np.array([[0], [9], [4]])}, names)
    page = write_report(evaluation, tmp_path, lambda *_: None).read_text("utf-8")
    assert '<span class="absent">a</span>' in page


def test_an_unwritable_folder_is_named(evaluation, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(CbirError, match="Cannot write the report"):
        publish(evaluation, tmp_path / "taken", None, None)


def test_the_page_stays_small_with_many_classes(tmp_path):
    count = 20_000
    gallery = images([f"{i // 2:05}/{i}" for i in range(count)])
    relevance, measures = build_relevance("folder", gallery), parse_measures()
    random = np.random.default_rng(0)
    hits = np.arange(count + 1), random.integers(1, 50, count, np.int32), np.ones(count, np.float32)
    scores = score_block(measures, relevance, 0, count, *hits, True)
    result = RecipeResult("r", {}, [scores], random.integers(0, count, (count, 10), np.int32))
    protocol = ProtocolResult(relevance, gallery, gallery, measures, [result])
    page = write_report(Evaluation([protocol], "many"), tmp_path, jpeg)
    assert page.stat().st_size < 200_000
    assert "9,970 more" in page.read_text("utf-8")


def test_only_what_ranks_ahead_of_a_relevant_image_is_a_confusion(tmp_path):
    (tmp_path / "t.csv").write_text("path,label,split\nq,a,query\nr,a,\nr,b,\ns,b,\nt,b,\nv,c,\n")
    relevance = build_relevance(tmp_path / "t.csv", images(list("qrstuv")))
    rows = confusion(relevance, np.array([[2, 4, 3, 1, 5, -1]])).mistakes(relevance.classes)
    assert rows.to_pylist() == [
        {"class": "a", "ahead": "b", "times": 2, "share": 0.5},
        {"class": "a", "ahead": None, "times": 1, "share": 0.25},
    ]


@pytest.mark.parametrize("block", [1, 30])
def test_trec_files_give_the_same_scores(evaluation, vectors, tmp_path, monkeypatch, block):
    monkeypatch.setattr(trec, "_LINES_AT_ONCE", 50)
    relevance, gallery = evaluation.protocols[0].relevance, evaluation.protocols[0].gallery
    nearest = np.pad(rank(relevance, vectors), [(0, 0), (0, 1)], constant_values=-1)
    run = b"".join(
        trec.trec_lines(
            "my run",
            take(gallery.paths, relevance.queries[start : start + block]),
            gallery.paths,
            nearest[start : start + block],
        )
        for start in range(0, len(nearest), block)
    )
    trec.write_qrels(relevance, gallery, gallery, tmp_path / "qrels.txt")
    qrels = pytrec_eval.parse_qrel((tmp_path / "qrels.txt").read_text("utf-8").splitlines())
    scores = pytrec_eval.RelevanceEvaluator(qrels, {"map"}).evaluate(
        pytrec_eval.parse_run(run.decode().splitlines())
    )
    again = evaluate(build_relevance(tmp_path / "qrels.txt", gallery), gallery, {"r": vectors})
    assert len(scores) == again[0]["queries"] == 29
    for mean in (np.mean([row["map"] for row in scores.values()]), again[0]["mAP"]):
        assert mean == pytest.approx(evaluation[0]["mAP"])


def test_csv_holds_no_formulas():
    table = pa.table({"=a": ["=1+1", " @x", "-a", 'a,"b"\n', None], "n": [-1.5, 0, 1, 2, 3]})
    names, values = zip(*csv.reader(io.StringIO(to_csv(table))), strict=True)
    assert names == ("'=a", "'=1+1", "' @x", "'-a", 'a,"b"\n', "")
    assert values[1] == "-1.5"


def test_markdown_shows_text_as_it_is():
    texts = [*LABELS[:-1], "[a](b) `c` ~~d~~ &amp; \\|"]
    tokens = MarkdownIt().enable("table").parse(to_markdown(pa.table({"x": texts})))
    cells = [[(c.type, c.content) for c in token.children] for token in tokens if token.children]
    assert cells[1:] == [[("text", text)] for text in texts]


def test_latex_shows_text_as_it_is():
    assert latex_text("[\\x{1}] 5% &\n--") == r"{[}\textbackslash{}x\{1\}{]} 5\% \& -{}-"

import csv
import re
import shutil

import numpy as np
import pytest
import skimage

import cbir_tasks as cbir
from cbir_tasks.descriptors.papers.segmentation import filtered, find_regions, quality
from cbir_tasks.descriptors.tile import Tile
from cbir_tasks.papers import claims
from cbir_tasks.papers.verdicts import Measured, judge_claims
from cbir_tasks.reports.output import output_folder
from cbir_tasks.reports.ownership import RECORD
from cbir_tasks.runtime.cluster import Cluster


def read(file):
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_corel_gives_the_expected_tables_and_verdicts(data, tmp_path):
    summary = cbir.reproduce(data / "corel1k", tmp_path)
    means = {r["method"]: r for r in read(tmp_path / "nair_1.csv") if r["class"] == "mean"}
    assert float(means["tiles"]["claimed P"]) == pytest.approx(0.662)
    assert [float(row["P@9"]) for row in means.values()] == pytest.approx(
        [0.57, 0.55, 0.68, 0.694], abs=0.012
    )
    table = {
        (r["features"], r["distance"]): float(r["P@20"])
        for r in read(tmp_path / "puviarasan_2.csv")
    }
    assert len(table) == 13
    assert table["texture-shape", "Euclidean"] == pytest.approx(0.386, abs=0.002)
    assert table["texture-shape", "Hausdorff, values"] == pytest.approx(0.25, abs=0.01)
    holds = {row["claim"]: row["holds"] for row in summary["verdicts"]}
    assert holds["The proposed method's precision at 9"]
    assert holds["Texture with shape beats its two parts"]
    assert not holds["HOG adds much precision"]
    assert not holds["Shape beats texture"]
    assert not holds["Table 2's precision, at the best cutoff"]
    for verdict in summary["verdicts"]:  # Each figure that it rests on is in the table it names.
        cells = {
            cell for row in read(tmp_path / f"{verdict['table']}.csv") for cell in row.values()
        }
        figures = [float(cell) for cell in cells if re.fullmatch(r"[\d.]+", cell)]
        for ground in verdict["grounds"]:
            assert all(np.isclose(figures, ground[key]).any() for key in ("value", "other"))
    page = (tmp_path / "report.html").read_text()
    assert all(words in page for words in (*claims.PAPERS.values(), "structural content (SC)"))
    assert "does not hold" in (tmp_path / "report.md").read_text()
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 24


def test_class_folders_meet_their_claims_by_name(sample, tmp_path):
    for ours, theirs in {"cat": "Horses", "brick": "monuments", "grass": "other"}.items():
        shutil.copytree(sample / ours, tmp_path / "in" / theirs)
    cbir.reproduce(tmp_path / "in", tmp_path / "out")
    rows = [row for row in read(tmp_path / "out/nair_1.csv") if row["method"] == "tiles"]
    assert {row["class"]: row["claimed P"] for row in rows[:3]} == {
        "Horses": "0.55",
        "monuments": "0.44",
        "other": "",
    }
    assert "not Corel-1000" in (tmp_path / "out/report.html").read_text()

    # Release 0.1.0 wrote the same files but for these, and no record of them.
    for name in (RECORD, "grounds.csv", "nair_weights.svg", "nair_weights.pdf"):
        (tmp_path / "out" / name).unlink()
    with output_folder(tmp_path / "out") as folder:
        (folder / "report.html").write_text("another")
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"report.html", RECORD}


def test_both_indexing_and_evaluating_run_on_the_given_cluster(sample, tmp_path):
    class Counting(Cluster):
        def attempt(self, function, context, items, *, here):
            ran.add(function.__name__)
            return super().attempt(function, context, items, here=here)

    ran = set()
    for name in ("cat", "brick"):
        shutil.copytree(sample / name, tmp_path / "in" / name)
    cbir.reproduce(tmp_path / "in", tmp_path / "out", client=Counting(workers=0))
    assert ran == {"compute_partition", "score"}


def test_the_papers_own_figures_would_pass_their_claims():
    precision = {
        name + suffix: dict.fromkeys(claims.CUTOFFS, row[column])
        for name, row in (claims.FEATURE_SETS | {"haralick-5": (0.6, 0.6)}).items()
        for suffix, _, column in claims.READINGS
    }
    segmentation = {
        (method, n): (sc, ncc, 0, psnr)
        for method, rows in claims.SEGMENTATION.items()
        for n, (sc, ncc, psnr) in rows.items()
    }
    at_nine = {name: np.mean(row) for name, row in claims.NAIR.items()}
    measured = Measured(at_nine, {0.4: 0.6, 0.5: 0.66}, precision, segmentation)
    assert all(row["holds"] for row in judge_claims(measured))


def test_segmentation_quality_follows_its_formulas_on_pixels():
    tile = Tile(skimage.data.chelsea())
    before, after = (
        filtered(tile, 3).astype(float),
        find_regions(tile, 3, "k-means", 5, 2.0).image.astype(float),
    )
    expected = [
        (before**2).sum() / (after**2).sum(),
        (before * after).sum() / (before**2).sum(),
        skimage.metrics.mean_squared_error(before, after),
        skimage.metrics.peak_signal_noise_ratio(before, after, data_range=255),
    ]
    assert quality(tile, 3, "k-means", 5, 2.0) == pytest.approx(expected)

"""Labels and qrels as data sets distribute them."""

import json

import numpy as np
import openpyxl
import pandas
import pytest

from cbir_tasks.errors import CbirError
from tests.support.rankings import build_relevance, images, wanted

PATHS = [f"d{n // 3}/{n}.jpg" for n in range(6)]
ROWS = [(n + 1, path, n % 2 + 1) for n, path in enumerate(PATHS)]
EXPECTED = {path: [p for p in PATHS[n % 2 :: 2] if p != path] for n, path in enumerate(PATHS)}
PAIRS = [(query, image) for query, relevant in EXPECTED.items() for image in relevant]


def read(folder, files, paths=PATHS):
    """The first of these files as labels: the ground truth, and what each query wants."""
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    relevance = build_relevance(folder / next(iter(files)), gallery := images(paths))
    return relevance, wanted(relevance, gallery)


@pytest.mark.parametrize(
    "lines",
    [
        [f"{path} {label}" for _, path, label in ROWS],
        [f"{path[:-4]}  {label}" for _, path, label in ROWS],
        [f"{path[:-4]},{label}" for _, path, label in ROWS],
        ["Labels for 2027", "image label", *(f"{path[:-4]} {label}" for _, path, label in ROWS)],
        [json.dumps({"file_name": path, "labels": [label]}) for _, path, label in ROWS],
        [f"{query} {image} 1" for query, image in PAIRS],
        [f"{query[:-4]} 0 {image[:-4]} 1" for query, image in PAIRS],
        ["query-id\tcorpus-id\tscore", *(f"{query}\t{image}\t2" for query, image in PAIRS)],
        ["Query,Image,Relevance", *(f"{query},{image},1" for query, image in PAIRS)],
    ],
)
def test_forms_of_one_truth(tmp_path, lines):
    for name in ("labels.txt", "image_class_labels.txt"):  # Only CUB's own lines make it CUB's.
        assert read(tmp_path, {name: lines})[1] == EXPECTED


def test_pairs_in_memory():
    pairs = dict(zip(["query", "image"], zip(*PAIRS, strict=True), strict=True)) | {
        "gain": [1] * 12
    }
    for table in (pairs, pandas.DataFrame(pairs)):
        assert wanted(build_relevance(table, gallery := images(PATHS)), gallery) == EXPECTED


def test_a_name_that_fits_two_suffixes_matches_neither(tmp_path):
    lines = ["path,label", "a,x", "b,x", "c.1,x"]
    relevance, found = read(tmp_path, {"t.csv": lines}, ["a.jpg", "a.png", "b.jpg", "c.1.webp"])
    assert (found["b.jpg"], relevance.counts["unmatched"]) == (["c.1.webp"], 1)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("labels")
    for row in (["My labels"], [], ["File", "Class"], *(r[1:] for r in ROWS[::2] + ROWS[1::2])):
        sheet.append(row)
    sheet.merge_cells("A1:B1")
    sheet.merge_cells("B4:B6")
    book.save(file := tmp_path / "labels.xlsx")
    relevance = build_relevance(file, gallery := images(PATHS))
    assert (wanted(relevance, gallery), relevance.classes.to_pylist()) == (EXPECTED, ["1", "2"])
    book.copy_worksheet(sheet)
    book.save(file)
    with pytest.raises(CbirError, match="'labels' and 'labels Copy' could each be meant"):
        build_relevance(file, gallery)
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(CbirError, match="no workbook that can be read"):
        build_relevance(file, gallery)


@pytest.mark.parametrize(
    ("form", "folder", "dataset"), [("{}", "", "CUB-200-2011"), ("0a-{}", "images/", "NABirds")]
)
def test_birds(tmp_path, form, folder, dataset):
    files = {"image_class_labels.txt": [f"{form.format(n)} {label}" for n, _, label in ROWS]}
    with pytest.raises(CbirError, match=r"Put images\.txt beside it"):
        read(tmp_path, files)
    files["images.txt"] = [f"{form.format(n)} {path}" for n, path, _ in ROWS[::-1]]
    files["classes.txt"] = ["1 Wood Duck (male)", "2 002.Laysan_Albatross"]
    relevance, found = read(tmp_path, files, [*(folder + path for path in PATHS), "masks/0.png"])
    assert found == {folder + q: [folder + p for p in paths] for q, paths in EXPECTED.items()}
    assert relevance.classes.to_pylist() == ["Wood Duck (male)", "002.Laysan_Albatross"]
    assert (relevance.dataset, relevance.counts["gallery"]) == (dataset, 6)


def test_online_products_are_tested_apart_from_their_training_list(tmp_path):
    header = "image_id class_id super_class_id path"
    files = {
        "Ebay_test.txt": [header, *(f"{n} {label} 1 {path}" for n, path, label in ROWS)],
        "Ebay_train.txt": [header, "7 9 1 t/1.JPG", "8 9 1 t/2.JPG"],
    }
    relevance, found = read(tmp_path, files, [*PATHS, "t/1.JPG", "t/2.JPG", "z.jpg"])
    assert (found, relevance.counts["gallery"]) == (EXPECTED, 6)
    assert np.flatnonzero(relevance.train).tolist() == [6, 7]


@pytest.mark.parametrize("title", ["evaluation_status", "Subset"])
def test_in_shop_and_a_split_under_another_name(tmp_path, title):
    splits = ["query", "query", "gallery", "gallery", "train", "train"]
    lines = [f"{path}    id_{label}  {splits[n - 1]}" for n, path, label in ROWS]
    files = {"list_eval_partition.txt": ["6", f"image_name item_id {title}", *lines]}
    relevance, found = read(tmp_path, files)
    assert found == {PATHS[0]: [PATHS[2]], PATHS[1]: [PATHS[3]]}
    assert (relevance.counts["gallery"], relevance.counts["train"]) == (2, 2)
    assert any("'Subset' was read" in note for note in relevance.notes) == (title == "Subset")


@pytest.mark.parametrize(("other", "ranked"), [("test", PATHS[4:]), ("train", PATHS[2:4])])
def test_validation_images_are_evaluated_only_for_want_of_a_test_split(other, ranked):
    labels = {"path": PATHS, "label": ["x"] * 6, "split": ["train"] * 2 + ["val"] * 2 + [other] * 2}
    assert list(wanted(build_relevance(labels, gallery := images(PATHS)), gallery)) == ranked


def test_what_is_not_read_is_told(tmp_path):
    lines = ["path,label,bbox,is_query", *(f"{path},a;b,1 2 3 4,1" for path in PATHS)]
    notes = " ".join(read(tmp_path, {"t.csv": lines})[0].notes)
    assert "count as one: 1 ('a;b')" in notes
    assert "not read: 2 ('bbox', 'is_query')" in notes


def test_three_columns_without_a_header_are_not_always_qrels(tmp_path):
    lines = ["0.jpg 1 query", "1.jpg 2 gallery", "2.jpg 1 gallery"]
    paths = [line.split()[0] for line in lines]
    assert read(tmp_path, {"t.txt": lines}, paths)[1] == {"0.jpg": ["2.jpg"]}
    with pytest.raises(CbirError, match="Give it a header that names the path and the label"):
        read(tmp_path, {"t.txt": [f"{path} 1 1" for path in paths]}, paths)

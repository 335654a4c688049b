"""Junk, boxes, and Revisited Oxford and Paris, against rankings that are scored one by one."""

import io
import pickle

import numpy as np
import pytest
import pytrec_eval
from PIL import Image
from scipy.io import savemat

import cbir_tasks as cbir
from tests.support.vectors import plain_order, vector_store

WANTED = {"easy": {"easy"}, "medium": {"easy", "hard"}, "hard": {"hard"}}
MEASURES = ["mAP-trapezoid", "mP@1", "mP@5", "mP@10"]


def oracle(ranking, relevant, junk):
    """The area under the precision-recall curve, which starts at (0, 1), and the precisions."""
    hits = np.array([image in relevant for image in ranking if image not in junk])
    found = hits.cumsum()
    area = np.trapezoid([1, *found / np.arange(1, len(hits) + 1)], [0, *found / len(relevant)])
    shown = hits[: np.flatnonzero(hits)[-1] + 1]
    return [area, *(shown[:k].mean() for k in (1, 5, 10))]


def write_truth(file, listed, asking, truths, boxes):
    """As MATLAB saves it: cells of names, and a struct array that counts from 1."""
    gnd = np.empty((1, len(asking)), [(key, object) for key in ("bbx", "easy", "hard", "junk")])
    for number, (truth, box) in enumerate(zip(truths, boxes, strict=True)):
        lists = (np.array(truth[kind], float) + 1 for kind in ("easy", "hard", "junk"))
        gnd[0, number] = (np.array(box, float), *lists)
    cells = {"imlist": np.array(listed, object)[:, None], "qimlist": np.array(asking, object)}
    savemat(file, cells | {"gnd": gnd}, do_compression=True)
    return file


def check(evaluation, rankings, truths):
    """`rankings` and `truths` have, for each query's path, numbers in `imlist`."""
    rows = {(r["protocol"], r["query"]): r for r in evaluation.per_query().to_pylist()}
    for protocol, kinds in WANTED.items():
        for query, truth in truths.items():
            relevant = {image for kind in kinds for image in truth[kind]}
            junk = {image for images in truth.values() for image in images} - relevant
            if relevant:
                row = rows.pop((protocol, query))
                expected = oracle(rankings[query], relevant, junk)
                assert [row[name] for name in MEASURES] == pytest.approx(expected)
    assert not rows


def random_truths(random, queries, images):
    draws = (np.split(random.permutation(images)[:12], [4, 8]) for _ in range(queries))
    truths = [dict(zip(["easy", "hard", "junk"], draw, strict=True)) for draw in draws]
    truths[0]["easy"], truths[1]["hard"], truths[1]["junk"] = [], truths[1]["hard"][:1], []
    return truths


@pytest.mark.parametrize("apart", [False, True])
def test_three_protocols_of_imported_vectors(tmp_path, apart):
    random = np.random.default_rng(0)
    vectors, names = random.integers(0, 4, (70, 3)), [f"all_souls_{n:06}" for n in range(70)]
    paths, truths = [f"jpg/{name}.jpg" for name in names], random_truths(random, 8, 60)
    file = write_truth(
        tmp_path / "gnd_roxford5k.mat", names[:60], names[60:68], truths, [[1, 2, 9, 9]] * 8
    )
    cbir.import_vectors(vectors, tmp_path / "s", paths, "v")
    cbir.import_vectors(vectors[60:], tmp_path / "q", paths[60:], "v")
    out, queries = tmp_path / "out", tmp_path / "q" if apart else None
    evaluation = cbir.evaluate(tmp_path / "s", file, queries=queries, out=out, trec=60)
    order = plain_order(vectors[60:68], vectors[:60], paths[:60])[1]
    check(
        evaluation,
        dict(zip(paths[60:], order, strict=False)),
        dict(zip(paths[60:], truths, strict=False)),
    )
    rows = [(row["protocol"], row["queries"]) for row in evaluation]
    assert rows == [("easy", 7), ("medium", 8), ("hard", 8)]
    assert any("not cropped" in note for note in evaluation.notes)
    assert "Revisited Oxford" in (out / "report.html").read_text()

    # The runs have no junk, so trec_eval needs to know nothing of it.
    with (out / "v-hard.run").open() as run, (out / "qrels-hard.txt").open() as judged:
        scorer = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(judged), {"map"})
        theirs = np.mean(
            [row["map"] for row in scorer.evaluate(pytrec_eval.parse_run(run)).values()]
        )
    assert cbir.evaluate(tmp_path / "s", file, measures="mAP")[2]["mAP"] == pytest.approx(theirs)


@pytest.fixture(scope="module")
def pictures(sample, tmp_path_factory):
    """A folder whose last three pictures are queries, its store, and a store without those."""
    root, files = tmp_path_factory.mktemp("oxford"), sorted(sample.rglob("*.jpg"))[::3]
    (root / "jpg").mkdir()
    names = [
        f"{'q' if number >= len(files) - 3 else 'd'}{number:02}" for number in range(len(files))
    ]
    for name, file in zip(names, files, strict=True):
        Image.open(file).resize((213, 157)).save(root / f"jpg/{name}.png")
    cbir.index(root / "jpg", root / "all", ["standard", "instances"], workers=0)
    cbir.index(root / "jpg", root / "gallery", ["standard", "instances"], exclude="q*", workers=0)
    return root, names


@pytest.mark.parametrize(
    "options",
    [{"recipe": "standard"}, {"recipe": "instances"}, {"recipe": "standard", "rerank": True}],
)
def test_queries_are_cropped_and_in_no_fit(pictures, tmp_path, options):
    (root, names), random = pictures, np.random.default_rng(1)
    listed, asking, truths = names[:-3], names[-3:], random_truths(random, 3, len(names) - 3)
    boxes = [[7, 29, 199, 157], [10.4, 3.6, 120.7, 99.2], [0, 0, 214.2, 100]]
    file = write_truth(tmp_path / "gnd.mat", listed, asking, truths, boxes)
    gallery, rankings = cbir.open_store(root / "gallery"), {}
    for name, box in zip(asking, boxes, strict=True):
        with Image.open(root / f"jpg/{name}.png") as picture:
            crop = picture.crop(np.minimum(box, [213, 157] * 2).tolist())
        crop.save(saved := io.BytesIO(), "PNG")
        found = gallery.query(saved.getvalue(), k=len(listed), **options)["path"].to_pylist()
        by_tie = plain_order([[0]], [[0]] * len(listed), [f"{n}.png" for n in listed])[1][0]
        ranking = [listed.index(path[:-4]) for path in found]
        rankings[f"{name}.png"] = list(dict.fromkeys([*ranking, *by_tie]))
    evaluation = cbir.evaluate(root / "all", file, options["recipe"], rerank="rerank" in options)
    check(evaluation, rankings, dict(zip(rankings, truths, strict=True)))
    assert evaluation[0]["fitted"].endswith(f"on the {len(listed)} gallery images")


def test_boxes_in_a_table_of_labels_or_in_one_of_their_own(pictures):
    root, names = pictures
    labels = {"path": names, "label": np.arange(len(names)) // 7}
    boxes = ["[0, 0, 100, 80]", None] * (len(names) // 2)
    fractions = {"path": names[::2], "x1": [0] * 28, "y1": [0] * 28}
    fractions |= {"x2": [100 / 213] * 28, "y2": [80 / 157] * 28}
    whole, boxed, beside = (
        cbir.evaluate(root / "all", recipes="standard", **truth).per_query()["mAP"].to_numpy()
        for truth in (
            {"labels": labels},
            {"labels": labels | {"box": boxes}},
            {"labels": labels, "boxes": fractions},
        )
    )
    assert boxed.tolist() == beside.tolist()
    assert boxed[1::2].tolist() == whole[1::2].tolist()
    assert boxed[::2].tolist() != whole[::2].tolist()
    with pytest.raises(cbir.CbirError, match=r"outside d00\.png, which is 213 x 157"):
        cbir.evaluate(root / "all", labels, boxes={"path": ["d00"], "box": ["0 0 900 700"]})


@pytest.mark.parametrize("measures", [["P@3"], ["mAP", "nDCG@5"]])
def test_junk_in_qrels_might_as_well_be_absent(tmp_path, measures):
    random = np.random.default_rng(0)
    store, paths = vector_store(tmp_path / "s", vectors := random.normal(size=(40, 2)))
    gains = ["junk"] * 12 + ["1", "2", "3", "0"]
    judged = dict(zip(random.permutation(paths[1:]), gains, strict=False)) | {paths[0]: "junk"}
    file = tmp_path / "qrels"
    file.write_text("".join(f"{paths[0]} 0 {path} {gain}\n" for path, gain in judged.items()))
    (ours,) = cbir.evaluate(store, file, measures=measures)
    kept = [n for n, path in enumerate(paths) if judged.get(path) != "junk" or n == 0]
    cbir.import_vectors(vectors[kept], tmp_path / "clean", [paths[n] for n in kept], "v")
    file.write_text(file.read_text().replace("junk", "0"))
    assert [ours] == cbir.evaluate(tmp_path / "clean", file, measures=measures)[:]


def test_other_files_are_refused_and_missing_images_told(tmp_path):
    store, paths = vector_store(tmp_path / "s", np.eye(4))
    (tmp_path / "gnd.pkl").write_bytes(pickle.dumps({}))
    savemat(tmp_path / "features.mat", {"X": np.eye(2)})
    truths, box = [{"easy": [0], "hard": [2], "junk": []}], [[0, 0, 5, 5]]
    write_truth(tmp_path / "beyond.mat", paths[:2], paths[3:], truths, box)
    faults = {"gnd.pkl": "never opened", "features.mat": "imlist, qimlist", "beyond.mat": "1 to 2"}
    for name, message in faults.items():
        with pytest.raises(cbir.CbirError, match=message):
            cbir.evaluate(store, tmp_path / name)
    file = write_truth(tmp_path / "gnd.mat", [*paths[:2], "gone"], paths[3:], truths, box)
    evaluation = cbir.evaluate(store, file)
    assert "1 ('gone'). The scores cannot be compared" in evaluation.notes[0]
    assert [row["protocol"] for row in evaluation] == ["easy", "medium"]

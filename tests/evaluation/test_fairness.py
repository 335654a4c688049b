"""What is fitted on what, imported vectors in other recipes, and many weightings at once."""

import csv
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score

import cbir_tasks as cbir
from tests.support.vectors import vector_store

LABELS = np.arange(300) % 10
PROJECTED = {"name": "p", "extends": "v", "projection": {"dimensions": 6}}


def mean_ap(distances, labels):
    others = ~np.eye(len(labels), dtype=bool)
    rows = zip((labels == labels[:, None]), distances, others, strict=True)
    return np.mean([average_precision_score(same[rest], -row[rest]) for same, row, rest in rows])


@pytest.fixture(scope="module")
def vectors():
    random = np.random.default_rng(0)
    return random.normal(size=(10, 48))[LABELS] * 0.5 + random.normal(size=(300, 48))


@pytest.fixture(scope="module")
def stored(vectors, tmp_path_factory):
    return vector_store(tmp_path_factory.mktemp("store"), vectors, LABELS)


@pytest.mark.parametrize("rerank", [False, True])
def test_ignored_images_might_as_well_be_absent(vectors, stored, tmp_path, rerank):
    store, paths = stored
    labels = {"path": paths, "label": LABELS, "split": ["test"] * 200 + ["ignore"] * 100}
    options = {"recipes": "v", "whiten": True, "rerank": rerank}
    (ours,) = cbir.evaluate(store, labels, **options)
    (alone,) = cbir.evaluate(vector_store(tmp_path, vectors[:200], LABELS[:200])[0], **options)
    assert ours["mAP"] == pytest.approx(alone["mAP"], abs=1e-6)
    assert ours["fitted"] == alone["fitted"] == "PCA and whitening on the 200 evaluated images"
    assert ours["reranked"] == ("diffusion" if rerank else "no")
    assert abs(ours["mAP"] - cbir.evaluate(store, **options)[0]["mAP"]) > 1e-3


def test_ignored_images_are_in_no_vocabulary(sample, tmp_path):
    for name in ("cat", "coffee", "brick"):
        (tmp_path / "in" / name).mkdir(parents=True)
        for file in sorted((sample / name).iterdir())[:4]:
            shutil.copy(file, tmp_path / "in" / name)
    cbir.index(tmp_path / "in", tmp_path / "all", "instances", workers=0)
    cbir.index(tmp_path / "in", tmp_path / "some", "instances", exclude="brick", workers=0)
    paths = cbir.open_store(tmp_path / "all").table()["path"].to_pylist()
    labels = {"path": paths, "label": [path.split("/")[0] for path in paths]}
    labels["split"] = ["ignore" if label == "brick" else "" for label in labels["label"]]
    assert cbir.evaluate(tmp_path / "all", labels)[:] == cbir.evaluate(tmp_path / "some")[:]


@pytest.mark.parametrize(
    ("fit_on", "rows", "words"),
    [
        ("train", LABELS < 4, "120 training images"),
        ("gallery", LABELS >= 4, "180 gallery images"),
        (None, LABELS >= 0, "300 evaluated and training images"),
    ],
)
def test_a_fit_on_a_split_equals_scikit_learns(vectors, stored, fit_on, rows, words):
    (store, paths), tested = stored, LABELS >= 4
    points = PCA(6).fit(vectors[rows]).transform(vectors[tested])
    expected = mean_ap(cdist(points, points), LABELS[tested])
    labels = {"path": paths, "label": LABELS, "split": np.where(tested, "test", "train")}
    for truth in ({"labels": labels}, {"train_classes": 4}):
        (row,) = cbir.evaluate(store, recipes=PROJECTED, fit_on=fit_on, **truth)
        assert (row["queries"], row["fitted"]) == (180, f"PCA on the {words}")
        assert row["mAP"] == pytest.approx(expected, abs=1e-4)


def test_whitening_gives_imported_vectors_what_our_own_recipe_gets(sample_store, tmp_path):
    shutil.copytree(sample_store.location, tmp_path / "s")
    paths = sample_store.table()["path"]
    plain = {
        "name": "plain",
        "groups": [{"descriptors": ["color-correlogram"]}],
        "max_pixels": 24576,
    }
    cbir.import_vectors(sample_store.features(plain).compute(), tmp_path / "s", paths, "mine")
    recipes = ["standard", plain, "mine"]
    before, after = (cbir.evaluate(tmp_path / "s", recipes=recipes, whiten=w) for w in (0, 1))
    fitted = "PCA and whitening on the 168 evaluated images"
    assert [row["fitted"] for row in before] == [fitted, "nothing", "nothing"]
    assert [row["fitted"] for row in after] == [fitted] * 3
    assert after[0] == before[0]
    assert after[1]["mAP"] == after[2]["mAP"] != before[2]["mAP"]
    with pytest.raises(cbir.CbirError, match="tiles-hausdorff is compared by hausdorff"):
        cbir.evaluate(sample_store, recipes="tiles-hausdorff", whiten=True)


def test_too_few_images_for_a_projection_are_not_said_to_have_one(tmp_path):
    store, _ = vector_store(tmp_path, np.random.default_rng(0).random((8, 99)), np.arange(8) % 2)
    assert cbir.evaluate(store, whiten=True)[0]["fitted"] == "scaling on the 8 evaluated images"
    with pytest.raises(cbir.CbirError, match="finds no training images"):
        cbir.evaluate(store, fit_on="train")


def test_imported_vectors_are_fused_with_a_stores_own_recipe(sample, tmp_path):
    own = {"name": "own", "groups": [{"descriptors": ["color-correlogram"]}]}
    cbir.index(sample, tmp_path / "s", own, include=["cat", "brick"], workers=0)
    paths = (store := cbir.open_store(tmp_path / "s")).table()["path"].to_pylist()
    colors, mine = store.features().compute(), np.random.default_rng(0).random((len(paths), 5))
    cbir.import_vectors(mine, tmp_path / "s", [path[:-4] for path in paths], "mine")
    (file := tmp_path / "fused.toml").write_text(
        'extends = "own"\nweights = [2]\n[[groups]]\ndescriptors = ["mine"]\nweight = 0.5\n'
    )
    expected = 2 * cdist(colors, colors) + 0.5 * cdist(mine, mine)
    found = store.latest().query(id=paths[0], recipe=file, k=5, explain=True)
    assert found["distance"].to_pylist() == pytest.approx(np.sort(expected[0])[1:6], rel=1e-5)
    labels = np.array([path[0] for path in paths])
    for queries in (None, tmp_path / "s"):
        (row,) = cbir.evaluate(tmp_path / "s", recipes=file, queries=queries)
        assert queries or row["mAP"] == pytest.approx(mean_ap(expected, labels), abs=1e-6)
        assert row["protocol"] == ("two stores" if queries else "leave-one-out")

    with pytest.raises(cbir.CbirError, match="uses imported vectors"):
        cbir.index(sample, tmp_path / "s", file)
    with pytest.raises(cbir.CbirError, match="under that same name"):
        cbir.index(sample, tmp_path / "s", {"name": "own", "extends": "own"})
    with pytest.raises(cbir.CbirError, match="Did you mean 'mine'"):
        cbir.evaluate(tmp_path / "s", recipes={"name": "x", "extends": "mien"})
    cbir.index(sample, tmp_path / "s", {"name": "root", "extends": "own", "distance": "cosine"})
    assert cbir.open_store(tmp_path / "s").recipes == ["own", "mine", "root"]


@pytest.mark.parametrize("measures", [["P@5"], ["mAP", "nDCG"]])
@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_many_weightings_score_as_each_does_alone(vectors, tmp_path, distance, measures):
    first, second = vectors[:, :20].copy(), vectors[:, 20:].copy()
    first[:30], second[20:40] = 0, 0
    store, paths = vector_store(tmp_path / "s", first, LABELS)
    cbir.import_vectors(second, tmp_path / "s", paths, "w")
    base = {"distance": distance, "groups": [{"descriptors": [name]} for name in "vw"]}
    sweep = [base | {"name": str(w), "weights": [w, 1 - w]} for w in (0, 0.3, 0.8, 1)]
    recipes = [*sweep[:2], "v", *sweep[2:]]
    together = cbir.evaluate(
        store.latest(), recipes=recipes, measures=measures, out=tmp_path / "out"
    )
    for recipe, row in zip(recipes, together, strict=True):
        (alone,) = cbir.evaluate(store.latest(), recipes=recipe, measures=measures)
        assert row["recipe"] == alone["recipe"]
        assert [row[m] for m in measures] == pytest.approx([alone[m] for m in measures], abs=1e-4)


def test_every_table_tells_the_conditions(stored, tmp_path):
    cbir.evaluate(stored[0], recipes=[PROJECTED, "v"], rerank=True, out=tmp_path)
    fitted = {"p": "PCA on the 300 evaluated images", "v": "nothing"}
    tables = sorted(tmp_path.glob("*.csv"))
    assert len(tables) == 6
    for table in tables:
        rows = list(csv.DictReader(table.read_text().splitlines()))
        told = {(r["recipe"], r["protocol"], r["fitted"], r["reranked"]) for r in rows}
        assert told and told <= {(k, "leave-one-out", v, "diffusion") for k, v in fitted.items()}
    for name in ("summary.md", "summary.tex", "summary.json", "report.html", "evaluation.json"):
        text = (tmp_path / name).read_text().lower()
        assert all(words in text for words in (fitted["p"].lower(), "diffusion", "leave-one-out"))

"""Approximate search finds the share that it says, with exact distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir_tasks as cbir
from tests.support.album import CBIR, run
from tests.support.vectors import vector_store

COUNT = 34_000
random = np.random.default_rng(0)
LABELS = random.integers(0, 300, COUNT + 400)
VECTORS = (random.normal(size=(300, 16))[LABELS] + random.normal(size=(len(LABELS), 16))).astype(
    "f4"
)
QUERIES = VECTORS[COUNT:]


@pytest.fixture(scope="module", params=["stored", "own"])
def store(request, tmp_path_factory):
    place = tmp_path_factory.mktemp("store")
    vector_store(place, VECTORS[:COUNT], LABELS[:COUNT], "cosine")
    if request.param == "stored":
        cbir.compact(place, prepare="recall")
    return cbir.open_store(place)


def pairs(table):
    return set(zip(table["query"].to_pylist(), table["path"].to_pylist(), strict=True))


def share(store, recall, **options):
    exact, found = (store.query(vector=QUERIES, recall=r, **options) for r in (None, recall))
    assert len(found) == len(exact)
    return len(pairs(found) & pairs(exact)) / len(exact), found


@pytest.mark.parametrize(("recall", "k"), [(0.5, 10), (0.8, 1), (0.95, 10), (0.9, 50), (0.9, 300)])
def test_other_queries_get_the_recall_that_was_measured(store, recall, k):
    found, table = share(store, recall, k=k)
    measured = float(table.schema.metadata[b"cbir.recall"])
    assert measured >= recall and found >= recall - 0.02 and found < 1
    assert abs(found - measured) < 0.05
    rows = [int(path.split("/")[1].removesuffix(".jpg")) for path in table["path"][:k].to_pylist()]
    expected = cdist(QUERIES[:1], VECTORS[rows], "cosine")[0]
    np.testing.assert_allclose(table["distance"][:k], expected, rtol=1e-4)
    alone = store.query(vector=QUERIES[0], k=k, recall=recall)
    assert alone["path"] == table["path"][:k]


@pytest.mark.parametrize("glob", ["*0.jpg", "*[0-4].jpg", "7/*", "*/17.jpg"])
def test_a_filter_still_gives_k_results_and_the_recall(store, glob):
    assert share(store, 0.9, glob=glob)[0] >= 0.88


def test_beyond_the_depth_that_was_measured_the_search_is_exact(store):
    found, table = share(store, 0.5, k=1001)
    assert found == 1 and table.schema.metadata[b"cbir.recall"] == b"1.0000"


@pytest.mark.parametrize("prepare", ["none", "recall"])
def test_the_recall_holds_under_far_filters_and_after_vectors_of_another_kind(tmp_path, prepare):
    random = np.random.default_rng(1)
    labels = random.integers(0, 200, COUNT + 300)
    clumps = 2 * random.normal(size=(200, 32))[labels] + random.normal(size=(len(labels), 32))
    paths = [f"{label // 40}/{number}" for number, label in enumerate(labels)]
    cbir.import_vectors(clumps[:COUNT], tmp_path, paths[:COUNT], "v", prepare=prepare)

    def recall(**query):
        store = cbir.open_store(tmp_path)
        exact, found = (store.query(recall=r, **query) for r in (None, 0.95))
        return len(pairs(found) & pairs(exact)) / len(exact)

    assert recall(vector=clumps[COUNT:], folder="0") >= 0.95
    for start, stop in ((0, 300), (300, 600), (600, 3000), (3000, 3300), (3300, 6000)):
        mist, names = 2 * random.normal(size=(stop - start, 32)), range(start, stop)
        cbir.import_vectors(mist, tmp_path, [f"new/{n}" for n in names], "v", append=True)
        if stop == 600:
            cbir.compact(tmp_path)
        everything = paths[:COUNT] + [f"new/{n}" for n in range(stop)]
        assert recall(id=random.choice(everything, 1500, replace=False).tolist()) >= 0.945
    assert cbir.open_store(tmp_path).info()["fits"][0]["snapshot"] == 1


def test_new_vectors_are_found_and_replaced_ones_are_not(store, tmp_path):
    store.prepare(recall=0.9)
    paths = store.table("path")[0].to_pylist()[:200]
    old = store.features().compute(scheduler="sync")[:200]
    for start in (0, 200):
        names = [*paths[start // 2 : start // 2 + 100], *(f"new/{start + n}" for n in range(100))]
        cbir.import_vectors(QUERIES[start : start + 200], store.location, names, "v", append=True)
    for _ in range(2):
        latest = store.latest()
        assert len(latest.query(vector=QUERIES, recall=0.5, max_distance=1e-9)) == 400
        assert len(latest.query(vector=old, recall=0.9, max_distance=1e-9)) == 0
        cbir.compact(store.location)


def test_evaluation_shows_what_approximation_costs(store):
    measures, options = ["mAP", "P@10"], {"sample": 150, "workers": 0}
    loose, exact = cbir.evaluate(store, measures=measures, recall=0.5, **options)
    assert exact == cbir.evaluate(store, measures=measures, **options)[0] | {"recipe": "v (exact)"}
    assert loose["mAP"] != exact["mAP"]

    # The ranking is what a search for as many as are relevant finds, and then all others in order.
    scores = cbir.evaluate(store, measures="mAP", recall=0.5, **options).per_query().to_pylist()
    depth = max(row["relevant"] for row in scores)
    for row in scores[:5]:
        head = store.query(id=row["query"], k=depth, recall=0.5)["path"].to_pylist()
        ranking = dict.fromkeys(head + store.query(id=row["query"], k=COUNT)["path"].to_pylist())
        ranks = 1 + np.flatnonzero([path.startswith(row["class"] + "/") for path in ranking])
        assert row["mAP"] == pytest.approx(np.mean(np.arange(1, len(ranks) + 1) / ranks), rel=1e-5)


def test_the_command_says_what_it_measured_and_refuses_percentages(store):
    command = *CBIR, "query", store.location, "--id", store.table("path")[0][0].as_py(), "--recall"
    assert "measured on the store's own vectors: 0.9" in run(*command, "0.9").stderr
    assert "such as 0.95" in run(*command, "95").stderr


def test_tiny_stores_and_stores_of_one_vector_repeated_answer_exactly(tmp_path):
    for name, vectors in (("tiny", VECTORS[:50]), ("same", np.ones((5000, 3)))):
        store, paths = vector_store(tmp_path / name, vectors)
        found = store.query(id=paths[0], recall=0.5)
        assert found.equals(store.query(id=paths[0]))
        assert found.schema.metadata[b"cbir.recall"] == b"1.0000"

import numpy as np
import pytest

from tests.support.vectors import plain_order, vector_store

random = np.random.default_rng(0)
COUNT = 9001
COLLECTIONS = {
    "normal": random.normal(size=(COUNT, 33)),
    "far from the origin": 1000 + random.normal(size=(COUNT, 8)),
    "heavy tails": random.standard_cauchy(size=(COUNT, 16)),
    "one loud dimension": random.normal(size=(COUNT, 64)) * np.r_[1e4, np.ones(63)],
    "many ties": random.integers(0, 2, size=(COUNT, 6)),
    "tiny": random.normal(size=(COUNT, 5)) * 1e-12,
    "huge": random.normal(size=(COUNT, 5)) * 1e13,
    "one value": random.normal(size=(COUNT, 1)),
}


@pytest.mark.parametrize("name", COLLECTIONS)
def test_results_are_those_of_a_full_sort(tmp_path, name):
    vectors = COLLECTIONS[name].astype(np.float32)
    store, paths = vector_store(tmp_path, vectors[:-70], np.arange(COUNT - 70) % 3)
    # Few and many queries and results take the scan of codes and the plain sweep in turn.
    for count, k in [(1, 10), (3, 1), (70, 10), (70, 500), (2, COUNT)]:
        distances, order = plain_order(vectors[-count:], vectors[:-70], paths)
        found = store.query(vector=vectors[-count:], k=k)
        expected = np.take_along_axis(distances, order[:, :k], 1).ravel()
        np.testing.assert_allclose(found["distance"], expected, rtol=1e-6)
        if name in ("many ties", "normal") and k <= 10:
            assert found["path"].to_pylist() == [paths[row] for row in order[:, :k].ravel()]


def test_cosine_filters_and_thresholds_are_exact(tmp_path):
    vectors = COLLECTIONS["normal"].astype(np.float32)
    labels = np.where(np.arange(COUNT) < 12, 2, np.arange(COUNT) % 2)
    store, paths = vector_store(tmp_path, vectors, labels, "cosine")
    distances, order = (each[0] for each in plain_order(vectors[:1], vectors, paths, "cosine"))
    for label in (1, 2):
        found = store.query(id=paths[0], folder=str(label))
        rows = [row for row in order[1:] if labels[row] == label][:10]
        assert found["path"].to_pylist() == [paths[row] for row in rows]
        np.testing.assert_allclose(found["distance"], distances[rows], rtol=1e-5)
    assert len(store.query(vector=vectors[0], k=COUNT, max_distance=0.6)) == np.sum(
        distances <= 0.6
    )
    assert store.query(vector=vectors[0], max_distance=0)["path"].to_pylist() == paths[:1]


def test_reranking_among_thousands_is_the_same_in_any_batch(tmp_path):
    store, paths = vector_store(tmp_path, COLLECTIONS["normal"][:5000])
    batch = store.query(id=paths[:40], k=1200, rerank=True)
    alone = store.query(id=paths[39], k=1200, rerank=True)
    assert batch.slice(39 * 1200).equals(alone)
    assert (np.diff(alone["score"]) <= 0).all()
    assert set(alone["path"].to_pylist()) == set(
        store.query(id=paths[39], k=1200)["path"].to_pylist()
    )

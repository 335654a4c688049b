"""Vectors of zeros, and vectors at the ends of float32's range."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir_tasks as cbir
from cbir_tasks.neighbors.exact import ExactIndex
from cbir_tasks.neighbors.registry import DISTANCES
from cbir_tasks.neighbors.tilewise import Cosine
from tests.support.vectors import plain_order, vector_store

CODED = 4500
"""Enough rows for a search to scan their codes."""
BEYOND = pytest.approx(2.00002, rel=1e-6)


def classes_with_zeros(count, zeros):
    """Three classes, so loose that their members lie more than 0.5 apart. Zeros come last."""
    random = np.random.default_rng(0)
    labels = np.arange(count + zeros) % 3
    vectors = np.eye(3, 400)[labels] * 15 + random.normal(size=(len(labels), 400))
    vectors[count:], labels[count:] = 0, 9 + np.arange(zeros)
    return vectors, labels


@pytest.mark.parametrize("count", [30, CODED])
def test_a_zero_vector_ranks_last(tmp_path, count):
    vectors, labels = classes_with_zeros(count, 2)
    store, paths = vector_store(tmp_path, vectors, labels, "cosine")
    distances, order = plain_order(vectors[:20], vectors[:count], paths[:count], "cosine")
    for queries in (1, 20):
        found = store.query(vector=vectors[:queries], k=3)
        assert found["path"].to_pylist() == [paths[row] for row in order[:queries, :3].ravel()]
        np.testing.assert_allclose(found["distance"][1].as_py(), distances[0, order[0, 1]], 1e-5)
    for rerank in (False, True):
        found = store.query(id=paths[0], k=len(paths), rerank=rerank).to_pylist()
        assert {row["path"] for row in found[-2:]} == set(paths[-2:])
        assert found[-1]["distance"] == BEYOND
    assert len(store.query(id=paths[0], k=len(paths), max_distance=2)) == count - 1


@pytest.mark.parametrize("count", [30, CODED])
def test_a_zero_query_is_equally_far_from_everything(tmp_path, count):
    vectors, labels = classes_with_zeros(count, 2)
    store, paths = vector_store(tmp_path, vectors[:, :8], labels, "cosine")
    by_tie = plain_order(np.zeros((1, 1)), np.zeros((len(paths), 1)), paths)[1][0]
    for rerank in (False, True):
        found = store.query(vector=np.zeros(8), k=5, rerank=rerank)
        assert found["path"].to_pylist() == [paths[row] for row in by_tie[:5]]
        assert found["distance"].to_pylist() == [BEYOND] * 5
    assert np.isfinite(found["score"]).all()


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("measures", [["P@1"], ["P@1", "mAP"]])
def test_zero_vectors_change_no_score_and_are_no_copies(tmp_path, measures, rerank):
    vectors, labels = classes_with_zeros(90, 3)
    store, _ = vector_store(tmp_path / "with", vectors, labels, "cosine")
    clean, _ = vector_store(tmp_path / "without", vectors[:90], labels[:90], "cosine")
    found, wanted = (cbir.evaluate(s, measures=measures, rerank=rerank)[0] for s in (store, clean))
    assert [found[name] for name in measures] == [wanted[name] for name in measures]
    assert found["P@1"] == 1
    for limit in (0, 0.52, 2):
        assert store.duplicates(max_distance=limit) == clean.duplicates(max_distance=limit)


def test_a_zero_vector_ranks_after_the_opposite_one():
    vectors = np.random.default_rng(0).normal(size=(200, 1, 77))
    cosine = Cosine([(1, 77)], [1])
    rows, opposites, zeros = (cosine.arrange([vectors * factor]) for factor in (1, -1, 0))
    assert cosine.between(rows, opposites).max() <= cosine.horizon
    assert cosine.horizon < cosine.between(rows, zeros).min()


def plain_tiled_cosine(a, b, weights):
    """Images are lists of groups, each `tiles x values`."""
    if not any(map(np.any, a)) or not any(map(np.any, b)):
        return 2.00002 * sum(weights)

    def between(x, y):
        return cdist([x], [y], "cosine")[0, 0] if x.any() and y.any() else 2 * (x.any() != y.any())

    groups = zip(weights, a, b, strict=True)
    return sum(weight * np.mean(list(map(between, x, y, strict=True))) for weight, x, y in groups)


def test_blank_tiles_count_as_opposite_with_codes_and_without():
    random, weights, shapes = np.random.default_rng(0), [0.3, 1.5], [(3, 4), (2, 5)]
    groups = [random.normal(size=(CODED, *shape)) for shape in shapes]
    for group in groups:
        group[random.random(group.shape[:2]) < 0.3] = 0
        group[:2] = 0
    cosine = Cosine(shapes, weights)
    rows = cosine.arrange(groups)
    table = cosine.between(rows[:24], rows)
    for a in range(24):
        for b in range(24):
            expected = plain_tiled_cosine(*([g[n] for g in groups] for n in (a, b)), weights)
            assert table[a, b] == pytest.approx(expected, rel=2e-6, abs=1e-12)
            shares = cosine.explain([group[[a, b]] for group in groups])
            assert shares.sum() == pytest.approx(expected, rel=2e-6, abs=1e-12)

    index = ExactIndex.of(cosine, rows)
    found = index.nearest(rows[:24], 10, index.covered, np.full(24, -1))
    assert "codes" in vars(index.parts[0])
    np.testing.assert_array_equal(found.rows, np.argsort(table, kind="stable")[:, :10])
    np.testing.assert_array_equal(found.distances, np.sort(table)[:, :10])


def test_the_only_picture_of_a_store_is_its_own_match(sample, tmp_path):
    """Centering makes its vector zero."""
    cbir.index(sample / "cat", tmp_path, include="00.jpg", workers=0)
    found = cbir.open_store(tmp_path).query(sample / "cat/00.jpg", explain=True).to_pylist()
    assert [row["distance"] for row in found] == [0]
    assert not any(part["share"] for part in found[0]["explanation"])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("size", [1e-41, 1e-30, 1e-23, 1e-19, 3e-16, 2e14, "mixed"])
def test_any_magnitude_is_ranked_as_in_float64(tmp_path, metric, size):
    random = np.random.default_rng(0)
    if size == "mixed":
        size = 10 ** random.uniform(-38, 14, (CODED, 1))
    vectors = (random.uniform(-4, 4, (CODED, 7)) * size).astype(np.float32)
    store, paths = vector_store(tmp_path, vectors, metric=metric)
    # Below 1e-38, float32 has steps of 1.4e-45.
    close = {"rtol": 1e-6, "atol": 1.5e-45 if metric == "euclidean" else 1e-6}
    for count, k in [(1, 10), (20, 10), (20, 300)]:
        distances, order = plain_order(vectors[:count], vectors, paths, metric)
        expected = np.take_along_axis(distances, order[:, :k], 1).ravel()
        found = store.query(vector=vectors[:count], k=k)
        np.testing.assert_allclose(found["distance"], expected, **close)
        rows = [int(path[2:-4]) for path in found["path"].to_pylist()]
        np.testing.assert_allclose(distances[np.repeat(range(count), k), rows], expected, **close)


@pytest.mark.parametrize("rerank", [False, True])
def test_the_unit_of_vectors_changes_no_score(tmp_path, rerank):
    labels = np.arange(200) % 4
    vectors = np.random.default_rng(0).normal(size=(200, 5)) + labels[:, None]
    stores = [vector_store(tmp_path / str(n), vectors * 2.0**n, labels)[0] for n in (0, -80)]
    plain, tiny = (cbir.evaluate(store, rerank=rerank).summary() for store in stores)
    assert plain == tiny


@pytest.mark.parametrize("name", sorted(DISTANCES.keys() - {"cosine"}))
def test_distances_between_tiles_shrink_with_their_values(name):
    values = np.random.default_rng(0).normal(size=(20, 3, 5)).astype(np.float32)
    distance = DISTANCES[name]([(3, 5)], [1])
    plain, tiny = (distance.arrange([values * np.float32(2.0**n)]) for n in (0, -80))
    shrunk = distance.between(plain, plain) * np.float32(2.0**-80)
    np.testing.assert_array_equal(distance.between(tiny, tiny), shrunk)

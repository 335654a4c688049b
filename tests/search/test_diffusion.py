import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import average_precision_score

from cbir_tasks.search.diffusion import NEIGHBORS, SHORTLIST, diffuse, edge_weights


def graph(points, metric="sqeuclidean", unit=1.0):
    all_pairs = cdist(points, points, metric) * unit
    np.fill_diagonal(all_pairs, np.inf)
    order = np.argsort(all_pairs, axis=1, kind="stable")[:, : min(NEIGHBORS, len(points) - 1)]
    padding = (0, 0), (0, NEIGHBORS - order.shape[1])
    distances = np.pad(np.take_along_axis(all_pairs, order, 1), padding, constant_values=np.inf)
    return np.pad(order, padding, constant_values=-1).astype(np.int32), distances.astype(np.float32)


def shortlist(points, query, without=-1, unit=1.0):
    distances = (cdist([query], points, "sqeuclidean")[0] * unit).astype(np.float32)
    rows = np.argsort(distances, kind="stable")
    rows = rows[rows != without][:SHORTLIST]
    return rows, distances[rows]


def rerank(points, query, without=-1, unit=1.0):
    neighbors, distances = graph(points, unit=unit)
    rows, near = shortlist(points, query, without, unit)
    return rows, diffuse(neighbors, edge_weights(neighbors, distances), rows, near)


def dense(neighbors, weights):
    matrix = np.zeros((len(neighbors), len(neighbors) + 1))
    np.put_along_axis(matrix, neighbors, weights, 1)
    return matrix[:, :-1] + matrix[:, :-1].T


def cloud(count):
    return np.random.default_rng(count).normal(size=(count, 12))


@pytest.mark.parametrize("count", [5, 33, 120])
def test_edge_weights_match_the_dense_formula(count):
    points = cloud(count)
    all_pairs = cdist(points, points, "sqeuclidean")
    ranks = all_pairs.argsort(1).argsort(1)
    listed = (ranks >= 1) & (ranks <= NEIGHBORS)
    reach = (all_pairs * listed).max(1, keepdims=True)
    one_end = np.exp(-3 * all_pairs / reach) / np.sqrt(np.clip(ranks, 1, NEIGHBORS + 1))
    share = np.select([listed & listed.T, listed | listed.T], [1, 0.3])
    neighbors, distances = graph(points)
    weights = edge_weights(neighbors, distances)
    assert weights.dtype == np.float32
    expected = share * np.sqrt(one_end * one_end.T)
    np.testing.assert_allclose(dense(neighbors, weights), expected, rtol=1e-4)


@pytest.mark.parametrize(("count", "kept"), [(6, 6), (200, 200), (200, 90)])
def test_scores_match_a_direct_solution(count, kept):
    query, *points = cloud(count + 1)
    neighbors, distances = graph(points)
    weights = edge_weights(neighbors, distances)
    rows, near = (part[:kept] for part in shortlist(points, query))
    edges = dense(neighbors, weights)[np.ix_(rows, rows)]
    scales = (edges.sum(1) + 0.001 * edges.sum(1).mean()) ** -0.5
    lengths = near / near[:NEIGHBORS][-1]
    seeds = np.exp(-16 * lengths) * (np.arange(kept) < NEIGHBORS)
    system = np.eye(kept) - 0.95 * edges * np.outer(scales, scales)
    expected = np.log(np.linalg.solve(system, seeds / seeds.sum()) * scales) - 2 * lengths
    np.testing.assert_allclose(diffuse(neighbors, weights, rows, near), expected, atol=0.05)


def test_a_ranking_follows_a_curved_class():
    points, labels = make_moons(400, noise=0.05, random_state=0)
    # Noise in further dimensions makes distances bunch up, as they do between images.
    points = np.hstack([points, np.random.default_rng(0).normal(size=(400, 200)) * 0.05])
    before, after = [], []
    for query in range(0, 400, 20):
        rows, scores = rerank(points, points[query], query)
        relevant = labels[rows] == labels[query]
        before.append(average_precision_score(relevant, -np.arange(len(rows))))
        after.append(average_precision_score(relevant, scores))
    assert np.mean(after) > np.mean(before) + 0.03


def test_a_lone_true_match_stays_ahead_of_a_crowd():
    crowd = cloud(300)
    query = np.full(12, 1.5)
    rows, scores = rerank(np.vstack([crowd, query + 0.5]), query)
    assert rows[scores.argmax()] == 300


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_unit_of_distance_does_not_matter(unit):
    query, *points = cloud(100)
    np.testing.assert_allclose(
        rerank(points, query, unit=unit)[1], rerank(points, query)[1], atol=1e-4
    )


def test_an_image_ranks_the_others_alike_from_inside_and_outside():
    points = cloud(100)
    rows, scores = rerank(points, points[7])
    assert rows[scores.argmax()] == 7
    np.testing.assert_array_equal(scores[1:], rerank(points, points[7], without=7)[1])


def test_rows_without_edges_between_them_keep_their_order():
    neighbors = np.full((50, NEIGHBORS), -1, np.int32)
    weights = edge_weights(neighbors, np.zeros(neighbors.shape, np.float32))
    scores = diffuse(neighbors, weights, np.arange(50), np.arange(1, 51, dtype=np.float32))
    assert (np.diff(scores) < 0).all()


@given(st.lists(st.integers(1, 45), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_scores_are_finite_and_copies_come_first(repeats, stored, left_out):
    distinct = cloud(len(repeats) + 1)
    points = np.repeat(distinct[1:], repeats, axis=0)
    query = points[0] if stored else distinct[0]
    rows, scores = rerank(points, query, 0 if left_out else -1)
    assert scores.dtype == np.float64
    assert scores.shape == rows.shape
    assert np.isfinite(scores).all()
    copy = (points[rows] == query).all(1)
    assert scores[copy].min(initial=np.inf) > scores[~copy].max(initial=-np.inf)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, cosine, directed_hausdorff

from cbir_tasks.neighbors.registry import DISTANCES

WEIGHTS = [0.3, 1.5]


def ground(a, b):
    return sum(weight * cdist(x, y) for weight, x, y in zip(WEIGHTS, a, b, strict=True))


def hausdorff(a, b):
    return max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])


def on_a_line(groups):
    return np.hstack([w * g.ravel() / len(g) for w, g in zip(WEIGHTS, groups, strict=True)])[
        :, None
    ]


ORACLES = {
    "euclidean": lambda a, b: np.diag(ground(a, b)).mean(),
    "cosine": lambda a, b: sum(
        weight * np.mean(list(map(cosine, x, y, strict=True)))
        for weight, x, y in zip(WEIGHTS, a, b, strict=True)
    ),
    "hausdorff": lambda a, b: max(ground(a, b).min(0).max(), ground(a, b).min(1).max()),
    "hausdorff-values": lambda a, b: hausdorff(on_a_line(a), on_a_line(b)),
    "assignment": lambda a, b: ground(a, b)[linear_sum_assignment(ground(a, b))].mean(),
}


@pytest.mark.parametrize("name", DISTANCES)
@given(st.integers(1, 20), st.integers(1, 7), st.integers(1, 19), st.integers(0, 99))
def test_distances_equal_scipy_and_are_symmetric_with_exact_zeros(name, count, tiles, width, seed):
    random = np.random.default_rng(seed)
    groups = [
        random.normal(size=(count, tiles, values)).astype(np.float32) for values in (width, 3)
    ]
    distance = DISTANCES[name]([(tiles, width), (tiles, 3)], WEIGHTS)
    rows = distance.arrange(groups)
    table = distance.between(rows, rows)
    images = [[group[n].astype(float) for group in groups] for n in range(count)]
    np.testing.assert_allclose(table[0], [ORACLES[name](images[0], b) for b in images], 1e-5, 1e-6)
    assert (table == table.T).all()
    assert not np.diag(table).any()
    # No pair's value depends on the block that it was computed in.
    assert (distance.between(rows[-1:], rows) == table[-1:]).all()


def test_hausdorff_of_one_group_is_scipys():
    sets = np.random.default_rng(0).normal(size=(2, 6, 5)).astype(np.float32)
    distance = DISTANCES["hausdorff"]([(6, 5)], [1])
    rows = distance.arrange([sets])
    assert distance.between(rows, rows)[0, 1] == pytest.approx(hausdorff(*sets), rel=1e-6)


def test_near_duplicates_keep_their_digits():
    vectors = np.full((2, 1, 128), 1000, np.float32)
    vectors[1, 0, 5] += 2**-10
    distance = DISTANCES["euclidean"]([(1, 128)], [1])
    rows = distance.arrange([vectors])
    assert distance.between(rows, rows)[0, 1] == 2**-10


@pytest.mark.parametrize("name", DISTANCES)
def test_a_distance_explains_itself(name):
    random = np.random.default_rng(0)
    groups = [random.normal(size=(2, 4, values)).astype(np.float32) for values in (5, 3)]
    shares = DISTANCES[name]([(4, 5), (4, 3)], WEIGHTS).explain(groups)
    assert (shares.shape, shares.min() >= 0) == ((32,), True)
    assert shares.sum() == pytest.approx(ORACLES[name](*zip(*groups, strict=True)), rel=1e-5)

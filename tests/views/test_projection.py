import numpy as np
import pytest
from sklearn.decomposition import PCA

from cbir_tasks.recipes.model import Projection
from cbir_tasks.views.projection import principal_axes

WHITENED = Projection(dimensions=64, whitening=1)


def centered(points):
    return (points - points.mean(0)).astype(np.float32)


def cloud(rows, values):
    return centered(np.random.default_rng(0).normal(size=(rows, values)) / np.arange(1, values + 1))


def classes(rows, values=120):
    """Ten classes, each smeared along three shared directions further than they lie apart."""
    random = np.random.default_rng(rows)
    labels = np.arange(rows) % 10
    smear = random.normal(size=(rows, 3)) @ random.normal(size=(3, values))
    noise = random.normal(size=(rows, values)) * 0.4
    return random.normal(size=(10, values))[labels] + smear + noise, labels


def mean_precision(queries, query_labels, gallery, labels):
    gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    hits = labels[np.argsort(-queries @ gallery.T)] == query_labels[:, None]
    precision = hits.cumsum(1) / np.arange(1, len(gallery) + 1)
    return ((precision * hits).sum(1) / hits.sum(1)).mean()


@pytest.mark.parametrize(("rows", "values"), [(60, 200), (300, 50), (80, 80), (30, 6)])
def test_without_whitening_the_axes_are_the_principal_components(rows, values):
    sample = cloud(rows, values)
    axes = principal_axes(sample, Projection(dimensions=5))
    expected = PCA(5, svd_solver="full").fit(sample.astype(float)).components_
    assert axes.dtype == np.float32
    np.testing.assert_allclose(np.abs(expected @ axes), np.eye(5), atol=1e-3)


@pytest.mark.parametrize("rows", [1, 2, 10, 40])
def test_a_tiny_sample_is_not_projected(rows):
    assert principal_axes(cloud(rows, 2000), WHITENED) is None


@pytest.mark.parametrize("distinct", [1, 2, 10])
def test_a_sample_of_copies_is_not_projected(distinct):
    points = np.random.default_rng(0).normal(size=(distinct, 150))
    assert principal_axes(centered(np.repeat(points, 100, axis=0)), WHITENED) is None


@pytest.mark.parametrize(("rows", "values"), [(2, 1), (3, 2), (5, 4), (41, 90), (600, 1)])
@pytest.mark.parametrize("dimensions", [1, 256])
def test_whitening_keeps_the_total_variance_of_the_components(rows, values, dimensions):
    sample = cloud(rows, values)
    plain, white = (
        sample @ principal_axes(sample, Projection(dimensions=dimensions, whitening=strength))
        for strength in (0, 1)
    )
    assert white.shape == (rows, min(dimensions, values, rows - 1))
    assert (white**2).sum() == pytest.approx((plain**2).sum(), rel=1e-3)


@pytest.mark.parametrize(("rows", "gain"), [(50, 0), (200, 0.1), (1000, 0.1)])
@pytest.mark.parametrize("copies", [1, 6])
def test_outside_queries_rank_better_after_whitening(rows, gain, copies):
    points, labels = classes(rows + 100)
    points = (points - points[:rows].mean(0)).astype(np.float32)
    gallery, queries = points[:rows], points[rows:]
    axes = principal_axes(np.repeat(gallery, copies, axis=0), WHITENED)
    before = mean_precision(queries, labels[rows:], gallery, labels[:rows])
    after = mean_precision(queries @ axes, labels[rows:], gallery @ axes, labels[:rows])
    assert after >= before + gain


def test_products_depend_on_neither_the_order_nor_the_unit_of_the_rows():
    sample = centered(classes(300)[0])
    axes = principal_axes(sample, WHITENED)
    np.testing.assert_array_equal(axes, principal_axes(sample.copy(), WHITENED))
    other = principal_axes(sample[::-1] * np.float32(1000), WHITENED)
    np.testing.assert_allclose(axes @ axes.T, other @ other.T, atol=2e-3)

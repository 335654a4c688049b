import subprocess
import sys
from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage
from skimage import data as photos

from cbir_tasks.descriptors.registry import find_descriptor
from cbir_tasks.descriptors.standard import COVARIANCE_RESPONSES, DESCRIPTORS
from cbir_tasks.descriptors.standard.covariance import responses
from cbir_tasks.descriptors.standard.planes import cell_orientations, gradient
from cbir_tasks.descriptors.tile import Tile
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of, load_recipe, parse_recipe

PHOTO = np.ascontiguousarray(photos.astronaut()[40:400:6, 100:420:7])
FEATURES = [feature for group in features_of(load_recipe("standard")) for feature in group]


def values(name, rgb, **parameters):
    found = find_descriptor(name)
    return np.asarray(found.function(Tile(rgb), **found.complete(parameters)))


def named(name, rgb, **parameters):
    found = find_descriptor(name)
    columns = found.columns(found.complete(parameters))
    return dict(zip(columns, values(name, rgb, **parameters), strict=True))


def gray(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(float)


def sobel(rgb):
    down, across = (ndimage.sobel(gray(rgb), axis, mode="nearest") for axis in (0, 1))
    return np.hypot(down, across), np.arctan2(down, across)


def hann(shape):
    return np.outer(*(np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) ** 4 for n in shape))


def tents(places, bins):
    return np.maximum(1 - np.abs(places.reshape(-1, 1) * (bins - 1) - np.arange(bins)), 0)


def plain_cells(rgb, bins, rows, columns):
    strength, angle = sobel(rgb)
    apart = (angle[..., None] / np.pi * bins - np.arange(bins) + bins / 2) % bins - bins / 2
    votes = strength[..., None] * np.maximum(1 - np.abs(apart), 0)
    y, x = np.indices(strength.shape)
    y, x = y * rows // y.shape[0], x * columns // x.shape[1]
    means = [votes[(y == i) & (x == j)].mean(0) for i, j in np.ndindex(rows, columns)]
    return np.reshape(means, (rows, columns, bins))


def stripes(axis):
    wave = 128 + 100 * np.sin(np.indices((64, 64))[axis] * np.pi / 8)
    return np.dstack([wave.astype(np.uint8)] * 3)


@pytest.mark.parametrize("weighting", ["even", "center", "edges"])
def test_soft_colors_are_products_of_tent_functions(weighting):
    half = cv2.pyrDown(PHOTO)
    r, g, b = half.astype(float).transpose(2, 0, 1)
    red, yellow = (r - g) / (r + g + b + 30), ((r + g) / 2 - b) / (r + g + b + 30)
    weights = {"even": np.ones(r.shape), "center": hann(r.shape), "edges": sobel(half)[0] + 1}
    expected = np.einsum(
        "p,pi,pj,pk->ijk",
        weights[weighting].ravel() / weights[weighting].sum(),
        tents((0.299 * r + 0.587 * g + 0.114 * b) / 255, 3),
        tents(0.5 + red / (abs(red) + 0.12) / 2, 5),
        tents(0.5 + yellow / (abs(yellow) + 0.15) / 2, 5),
    )
    found = values("soft-colors", PHOTO, luma_bins=3, chroma_bins=5, weighting=weighting)
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-6)


def test_correlogram_counts_equal_colors_at_each_distance():
    h, s, v = cv2.cvtColor(cv2.pyrDown(PHOTO), cv2.COLOR_RGB2HSV).astype(int).transpose(2, 0, 1)
    colors = np.floor(h / 22.5 + 0.5) % 8 * 9 + s * 3 // 256 * 3 + v * 3 // 256
    expected = []
    for d, color in product((1, 5, 25, 200), range(72)):
        mask = colors == color
        matches = (mask[d:] & mask[:-d]).sum() + (mask[:, d:] & mask[:, :-d]).sum()
        expected.append(matches / (2 * mask.sum() + 20))
    found = values("color-correlogram", PHOTO, distances=[1, 5, 25, 200])
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(("threshold", "centered"), [(0, False), (4, True), (200, False)])
def test_ternary_patterns_match_shifted_comparisons(threshold, centered):
    plane = gray(PHOTO)
    padded = np.pad(plane, 1, "edge")
    ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    steps = np.dstack([np.roll(padded, (-y, -x), (0, 1))[:-2, :-2] - plane for y, x in ring])
    weights = hann(plane.shape) if centered else np.ones(plane.shape)
    found = named("ternary-patterns", PHOTO, threshold=threshold, centered=centered)
    expected = dict.fromkeys(found, 0.0)
    for side, bits in (("brighter", steps > threshold), ("darker", steps < -threshold)):
        for pattern, weight in zip(bits.reshape(-1, 8), weights.ravel(), strict=True):
            uniform = (pattern != np.roll(pattern, 1)).sum() <= 2
            name = "".join(str(int(bit)) for bit in pattern[::-1]) if uniform else "other"
            expected[f"{side}_{name}"] += weight / weights.sum()
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("bins", "rows", "columns"), [(4, 15, 12), (9, 1, 1), (12, 4, 7)])
def test_cell_orientations_match_plain_voting(bins, rows, columns):
    found = cell_orientations(*gradient(Tile(PHOTO)), bins, rows, columns)
    # OpenCV's arctangent is an approximation.
    np.testing.assert_allclose(found, plain_cells(PHOTO, bins, rows, columns), atol=0.3)


def test_layout_is_blurred_normalized_cells():
    small = plain_cells(PHOTO, 6, 8, 8)
    small /= small.sum(2, keepdims=True) + 30
    blurred = ndimage.convolve(
        small, np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16, mode="nearest"
    )
    expected = blurred.reshape(4, 2, 4, 2, 6).mean((1, 3))
    found = values("orientation-layout", PHOTO, level=0, cells=4, bins=6)
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-3)


def test_orientation_pairs_match_a_joint_histogram():
    strength, angle = sobel(PHOTO)
    bins = np.round(angle / np.pi * 8) % 8
    expected = []
    for a, b in ((np.s_[:-3], np.s_[3:]), (np.s_[:, :-3], np.s_[:, 3:])):
        weights = np.sqrt(np.minimum(strength[a], strength[b])).ravel()
        joint = np.histogram2d(bins[a].ravel(), bins[b].ravel(), range(9), weights=weights)[0]
        expected.extend(joint.ravel() / joint.sum())
    found = values("orientation-pairs", PHOTO, level=0, distance=3)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_covariance_is_the_matrix_logarithm():
    logarithm = linalg.logm(np.cov(responses(Tile(PHOTO)), bias=True) + 0.1 * np.eye(25))
    found = values("response-covariance", PHOTO, floor=0.1)
    logarithm[np.diag_indices(25)] /= np.sqrt(2)
    np.testing.assert_allclose(found, logarithm[np.triu_indices(25)], atol=1e-3)


def test_responses_are_what_their_names_say():
    def means(rgb):
        return dict(zip(COVARIANCE_RESPONSES, responses(Tile(rgb)).mean(1), strict=True))

    upright, lying = means(stripes(1)), means(stripes(0))
    for level in range(3):
        assert upright[f"level{level}_edge0"] > 5 > 0.5 > upright[f"level{level}_edge2"]
        assert lying[f"level{level}_edge2"] > 5 > 0.5 > lying[f"level{level}_edge0"]
    assert upright["red_edge"] == upright["yellow_edge"] == 0
    red = means(np.full((8, 8, 3), (200, 0, 0), np.uint8))
    assert red["red"] > upright["red"] == upright["yellow"]


@pytest.mark.parametrize("descriptor", DESCRIPTORS, ids=lambda each: each.name)
@pytest.mark.parametrize("end", ["default", "low", "high"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4000), (4000, 1), (2, 3), (37, 21)])
def test_any_size_and_setting_gives_a_finite_value_for_each_column(descriptor, end, shape):
    settings = {}
    for name, parameter in descriptor.parameters.items():
        if np.isfinite(parameter.low) and end != "default":
            limit = getattr(parameter, end)
            settings[name] = [limit] if isinstance(parameter.default, tuple) else limit
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for rgb in (noise, noise * 0, noise | 255):
        assert np.isfinite(list(named(descriptor.name, rgb, **settings).values())).all()


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 4), st.integers(1, 4))
def test_the_recipe_takes_any_image_on_any_grid(height, width, rows, columns):
    recipe = parse_recipe({"extends": "standard", "grid": [rows, columns]})
    features = [feature for group in features_of(recipe) for feature in group]
    rgb = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    for feature, found in zip(features, describe(rgb, features), strict=True):
        assert found.shape == (rows * columns, len(feature.descriptor.columns(feature.parameters)))


def test_sharing_work_changes_no_value():
    for feature, together in zip(FEATURES, describe(PHOTO, FEATURES), strict=True):
        np.testing.assert_array_equal(describe(PHOTO, [feature])[0], together)


def test_a_reframed_photo_is_nearer_than_another_in_every_group():
    photo = photos.astronaut()
    images = photo, photo[12:-4, 10:-8], photos.coffee()
    for own, reframed, other in zip(*(describe(rgb, FEATURES) for rgb in images), strict=True):
        assert np.linalg.norm(own - reframed) < np.linalg.norm(own - other)


def test_declarations_import_no_heavy_library():
    check = "assert not {'numpy', 'numba', 'cv2'} & sys.modules.keys()"
    code = f"import sys, cbir_tasks.descriptors.standard; {check}"
    subprocess.run([sys.executable, "-c", code], check=True)

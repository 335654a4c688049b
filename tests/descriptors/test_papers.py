from fractions import Fraction

import cv2
import mahotas
import numpy as np
import pytest
import skfuzzy
import skimage
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import kurtosis
from sklearn.cluster import KMeans

from benchmarks import baselines
from cbir_tasks.descriptors.papers import DESCRIPTORS, HARALICK
from cbir_tasks.descriptors.papers.segmentation import find_regions
from cbir_tasks.descriptors.registry import find_descriptor
from cbir_tasks.descriptors.tile import Tile, cut
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of, load_recipe

PHOTO = cv2.resize(skimage.data.coffee(), (384, 256), interpolation=cv2.INTER_AREA)
SMALL = np.ascontiguousarray(PHOTO[::3, ::3][:83, :121])
GRAY = cv2.cvtColor(SMALL, cv2.COLOR_RGB2GRAY)
FUZZY = {"segmentation": "fuzzy-c-means"}


def run(name, pixels, **parameters):
    if pixels.ndim == 2:
        pixels = np.dstack([pixels] * 3)
    found = find_descriptor(name)
    return np.squeeze(found.function(Tile(pixels.astype(np.uint8)), **found.complete(parameters)))


def recipe_values(name, pixels):
    return np.hstack(describe(pixels, sum(features_of(load_recipe(name)), [])))  # noqa: RUF017


def test_tiles_equals_the_baseline():
    ours, theirs = recipe_values("tiles", PHOTO), baselines.tiles_features(PHOTO)
    # The baseline's float32 puts a few pixels on the wrong side of a bin's edge.
    np.testing.assert_allclose(ours[:, :72], theirs[:, :72], atol=0.02)
    np.testing.assert_allclose(ours[:, 72:], theirs[:, 72:], rtol=1e-4, atol=1e-6)


def test_texture_shape_equals_the_baseline():
    ours = recipe_values("texture-shape", PHOTO)[0]
    np.testing.assert_allclose(ours, baselines.texture_shape_features(PHOTO), rtol=1e-5)


@pytest.mark.parametrize("size", [(185, 132), (384, 1), (192, 128), (128, 64), (500, 100), (1, 1)])
def test_resizing_equals_opencvs(size):
    expected = cv2.resize(PHOTO, size, interpolation=cv2.INTER_AREA)
    ours = cut(Tile(PHOTO), size, None, (1, 1))[0].rgb
    assert np.abs(ours.astype(int) - expected).max() <= 1
    assert np.mean(ours != expected) < 0.02


def test_hsv_bins_follow_exact_arithmetic():
    def exact(r, g, b):
        high, chroma = max(r, g, b), max(r, g, b) - min(r, g, b)
        start, rise = (0, g - b) if high == r else (120, b - r) if high == g else (240, r - g)
        hue = (start + Fraction(60 * rise, chroma or 1)) % 360
        s, v = (
            sum(x > edge for edge in (Fraction(1, 5), Fraction(7, 10)))
            for x in (Fraction(chroma, high or 1), Fraction(high, 255))
        )
        return 9 * (sum(hue > edge for edge in baselines.HUE_EDGES) % 8) + 3 * s + v

    levels = [*range(0, 256, 15), 1, 50, 51, 52, 100, 178, 179]
    colors = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
    expected = np.bincount([exact(*color) for color in colors[0].tolist()], minlength=72)
    assert (np.rint(run("hsv", colors) * colors.shape[1]) == expected).all()
    assert run("hsv", colors, cumulative=True) == pytest.approx(expected.cumsum() / expected.sum())


def test_hsv_equals_opencv_away_from_the_edges():
    hsv = cv2.cvtColor(PHOTO.astype(np.float32) / 255, cv2.COLOR_RGB2HSV).reshape(-1, 3)
    clear = (np.abs(hsv[:, :1] - baselines.HUE_EDGES).min(1) > 1e-2) & (
        np.abs(hsv[:, 1:, None] - [0.2, 0.7]).min((1, 2)) > 1e-4
    )
    pixels = PHOTO.reshape(1, -1, 3)[:, clear]
    assert run("hsv", pixels, cumulative=True) == pytest.approx(baselines.cumulative_hsv(pixels))


@pytest.mark.parametrize(("cells", "orientations"), [(3, 9), (4, 12), (1, 4)])
def test_hog_equals_scikit_image(cells, orientations):
    size = GRAY.shape[0] // cells, GRAY.shape[1] // cells
    expected = skimage.feature.hog(GRAY, orientations, size, (1, 1), block_norm="L2")
    ours = run("hog", GRAY, cells=cells, orientations=orientations)
    np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize(("levels", "distance"), [(16, 1), (256, 1), (8, 3)])
def test_haralick_equals_mahotas(levels, distance):
    quantized = GRAY // (256 // levels)
    theirs = mahotas.features.haralick(quantized, distance=distance, use_x_minus_y_variance=True)
    # Mahotas takes logarithms to base 2, also inside the exponential of the 13th feature.
    theirs[:, [7, 8, 10]] *= np.log(2)
    theirs[:, 12] = np.sqrt(1 - (1 - theirs[:, 12] ** 2) ** np.log(2))
    ours = run("haralick", GRAY, levels=levels, distance=distance)
    np.testing.assert_allclose(ours[:13], theirs.mean(0), rtol=1e-7)


def test_maximal_correlation_follows_haralicks_q():
    roots = []
    for direction in range(4):
        p = mahotas.features.texture.cooccurence(GRAY // 16, direction).astype(float)
        p = p[p.any(0)][:, p.any(0)] / p.sum()
        q = (p / p.sum(1)[:, None]) @ (p / p.sum(0)).T
        roots.append(np.sqrt(np.sort(np.linalg.eigvals(q).real)[-2]))
    assert run("haralick", GRAY)[13] == pytest.approx(np.mean(roots))


def test_regions_equal_masked_mahotas_and_scikit_image():
    labels = find_regions(Tile(SMALL), 1, "fuzzy-c-means", 4, 2.0).cluster_of[GRAY]
    texture = run("haralick", GRAY, regions=True, **FUZZY)
    shape = run("hu", GRAY, regions=True, binary=True, **FUZZY)
    for region in range(4):
        inside = labels == region
        theirs = mahotas.features.haralick((GRAY // 16 + 1) * inside, ignore_zeros=True).mean(0)
        np.testing.assert_allclose(texture[region, :5], theirs[:5], rtol=1e-6)
        np.testing.assert_allclose(shape[region], scikit_hu(inside), rtol=1e-6)


@pytest.mark.parametrize(("clusters", "fuzziness"), [(2, 2.0), (4, 2.0), (7, 1.5)])
def test_segmentations_equal_clustering_the_pixels(clusters, fuzziness):
    pixels = GRAY.reshape(-1, 1).astype(float)
    start = np.linspace(GRAY.min(), GRAY.max(), 2 * clusters + 1)[1::2]
    hard = KMeans(clusters, init=start[:, None], n_init=1, tol=0).fit(pixels)
    ours = find_regions(Tile(SMALL), 1, "k-means", clusters, fuzziness)
    np.testing.assert_allclose(ours.centers, hard.cluster_centers_.ravel(), atol=0.01)
    assert (ours.cluster_of[GRAY].ravel() == hard.labels_).all()

    closeness = np.maximum(np.abs(pixels.T - start[:, None]), 1e-9) ** (-2 / (fuzziness - 1))
    init = closeness / closeness.sum(0)
    centers = skfuzzy.cmeans(pixels.T, clusters, fuzziness, 1e-9, 101, init=init)[0]
    ours = find_regions(Tile(SMALL), 1, "fuzzy-c-means", clusters, fuzziness)
    np.testing.assert_allclose(ours.centers, centers.ravel(), atol=0.05)


def scikit_hu(weights):
    # Its first axis is x.
    central = skimage.measure.moments_central(weights.T.astype(float))
    return skimage.measure.moments_hu(skimage.measure.moments_normalized(central))


def test_hu_equals_scikit_image():
    np.testing.assert_allclose(run("hu", GRAY), scikit_hu(GRAY), rtol=1e-6)
    region = skimage.filters.threshold_otsu(GRAY) < GRAY
    np.testing.assert_allclose(run("hu", GRAY, binary=True), scikit_hu(region), rtol=1e-6)
    assert run("hu", GRAY, log=True)[0] == pytest.approx(-np.log10(scikit_hu(GRAY)[0]))


@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 3), st.integers(1, 3), st.booleans())
def test_hu_is_invariant(down, right, turns, scale, mirror):
    moved = np.rot90(np.pad(GRAY.repeat(scale, 0).repeat(scale, 1), [(down, 0), (right, 0)]), turns)
    expected = run("hu", GRAY) * [1, 1, 1, 1, 1, 1, -1 if mirror else 1]
    np.testing.assert_allclose(run("hu", moved[::-1] if mirror else moved), expected, rtol=2e-3)


def checkers(side):
    return (np.indices((128, 128)) // side).sum(0) % 2 * 200


def test_tamura_on_known_patterns():
    assert run("tamura", np.full((40, 40), 90)).tolist() == [32, 0, 0]
    noise = np.random.default_rng(0).integers(0, 256, (256, 256))
    grains = [noise.repeat(side, 0).repeat(side, 1)[:256, :256] for side in (1, 2, 4, 8, 16, 32)]
    coarseness = [run("tamura", grain)[0] for grain in grains]
    assert coarseness == sorted(coarseness)
    assert run("tamura", checkers(1))[0] == pytest.approx(1, abs=0.1)
    assert run("tamura", checkers(8))[1] == pytest.approx(100)
    stripes = np.tile(checkers(4)[0], (128, 1))
    assert run("tamura", stripes)[2] == run("tamura", stripes.T)[2] == 1
    assert run("tamura", np.hstack([stripes, stripes.T]))[2] > 0.9
    assert run("tamura", noise)[2] < 0.1


def test_tamura_equals_its_definition():
    gray = GRAY[:24, 40:70]
    padded, sizes = np.pad(gray.astype(float), 8, "edge"), []
    for y, x in np.ndindex(gray.shape):
        options = []
        for side in (1, 2, 4, 8):
            r, c = y + 8 - side // 2, x + 8 - side // 2
            row, column = padded[r : r + side, x + 8 - side :], padded[y + 8 - side :, c : c + side]
            across = row[:, :side].mean() - row[:, side : 2 * side].mean()
            down = column[:side].mean() - column[side : 2 * side].mean()
            options.append((max(abs(across), abs(down)), side))
        sizes.append(max(options)[1])
    contrast = gray.std() / kurtosis(gray.ravel().astype(float), fisher=False) ** 0.25
    assert run("tamura", gray, scales=3)[:2] == pytest.approx([np.mean(sizes), contrast])


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))),
    st.sampled_from(["k-means", "fuzzy-c-means"]),
    st.booleans(),
)
def test_any_image_gives_finite_values_with_a_name_each(pixels, method, regions):
    for found in DESCRIPTORS:
        asked = {"segmentation": method, "regions": regions, "features": HARALICK, "log": True}
        asked = {key: value for key, value in asked.items() if key in found.parameters}
        values = run(found.name, pixels, **asked)
        assert np.isfinite(values).all()
        assert values.shape[-1] == len(found.columns(found.complete(asked)))

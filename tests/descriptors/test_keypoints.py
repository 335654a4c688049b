import numpy as np
import pytest
from skimage import data

import cbir_tasks as cbir
from cbir_tasks.descriptors.keypoints.coding import encode
from cbir_tasks.descriptors.keypoints.extraction import extract
from cbir_tasks.descriptors.keypoints.layout import OCTAVE, Keypoints
from cbir_tasks.descriptors.keypoints.patches import directions, histograms
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of


def stored(pixels):
    return describe(pixels, features_of(cbir.load_recipe("instances"))[0])[0]


@pytest.mark.parametrize("sigma", [2.5, 4, 9, 20])
def test_a_blob_is_found_at_its_place_and_size(sigma):
    y, x = np.mgrid[:300, :400] + 0.5
    gray = np.rint(200 + 50 * np.exp(-((x - 251.3) ** 2 + (y - 120.8) ** 2) / (2 * sigma**2)))
    found = extract(gray.astype(np.uint8), 1, 300 * 400)
    assert found.places[0] * 400 == pytest.approx([251.3, 120.8], abs=0.1 * sigma)
    assert 400 * 2 ** ((int(found.sizes[0]) - 256) / OCTAVE) == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize("turn", [0.02, 0.3, 0.55, 0.9])
def test_a_slope_has_its_direction_and_is_upright_once_turned(turn):
    y, x = np.mgrid[:99, :99]
    levels = np.float32([x * np.cos(2 * np.pi * turn) + y * np.sin(2 * np.pi * turn)])
    blob = np.float32([[49, 49, 2, 0, 1]])
    first, second = directions(levels, blob, 0.75)[0]
    assert first == pytest.approx(turn, abs=0.004) and np.isnan(second)
    shares = histograms(levels, blob, np.float32([turn]))[0]
    assert (shares[..., 0] > 0.99 * shares.sum(axis=-1)).all()


def test_the_mirror_image_needs_no_second_extraction():
    gray = data.camera()[:257, :385]  # Every octave of such sides is sampled symmetrically.
    derived, real = extract(gray, 300, gray.size).mirrored(), extract(gray[:, ::-1], 300, gray.size)
    gaps = np.linalg.norm(derived.places[:, None] - real.places, axis=2) * 385
    same = (gaps < 0.1) & (abs((derived.turns[:, None] - real.turns).view(np.int8)) <= 1)
    ours, theirs = np.nonzero(same)
    assert len(ours) > 270
    assert np.bitwise_count(derived.codes[ours] ^ real.codes[theirs]).sum(axis=1).mean() < 1


def test_every_bit_tells_patches_apart():
    pictures = data.astronaut(), data.coffee(), data.chelsea(), data.rocket()
    codes = np.concatenate([Keypoints.unpack(stored(pixels)).codes for pixels in pictures])
    shares = np.unpackbits(codes.view(np.uint8), axis=1).mean(axis=0)
    assert shares.min() > 0.3 and shares.max() < 0.7


def test_codes_stay_those_that_stores_hold():
    patch = np.arange(128, dtype=np.float32).reshape(1, 4, 4, 8) ** 2 % 17
    assert encode(patch).tobytes().hex() == "4d08a327b123a017adca23a5f0262096"


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 7), (40, 40), (700, 500)])
def test_any_picture_takes_the_same_12_kb(shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    values, flat = stored(noise), stored(np.full_like(noise, 90))
    assert values.dtype == np.uint8 and values.nbytes == flat.nbytes <= 12_000
    assert len(Keypoints.unpack(flat).codes) == 0
    points = Keypoints.unpack(values)
    assert ((points.places > 0) & (points.places < points.corner)).all()
    assert np.array_equal(points.pack(len(values) - 1), values)


@pytest.mark.parametrize(
    "table",
    [
        {"extends": "instances", "distance": "cosine"},
        {"extends": "instances", "grid": [2, 2]},
        {"extends": "instances", "projection": {}},
        {"extends": "instances", "groups": [{"descriptors": ["hsv"]}]},
        {"extends": "tiles", "distance": "keypoints"},
        {"groups": [{"descriptors": ["hsv", "keypoints"]}]},
    ],
)
def test_keypoints_mix_with_nothing(table):
    with pytest.raises(cbir.CbirError, match="keypoints are no vector"):
        cbir.parse_recipe({"name": "mixed"} | table)

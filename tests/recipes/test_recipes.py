import numpy as np
import pytest
import skimage

import cbir_tasks as cbir
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of, preset_names

GROUP = '[[groups]]\ndescriptors = ["hsv"]\n'


def fingerprints(recipe):
    return [
        feature.fingerprint for group in features_of(cbir.load_recipe(recipe)) for feature in group
    ]


@pytest.mark.parametrize(
    "name", [name for name in preset_names() if name not in ("neural", "neural-fast", "text")]
)
def test_every_preset_describes_any_shape_alike(name):
    features = [feature for group in features_of(cbir.load_recipe(name)) for feature in group]
    photo, shapes = skimage.data.coffee(), set()
    for pixels in (photo, photo[:1, :1], photo[:, :1], photo[:2], np.zeros_like(photo)):
        values = describe(pixels, features)
        assert all(np.isfinite(each).all() for each in values)
        shapes.add(tuple(each.shape for each in values))
    assert len(shapes) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'distanse = "cosine"\n' + GROUP,
            "distanse: Unknown key 'distanse'. Did you mean 'distance'",
        ),
        ('distance = "manhattan"\n' + GROUP, "distance: Input should be 'euclidean'"),
        (GROUP + "wieght = 2", r"groups\[1\].wieght: .*Did you mean 'weight'"),
        (GROUP + 'distance = "cosine"', r"groups\[1\].distance: This key belongs elsewhere"),
        (GROUP + "weight = -1", r"groups\[1\].weight"),
        (GROUP + "weight = nan", r"groups\[1\].weight"),
        (GROUP + "weight = 0", "weight above 0"),
        ("grid = [0, 2]\n" + GROUP, r"grid\[1\]"),
        (GROUP.replace("[[groups]]", "[[group]]"), "Did you mean 'groups'"),
        (GROUP.replace("hsv", "hsb"), r"descriptors\[1\]: Unknown descriptor 'hsb'"),
        (GROUP.replace('"hsv"', '{ name = "hog", cell = 2 }'), "Did you mean 'cells'"),
        (GROUP.replace('"hsv"', '{ name = "hog", cells = "2" }'), "cells must be of type int"),
        (GROUP.replace('"hsv"', '{ name = "hog", cells = 0 }'), "cells must be from 1 to 32"),
        ('extends = "tiles"\nweights = [1]', "weights must list 2 numbers"),
        ('extends = "tiles"\nweights = [1]\n' + GROUP, "weights must list 2 or 3 numbers"),
        ('extends = "tiles"\n' + GROUP + "wieght = 2", r"groups\[1\].wieght"),
        ('extends = "tiles"\n' + GROUP.replace("hsv", "hsb"), r"groups\[1\].descriptors\[1\]"),
        ('extends = "tile"', "Did you mean 'tiles'"),
        ('extends = "standard"\ndistance = "hausdorff"', "projection"),
        ("groups = [", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_with_its_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(cbir.CbirError, match=message):
        cbir.load_recipe(tmp_path / "mine.toml")


def test_a_file_saved_on_windows_or_under_any_name_reads_the_same(tmp_path):
    (tmp_path / "my tiles (2).TOML").write_text('extends = "tiles"\n', "utf-8-sig", newline="\r\n")
    assert (
        cbir.load_recipe(tmp_path / "my tiles (2).TOML").groups == cbir.load_recipe("tiles").groups
    )


def test_a_file_adds_its_groups_to_the_preset_that_it_extends(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(text)
        return cbir.load_recipe(tmp_path / "mine.toml")

    neural, own = cbir.load_recipe("neural"), load(GROUP + "weight = 0.3").groups
    fused = load(f'extends = "neural"\n{GROUP}weight = 0.3')
    assert fused.groups == [*neural.groups, *own]
    assert (fused.distance, fused.projection) == ("cosine", neural.projection)
    for weights, expected in (([3, 2], [3, 2, 0.3]), ([3, 2, 5], [3, 2, 5])):
        recipe = load(f'extends = "tiles"\nweights = {weights}\n{GROUP}weight = 0.3')
        assert [group.weight for group in recipe.groups] == expected
    recipe = load(f'extends = "tiles"\ngrid = [4, 4]\n{GROUP}')
    assert [group.grid for group in recipe.groups] == [(4, 4)] * 3
    smaller = load('extends = "neural"\n[projection]\ndimensions = 64').projection
    assert (smaller.dimensions, smaller.whitening) == (64, neural.projection.whitening)


def test_only_what_changes_values_changes_fingerprints():
    def variant(**changes):
        return fingerprints(cbir.parse_recipe({"name": "x", "extends": "tiles", **changes}))

    assert variant(weights=[1, 3], distance="cosine") == fingerprints("tiles")
    assert set(fingerprints("tiles-color-texture")) < set(fingerprints("tiles"))
    assert not set(variant(grid=[3, 3])) & set(fingerprints("tiles"))
    assert not set(variant(max_pixels=9999)) & set(fingerprints("tiles"))


def test_a_users_faulty_descriptor_fails_by_name(sample, tmp_path):
    @cbir.descriptor("faulty")
    def faulty(tile, kind="nan"):
        return {"nan": [np.nan], "ragged": np.zeros(tile.gray[0, 0] + 1)}[kind]

    for kind, message in [("nan", "NaN.*The image was"), ("ragged", "as many"), ("x", "KeyError")]:
        groups = [{"descriptors": [{"name": "faulty", "kind": kind}]}]
        with pytest.raises(cbir.CbirError, match=f"faulty.*{message}"):
            cbir.index(
                sample, tmp_path, cbir.parse_recipe({"name": "x", "groups": groups}), workers=0
            )

import shutil

import numpy as np
import pytest
import skimage
from PIL import Image

import cbir_tasks as cbir


def groups(table):
    found = {}
    for row in table.to_pylist():
        found.setdefault(row["group"], {})[row["path"]] = row["kind"]
    return sorted(found.values(), key=min)


@pytest.mark.parametrize("recipe", ["standard", "texture-shape"])
def test_altered_copies_join_their_original_under_any_recipe(tmp_path, recipe):
    (source := tmp_path / "in").mkdir()
    for name in ("astronaut", "chelsea", "coffee", "rocket", "camera", "brick", "grass", "gravel"):
        Image.fromarray(getattr(skimage.data, name)()).save(source / f"{name}.png")
    for color in ("black", "white", "red"):
        Image.new("RGB", (300, 200), color).save(source / f"{color}.jpg")
    cat = Image.open(source / "chelsea.png")
    cat.resize((150, 100)).save(source / "a-small.jpg")
    cat.crop((25, 8, 440, 280)).save(source / "a-cropped.jpg", quality=40)
    for number in range(15):
        shutil.copy(source / "coffee.png", source / f"coffee{number}.png")
    before = sorted(source.iterdir())
    cbir.index(source, tmp_path / "store", recipe, workers=0)
    store = cbir.open_store(tmp_path / "store")
    coffee = {"coffee.png": "original"} | {f"coffee{number}.png": "exact" for number in range(15)}
    cats = {"chelsea.png": "original", "a-cropped.jpg": "near", "a-small.jpg": "near"}
    assert groups(found := store.duplicates()) == [cats, coffee]
    assert groups(store.duplicates(max_distance=0)) == [coffee]
    assert store.show(found).html().count("data:image/jpeg") == 19
    assert store.recipes == [recipe]
    assert sorted(source.iterdir()) == before


def test_imported_vectors_group_within_a_distance(tmp_path):
    cbir.import_vectors(np.array([[0], [0.5], [0.9], [5], [9], [9]]), tmp_path, list("abcdef"), "v")
    store = cbir.open_store(tmp_path)
    assert [set(group) for group in groups(store.duplicates())] == [{"e", "f"}]
    assert [set(group) for group in groups(store.duplicates(max_distance=0.6))] == [
        set("abc"),
        set("ef"),
    ]

import shutil
import tracemalloc

import numpy as np
import pytest
import skimage
from PIL import Image
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import cbir_tasks as cbir
from tests.support.vectors import vector_store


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


@pytest.mark.parametrize("workers", [0, 1])
def test_groups_are_those_of_all_pairs_within_the_distance(tmp_path, workers):
    """Tight clumps fill their members' candidates, and only pairs across clumps make the groups."""
    random = np.random.default_rng(0)
    sizes = random.choice([1, 2, 12, 13, 14, 60], 130)
    centers = np.repeat(random.uniform(0, 12, (len(sizes), 2)), sizes, axis=0)
    # The width makes a search take the gallery in several blocks.
    vectors = np.zeros((len(centers), 2048), np.float32)
    vectors[:, :2] = random.permutation(centers + random.normal(size=centers.shape) * 1e-3)
    store, paths = vector_store(tmp_path, vectors)
    distances = cdist(vectors[:, :2], vectors[:, :2])
    labels = connected_components(distances <= 0.9)[1]
    expected = [{paths[row] for row in np.flatnonzero(labels == n)} for n in set(labels)]
    found = store.duplicates("v", max_distance=0.9, workers=workers)
    assert list(map(set, groups(found))) == sorted((g for g in expected if len(g) > 1), key=min)
    nearest = dict(zip(paths, np.sort(distances)[:, 1], strict=True))
    for row in found.to_pylist():
        assert row["kind"] == "original" or row["distance"] == pytest.approx(nearest[row["path"]])


def test_a_clump_of_thousands_takes_little_memory(tmp_path):
    store, _ = vector_store(tmp_path, np.arange(6000.0)[:, None] % 2)
    assert len(groups(store.duplicates(max_distance=0.5))) == 2
    tracemalloc.start()
    try:
        found = store.duplicates(max_distance=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(map(len, groups(found))) == [6000]
    assert peak < 30e6  # Its 18 million pairs would take 144 MB.

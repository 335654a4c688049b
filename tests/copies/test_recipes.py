"""Groups by the distance under a recipe."""

import shutil
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import cbir_tasks as cbir
from tests.copies.scenes import groups, indexed, photo
from tests.support.vectors import vector_store


def test_only_the_files_can_make_a_close_image_removable(source):
    photo().save(source / "a.png")
    shutil.copy(source / "a.png", source / "twin.png")
    photo().save(source / "saved.jpg")
    photo("coffee").save(source / "other.png")
    kinds = {"a.png": "original", "twin.png": "exact", "saved.jpg": "near"}
    found = indexed(source).duplicates("tiles-color", max_distance=1e9)
    assert groups(found) == [kinds | {"other.png": "unconfirmed"}]


def test_imported_vectors_group_within_a_distance(tmp_path):
    cbir.import_vectors(np.array([[0], [0.5], [0.9], [5], [9], [9]]), tmp_path, list("abcdef"), "v")
    store = cbir.open_store(tmp_path)
    assert [set(group) for group in groups(store.duplicates())] == [{"e", "f"}]
    assert [set(group) for group in groups(store.duplicates(max_distance=0.6))] == [
        set("abc"),
        set("ef"),
    ]
    assert set(store.duplicates()["kind"].to_pylist()) == {"unconfirmed"}
    with pytest.raises(cbir.CbirError, match="compare pictures"):
        store.duplicates(edited=True)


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
    for before, row in pairwise(found.to_pylist()):
        if row["group"] == before["group"]:
            assert row["distance"] == pytest.approx(nearest[row["path"]])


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

from collections import Counter

import numpy as np
import pytest

import cbir_tasks as cbir


@pytest.mark.parametrize("seed", range(3))
def test_folders_count_as_splitting_each_path_does(tmp_path, seed):
    random = np.random.default_rng(seed)
    folders = ["", "a/", "a b/", "a.b/", "a/a/", "a/é/", "a/é/x/", "a0/", "z/"]
    sizes = random.choice([1, 31, 32, 33, 64, 200], len(folders))
    paths = [
        f"{folder}{random.choice(list('0bz'))}{number}.jpg"
        for folder, size in zip(folders, sizes, strict=True)
        for number in range(size)
    ]
    cbir.import_vectors(np.zeros((len(paths), 2)), tmp_path / "store", paths, "v")
    store = cbir.open_store(tmp_path / "store")
    for folder in folders:
        inside = [path.removeprefix(folder) for path in sorted(paths) if path.startswith(folder)]
        counts = Counter(folder + path.partition("/")[0] for path in inside if "/" in path)
        expected = [{"path": path, "images": count} for path, count in counts.items()]
        assert store.folders(folder).to_pylist() == expected

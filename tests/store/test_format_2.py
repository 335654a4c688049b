"""A store that release 0.2.0 wrote opens whole.

Never make the fixture anew: it stands for the stores that users have. Its catalog is in parts, and
it holds its views and their graphs. These are its snapshots:

1. `FIRST` and an empty file in a folder, under `tiles-texture`.
2. A second source: a tar shard of two more pictures, with their columns.
3. The column `stars`, which is each picture's number.
4. The vectors `mine`, which are `(number, 0)`.
5. `red/1.ppm` is gone, `blue/4.ppm` is damaged, and `blue/5.ppm` has moved to `blue/moved.ppm`.
6. Snapshot 2 is pinned.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cbir_tasks as cbir
from tests.support.album import tree
from tests.support.shards import write_shard

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "format-2"
FIRST = [f"red/{n}.ppm" for n in (0, 1, 2)] + [f"blue/{n}.ppm" for n in (3, 4, 5)]
LAST = {
    "blue/3.ppm": 3,
    "blue/moved.ppm": 5,
    "red/0.ppm": 0,
    "red/2.ppm": 2,
    "@shard.tar/6.ppm": 6,
    "@shard.tar/7.ppm": 7,
}


def picture(number):
    """A file whose bytes depend on no library."""
    y, x = np.indices((16, 24))
    strong, stripes = 255 - 3 * y, x * (number + 1) * 9 % 128
    planes = (strong, stripes, x) if number < 3 else (x, stripes, strong)
    return b"P6 24 16 255\n" + np.dstack(planes).astype(np.uint8).tobytes()


def write(folder, numbers):
    for path, number in numbers.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(picture(number))
    return folder


def by_path(table, column):
    return dict(zip(table["path"].to_pylist(), table[column].to_pylist(), strict=True))


@pytest.fixture
def place(tmp_path):
    return shutil.copytree(FORMAT_2, tmp_path / "store")


@pytest.mark.parametrize("compacted", [False, True])
def test_it_verifies_and_answers(place, tmp_path, compacted):
    if compacted:
        cbir.compact(place, keep_days=0)
    before, store = tree(place), cbir.open_store(place)
    assert (store.recipes, by_path(store.table(), "stars")) == (["tiles-texture", "mine"], LAST)
    assert store.skipped()["path"].to_pylist() == ["blue/4.ppm", "empty.jpg"]
    assert by_path(store.table(where="score > 0"), "score") == {"@shard.tar/7.ppm": 0.5}
    found = store.query(id="red/0.ppm", recipe="mine", where="stars >= 3")
    assert by_path(found, "distance") == {path: n for path, n in LAST.items() if n >= 3}

    cbir.index(write(tmp_path / "photos", LAST), tmp_path / "fresh", "tiles-texture")
    for rerank in (False, True):
        ours, fresh = (
            each.query(id="red/0.ppm", rerank=rerank)
            for each in (store, cbir.open_store(tmp_path / "fresh"))
        )
        assert ours["path"] == fresh["path"]
        np.testing.assert_allclose(ours["distance"], fresh["distance"], rtol=1e-3)
    assert len(cbir.open_store(place, 2)) == 8
    assert (cbir.verify(place)["damaged"], tree(place)) == ([], before)


def test_it_tells_what_its_last_run_changed(place):
    changes = {"red/1.ppm": "removed", "blue/4.ppm": "damaged", "blue/moved.ppm": "moved"}
    assert by_path(cbir.changes(place), "change") == changes


def test_what_was_attached_returns_with_its_pictures(place, tmp_path):
    numbers = {path: number for number, path in enumerate(FIRST)}
    shard = write_shard(tmp_path / "shard.tar", {f"{n}.ppm": picture(n) for n in (6, 7)})
    summary = cbir.index([write(tmp_path / "photos", numbers), shard], place, relocate=True)
    numbers |= {f"@shard.tar/{n}.ppm": n for n in (6, 7)}
    store = cbir.open_store(place)
    assert summary["returned"] == 2
    assert by_path(store.table(), "stars") == numbers
    found = by_path(store.query(vector=np.zeros(2), recipe="mine"), "distance")
    assert found == numbers

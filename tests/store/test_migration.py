"""A store of format 1 opens as it is, and the first write migrates it."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import cbir_tasks as cbir
from cbir_tasks.indexing import options, surveying
from cbir_tasks.sources.folder import Folder
from cbir_tasks.sources.listing import FILES
from cbir_tasks.store import revising
from cbir_tasks.store.snapshot import Snapshot
from tests.support.album import Killed, counts, failing_from, tree

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def listed(monkeypatch):
    """The files that the store knows, as any folder's listing. None of them can be read."""
    rows = pq.read_table(FORMAT_1 / Snapshot.open(FORMAT_1).manifest.catalog.name).to_pylist()
    files = {row["path"]: tuple(row[name] for name in FILES.names) for row in rows}
    monkeypatch.setattr(Folder, "_files", lambda *_: iter(files.values()))
    # Today's decoder would want to see each file, which is no part of the migration.
    monkeypatch.setattr(surveying, "is_current", lambda rows: np.ones(len(rows), bool))
    monkeypatch.setattr(options, "COPIES_RECIPE", "tiles")  # This store has no miniatures.
    return files


def answers(place, snapshot=None):
    store = cbir.open_store(place, snapshot)
    table = store.table([name for name in store.columns if name != "new"]).to_pylist()
    features = [store.features(name).compute(scheduler="sync").tobytes() for name in store.recipes]
    return table, store.skipped().to_pylist(), features


def test_a_store_of_format_1_opens_verifies_and_answers(tmp_path):
    """Never make the fixture anew: it stands for the stores that users have."""
    place = shutil.copytree(FORMAT_1, tmp_path / "store")
    for compacted in (False, True):
        assert cbir.verify(place)["damaged"] == []
        store = cbir.open_store(place)
        assert (store.snapshot, store.recipes) == (4 + compacted, ["tiles", "mine"])
        assert store.skipped()["path"].to_pylist() == ["broken.jpg"]
        found = store.query(id="red/0.png", k=3).to_pydict()
        assert found["path"] == ["red/1.png", "red/2.png", "blue/1.png"]
        np.testing.assert_allclose(found["distance"], [0.443, 0.7342, 1.9944], rtol=1e-3)
        found = store.query(id="blue/0.png", recipe="mine", where="stars >= 4").to_pydict()
        assert (found["path"], found["distance"]) == (["red/1.png", "red/2.png"], [4, 5])
        cbir.compact(place, keep_days=0)
    assert len(cbir.open_store(FORMAT_1, 1)) == 3


WRITES = {
    "index": lambda store: cbir.index("photos", store, relocate=True, workers=0),
    "annotate": lambda store: cbir.annotate(store, {"path": ["red/0.png"], "new": [1]}),
    "compact": lambda store: cbir.compact(store),
    "pin": lambda store: cbir.pin(store, 2),
    "restore": lambda store: cbir.restore(store, 4),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path, listed, write, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(revising, "HEAD_ROWS", (2, 2))
    monkeypatch.setattr(revising, "PART_ROWS", 4)
    place = shutil.copytree(FORMAT_1, tmp_path / "store")
    whole = [answers(place, number) for number in range(1, 5)]
    for step in itertools.count(0, 1 if write != "compact" else 5):
        with failing_from(step, Killed()) as struck:
            WRITES[write](place)
        assert answers(place) == whole[-1]
        if not struck:
            break
    store = cbir.open_store(place)
    assert (store.info()["format"], cbir.verify(place)["damaged"]) == (2, [])
    assert [answers(place, number) for number in range(1, 5)] == whole
    assert len(set(store.table("image_id")[0].to_pylist())) == len(store)
    assert len(cbir.changes(place, 4)) == 0


def test_reading_leaves_it_in_format_1(tmp_path):
    place = shutil.copytree(FORMAT_1, tmp_path / "store")
    before = tree(place)
    assert set(cbir.changes(place, 1, 4)["change"].to_pylist()) == {"added"}
    assert (cbir.open_store(place).info()["format"], tree(place)) == (1, before)


def test_the_migrating_run_already_remembers_what_is_missing(tmp_path, listed):
    place = shutil.copytree(FORMAT_1, tmp_path / "store")
    del listed["red/1.png"]
    summary = cbir.index("photos", place, relocate=True, workers=0)
    assert (counts(summary), summary["missing"]) == (
        {"unchanged": 5, "skipped": 1, "removed": 1},
        1,
    )
    assert cbir.changes(place).to_pylist() == summary["examples"]
    cbir.compact(place, keep_days=0)
    (gone,) = Snapshot.open(place).catalog.departed().to_pylist()
    assert (gone["path"], gone["user:stars"]) == ("red/1.png", 4)


def test_restoring_a_snapshot_of_format_1_uses_no_id_again(tmp_path):
    place = shutil.copytree(FORMAT_1, tmp_path / "store")
    ids = []
    for number in (4, 1, 4):
        cbir.restore(place, number)
        ids += cbir.open_store(place).table("image_id")[0].to_pylist()
    assert len(ids) == len(set(ids)) == 15

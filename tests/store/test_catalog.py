"""A catalog in parts holds what a dict of rows would, and a commit writes only what changed."""

import os
import random

import numpy as np
import pyarrow as pa
import pytest

import cbir_tasks as cbir
from cbir_tasks.files.storage import open_files
from cbir_tasks.store import revising
from cbir_tasks.store.catalog import Catalog
from cbir_tasks.store.manifest import Manifest
from cbir_tasks.store.reading import Reader
from cbir_tasks.store.revising import Revision


@pytest.mark.parametrize("seed", range(4))
def test_any_revisions_leave_the_rows_that_a_dict_has(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(revising, "PART_ROWS", 7)
    monkeypatch.setattr(revising, "HEAD_ROWS", (8, 12))
    files, manifest, model, chance = open_files(tmp_path), Manifest(), {}, random.Random(seed)
    names = [f"{folder}{number}" for folder in ("a/", "a b/", "é") for number in range(20)]

    def table(paths):
        return pa.Table.from_pylist([model[path] for path in sorted(paths)], revision.schema)

    for _ in range(40):
        revision = Revision(files, manifest)
        for _ in range(chance.randint(1, 2)):
            touched = chance.sample(names, chance.choice([1, 3, 10, 60]))
            old, share = table(model.keys() & touched), chance.choice([0, 0.6, 1])
            for path in touched:
                model[path] = {"path": path, "id": int(revision.new_ids(1)[0]), "user:n": None}
                if chance.random() >= share:
                    del model[path]
            revision.replace(old, table(model.keys() & touched))
        if chance.random() < 0.2:
            revision.drop_columns(["user:n"])
            model = {path: row | {"user:n": None} for path, row in model.items()}
        changed = np.flatnonzero([chance.random() < 0.1 for _ in model])
        revision.set_columns(changed, {"user:n": pa.array(changed)})
        for row in changed:
            model[sorted(model)[row]]["user:n"] = row
        manifest = revision.finish(manifest)

        catalog, rows = Catalog(Reader(files), manifest), [model[path] for path in sorted(model)]
        assert catalog.read(["path", "id", "user:n"]).to_pylist() == rows
        assert catalog.read(["user:n"])[0].to_pylist() == [row["user:n"] for row in rows]
        some = np.arange(1, len(rows), 5)
        assert catalog.take(some, ["id"])[0].to_pylist() == [rows[n]["id"] for n in some]
        assert manifest.images == len(model)


def test_small_changes_all_over_a_large_catalog_write_no_part(tmp_path):
    paths = [f"{number:06}" for number in range(140_000)]
    cbir.import_vectors(np.zeros((len(paths), 1)), tmp_path, paths, "mine")
    before = set(tmp_path.glob("catalogs/*"))
    cbir.annotate(tmp_path, {"path": paths[::1000], "stars": [5] * 140})
    (head,) = set(tmp_path.glob("catalogs/*")) - before
    assert (len(before), head.stat().st_size < 10_000) == (4, True)
    assert cbir.open_store(tmp_path).select(where="stars = 5").tolist() == [
        *range(0, 140_000, 1000)
    ]

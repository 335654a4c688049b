"""A graph that was extended night after night is the one that a fresh store would have."""

import itertools
import random
import shutil

import numpy as np
import pytest

import cbir_tasks as cbir
from cbir_tasks.runtime.cluster import Cluster
from cbir_tasks.search import graph, graph_updates, own_graph, preparing, view_updates
from cbir_tasks.search.reranking import open_diffusion
from tests.support.album import album_fixture, recipe  # noqa: F401
from tests.support.vectors import vector_store


@pytest.fixture(autouse=True)
def lasting(monkeypatch):
    for module in (preparing, view_updates):
        monkeypatch.setattr(module, "LASTING_IMAGES", 10)
    monkeypatch.setattr(view_updates, "_REFIT_SHARE", 100)


@pytest.fixture
def searched(monkeypatch):
    """How many images have searched the whole store."""
    counts, search = [], graph_updates.all_nearest

    def spy(*arguments, rows=None):
        counts.append(0 if rows is None else len(rows))
        return search(*arguments, **({} if rows is None else {"rows": rows}))

    monkeypatch.setattr(graph_updates, "all_nearest", spy)
    return counts


def neighbors(store):
    view, paths = store._view(None), store.table("path")[0].to_pylist()
    lines = open_diffusion(view, Cluster(workers=0))._graph.lines(view.versions)
    named = dict(zip(view.versions.tolist(), paths, strict=True))
    return [[named[n] for n in line if n >= 0] for line in lines.neighbors.tolist()]


@pytest.mark.parametrize("prepare", ["rerank", "none"])
def test_after_any_changes_the_graph_is_a_fresh_ones(album, prepare, monkeypatch):
    monkeypatch.setattr(own_graph, "_TOLERATED_FILES", 2)
    chance, fresh = random.Random(0), itertools.count()
    album.fill(25)  # Fewer than fill a line.
    album.index(prepare=prepare)
    for night in range(9):
        neighbors(album.open())
        album.remove(*chance.sample(sorted(album.expected()), night % 3))
        for _ in range(chance.choice([0, 1, 30])):
            number = chance.randrange(150)  # Some are edits, and some return.
            album.put(f"{number:03}.bmp", chance.choice([number, number + 256]))
        album.index()
        if night % 4 == 3:
            cbir.compact(album.store, keep_days=0)
        cbir.index(album.source, place := album.folder / str(next(fresh)), recipe(), workers=0)
        ours, theirs = album.open(), cbir.open_store(place)
        assert neighbors(ours) == neighbors(theirs)
        assert ours.query(vector=[9, 0, 0], rerank=True) == theirs.query(
            vector=[9, 0, 0], rerank=True
        )
    assert (len(list(album.store.glob("views/*.graph"))) > 0) == (prepare == "rerank")


@pytest.mark.parametrize("prepare", ["rerank", "none"])
def test_only_new_images_search_and_a_copied_store_goes_its_own_way(tmp_path, prepare, searched):
    vectors = np.random.default_rng(0).normal(size=(520, 4))
    vector_store(first := tmp_path / "first", vectors[:500])
    cbir.compact(first, prepare=prepare)
    neighbors(cbir.open_store(first))
    second, names = shutil.copytree(first, tmp_path / "second"), [f"0/{n}.jpg" for n in range(510)]
    for place, new in ((first, vectors[500:510]), (second, vectors[510:])):
        searched.clear()
        cbir.import_vectors(new, place, names[500:], "v", append=True)
        found = neighbors(cbir.open_store(place))
        assert sum(searched) == 10
        fresh, _ = vector_store(place.with_suffix(".fresh"), np.vstack([vectors[:500], new]))
        assert found == neighbors(fresh)


def test_a_large_stores_graph_comes_from_the_approximate_index(tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(6600, 5))
    exact, paths = vector_store(tmp_path / "exact", vectors)
    expected = neighbors(exact)
    monkeypatch.setattr(graph, "MOST_EXACT_IMAGES", 100)
    for span in (slice(6000), slice(6000, None)):
        cbir.import_vectors(
            vectors[span], tmp_path / "store", paths[span], "v", append=True, prepare="rerank"
        )
    found = neighbors(cbir.open_store(tmp_path / "store"))
    assert 0.96 < np.mean([len({*a} & {*b}) for a, b in zip(found, expected, strict=True)]) / 32 < 1

"""A large store keeps its fit, and an update writes and reads only what it changes."""

import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbir_tasks as cbir
from cbir_tasks.search import graph, preparing, view_updates
from cbir_tasks.store import revising
from cbir_tasks.store.snapshot import Snapshot
from cbir_tasks.views import building
from tests.support.album import CBIR, album_fixture, run  # noqa: F401
from tests.support.vectors import plain_order

COUNT = 33_000
VECTORS = np.random.default_rng(0).normal(size=(2 * COUNT, 8)).astype(np.float32)
PATHS = [f"{number * 7919 % 100}/{number}" for number in range(2 * COUNT)]


def append(place, span, vectors=VECTORS, **options):
    return cbir.import_vectors(vectors[span], place, PATHS[span], "v", append=True, **options)


def files(place):
    return {file: file.stat().st_size for file in place.rglob("*") if file.is_file()}


def check(place, vectors, paths=PATHS):
    queries = np.vstack([vectors[-2:], VECTORS[-2:]])
    distances, order = plain_order(queries, vectors, paths[: len(vectors)])
    for k in (5, 2000):  # By the codes, and by the rows alone.
        found = cbir.open_store(place).query(vector=queries, k=k)
        expected = np.take_along_axis(distances, order[:, :k], 1).ravel()
        np.testing.assert_allclose(found["distance"], expected, rtol=1e-5)
        assert found["path"][:5].to_pylist() == [paths[row] for row in order[0, :5]]


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(revising, "PART_ROWS", 5000)
    append(tmp_path / "store", slice(COUNT))
    return tmp_path / "store"


def test_appending_writes_little_and_a_new_reader_needs_no_raw_value(large):
    before = files(large)
    append(large, slice(COUNT, COUNT + 100))
    assert sum(size for file, size in files(large).items() if file not in before) < 30_000
    shutil.rmtree(large / "segments")
    check(large, VECTORS[: COUNT + 100])
    assert cbir.open_store(large).query(id=PATHS[COUNT + 5], k=1)["distance"][0].as_py() > 0


def test_a_replaced_vector_is_never_found_again(large):
    changed = VECTORS[:COUNT].copy()
    changed[-50:] += 100
    append(large, slice(COUNT - 50, COUNT), changed)
    check(large, changed)
    store = cbir.open_store(large)
    assert store.query(vector=VECTORS[COUNT - 1], max_distance=0).num_rows == 0
    assert (len(store), store.info()["fits"][0]["changed"]) == (COUNT, 50)
    cbir.restore(large, 1)
    check(large, VECTORS[:COUNT])


def test_the_fit_lasts_until_a_fifth_has_changed_or_a_refit_is_asked_for(large):
    def fitted():
        return cbir.open_store(large).info()["fits"][0]["snapshot"]

    append(large, slice(COUNT, COUNT + 6599))
    cbir.annotate(large, {"path": PATHS[:1], "tag": [1]})
    assert fitted() == 1
    assert "for snapshot 1, of 33,000 images; 20.0%" in run(*CBIR, "info", large).stdout
    assert append(large, slice(COUNT + 6599, COUNT + 6600))["snapshot"] == fitted() == 4
    assert cbir.compact(large, refit=True)["snapshot"] == fitted() == 5
    check(large, VECTORS[: COUNT + 6600])


def test_compaction_merges_small_parts_and_keeps_the_large(large):
    (view,) = Snapshot.open(large).manifest.views.values()
    for start in range(COUNT, COUNT + 30, 10):
        append(large, slice(start - 5, start + 10))
    cbir.compact(large, keep_days=0)
    (merged,) = Snapshot.open(large).manifest.views.values()
    assert (merged.fit, merged.parts[:-1], merged.parts[-1].count) == (view.fit, view.parts, 35)
    assert len(list(large.glob("views/*"))) == len(merged.blobs())
    check(large, VECTORS[: COUNT + 30])


@pytest.mark.parametrize("suffix", ["rows", "codes", "npz"])
def test_a_damaged_view_is_an_error_until_repair_builds_it_again(large, suffix):
    check(large, VECTORS[:COUNT])
    damage(min(large.glob(f"views/*.{suffix}")))
    with pytest.raises(cbir.CbirError, match="damaged"):
        check(large, VECTORS[:COUNT])
    assert cbir.verify(large, repair=True)["damaged"][0]["snapshots"] == [1]
    assert cbir.open_store(large).info()["fits"][0]["snapshot"] == 2
    check(large, VECTORS[:COUNT])


def test_what_cannot_join_is_refused(large):
    for vectors, metric in ((VECTORS[:1, :4], None), (VECTORS[:1], "cosine")):
        with pytest.raises(cbir.CbirError, match="8 values and the metric euclidean"):
            cbir.import_vectors(vectors, large, ["x"], "v", metric, append=True)
    with pytest.raises(cbir.CbirError, match="rerank and recall"):
        append(large, slice(1), prepare="graph")
    assert cbir.import_vectors(VECTORS[:1], large, [".\\0\\0"], "v", append=True)["images"] == COUNT


@pytest.fixture
def recipe(monkeypatch):
    """One whose distances depend on its fit, which lasts in a small album."""
    for module in (preparing, view_updates):
        monkeypatch.setattr(module, "LASTING_IMAGES", 10)
    return cbir.parse_recipe(
        {"name": "z", "groups": [{"descriptors": ["color"], "standardize": True}]}
    )


def damage(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def test_values_that_a_repair_drops_leave_a_lasting_view_and_return_once(album, recipe):
    album.fill(60)
    album.index(recipe, prepare="rerank")
    sound = set(album.chunks())
    album.fill(5, first=60)
    album.index()
    damage(min(set(album.chunks()) - sound))
    cbir.verify(album.store, repair=True)
    assert len(album.open().query(id="059.bmp", k=99)) == 59
    album.index()
    for rerank in (False, True):
        found = album.open().query(id="059.bmp", k=99, rerank=rerank)["path"].to_pylist()
        assert len(found) == len(set(found)) == 64


def test_damaged_vectors_do_not_keep_new_photos_from_being_indexed(album, caplog):
    album.fill(20)
    album.index(prepare="rerank")
    sound = set(album.chunks())
    cbir.import_vectors(VECTORS[:20], album.store, [f"{n:03}.bmp" for n in range(20)], "v")
    damage(min(set(album.chunks()) - sound))
    album.put("new.bmp", 99)
    assert album.index()["added"] == 1 and "search of v could not be prepared" in caplog.text
    assert album.open().query(id="new.bmp", k=1)["path"].to_pylist() == ["019.bmp"]
    with pytest.raises(cbir.CbirError, match="damaged"):
        album.open().query(vector=VECTORS[0], recipe="v")


def test_vectors_that_join_images_do_not_refit_another_recipe(album, recipe):
    album.fill(40)
    album.index(recipe)
    for span in (range(20), range(20, 40)):
        paths = [f"{number:03}.bmp" for number in span]
        cbir.import_vectors(VECTORS[span], album.store, paths, "v", append=True)
    fit = album.open().info()["fits"][0]
    assert (fit["recipe"], fit["snapshot"], fit["changed"]) == ("z", 1, 0)


def test_distances_between_images_keep_their_meaning_under_a_lasting_fit(album, recipe):
    album.fill(40)
    album.write("0 broken.bmp", b"")
    album.index(recipe)
    deviation = np.arange(40).std()
    album.put("far.bmp", 200)
    album.put("001.bmp", 100)
    album.move("002.bmp", "moved.bmp")
    album.remove("003.bmp")
    for step in range(3):
        album.index(recipe, refit=step == 2)
        reds = {path: red for path, (red, _, _) in album.expected().items()}
        found = album.open().query(id="000.bmp", k=99).to_pydict()
        assert set(found["path"]) == reds.keys() - {"000.bmp"}
        expected = cdist([[0]], [[reds[path]] for path in found["path"]])[0]
        scale = np.std(list(reds.values())) if step == 2 else deviation
        np.testing.assert_allclose(found["distance"], expected / scale, rtol=1e-5)
        album.put("003.bmp", 3)  # It returns, to the row that it had.


def test_workers_build_the_view_the_lists_and_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "PART_BYTES", 100_000)
    # Workers import these anew. In this process, they fail.
    for module, name in ((building, "_make_part"), (graph, "_search")):
        monkeypatch.setattr(getattr(module, name), "__code__", (lambda *_: 1 / 0).__code__)
    append(tmp_path / "away", slice(6000), prepare=["recall", "rerank"], workers=1)
    monkeypatch.undo()
    append(tmp_path / "here", slice(6000), prepare=["recall", "rerank"])
    asked = {"vector": VECTORS[-20:], "rerank": True}
    assert cbir.open_store(tmp_path / "away").query(**asked) == cbir.open_store(
        tmp_path / "here"
    ).query(**asked)
    check(tmp_path / "away", VECTORS[:6000])

"""The recipe `instances` through a store, and keypoints after another recipe."""

import io
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.reports.tables import to_csv
from cbir_tasks.search import preparing, view_updates
from cbir_tasks.store.snapshot import Snapshot
from cbir_tasks.views import keypoints as keypoint_views
from tests.conftest import complaints, program
from tests.support.album import CBIR, run
from tests.support.scenes import SKEWED, box, drawing, overlap, photo_of, save, write_catalog
from tests.support.servers import minio


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_catalog(tmp_path_factory.mktemp("instances"))


@pytest.fixture(scope="module")
def store(root):
    return cbir.open_store(root / "store")


def verified(store, *images, **options):
    rows = store.query(*images, **options).to_pylist()
    return [row["path"] for row in rows if row["verified"]]


def test_a_photo_finds_its_picture_and_a_stranger_is_not_found(store, root):
    results = store.query([root / "queries/3/photo.jpg", root / "stranger.jpg"], k=3)
    first, *others = results.to_pylist()
    assert (first["path"], first["verified"]) == ("3/picture.jpg", True) and first["matches"] > 100
    assert overlap(first["query_outline"], SKEWED) > 0.95
    assert len(others) == 5 and not any(row["verified"] or row["outline"] for row in others)
    assert json.loads(results.schema.metadata[b"cbir.not_found"]) == [str(root / "stranger.jpg")]
    assert store.query(np.zeros((9, 9, 3), np.uint8)).schema.equals(results.schema)


def test_stored_examples_crops_filters_and_combining(store):
    assert verified(store, id="1/picture.jpg") == ["1/detail.jpg"]
    assert verified(store, id="1/picture.jpg", crop="0,0.6,1,1") == []
    (row,) = store.query(id="1/picture.jpg", crop="0.4,0,1,0.8", max_distance=0.5).to_pylist()
    assert overlap(row["query_outline"], box(0.5, 0, 1, 0.5)) > 0.95
    assert verified(store, drawing(1), glob="*/detail.jpg") == ["1/detail.jpg"]
    assert set(store.query(drawing(1), folder="2")["path"].to_pylist()) <= {
        "2/detail.jpg",
        "2/picture.jpg",
    }
    both = verified(store, drawing(5), id="1/detail.jpg", combine=True)
    assert sorted(both) == ["1/picture.jpg", "5/picture.jpg"]


def test_a_small_thing_in_a_large_photo_is_seen_at_a_larger_working_image(store):
    photo = np.full((1024, 1536, 3), 200, np.uint8)
    photo[300:600, 500:900] = drawing(6)
    assert verified(store, photo) == ["6/picture.jpg"]


def test_what_needs_vectors_is_refused(store, sample_store):
    for option in ({"rerank": True}, {"explain": True}, {"unlike_id": "2/detail.jpg"}):
        with pytest.raises(cbir.CbirError, match="needs vectors, and instances has keypoints"):
            store.query(id="1/picture.jpg", **option)
    with pytest.raises(cbir.CbirError, match="not a vector"):
        store.query(vector=store.features("standard")[0], recipe="standard", keypoints=True)
    with pytest.raises(cbir.CbirError, match="--recipe instances"):
        sample_store.query(id="cat/00.jpg", keypoints=True)


@pytest.mark.parametrize("rerank", [False, True])
def test_keypoints_move_the_match_to_the_front_and_leave_the_rest(store, root, rerank):
    data, options = (root / "queries/7/photo.jpg").read_bytes(), {"recipe": "standard", "k": 99}
    before = store.query(data, rerank=rerank, **options).to_pydict()
    after = store.query(io.BytesIO(data), rerank=rerank, keypoints=True, **options).to_pydict()
    assert before["path"][0] != after["path"][0] == "7/picture.jpg" and after["verified"][0]
    assert after["path"][1:] == [path for path in before["path"] if path != "7/picture.jpg"]
    assert sorted(after["distance"]) == sorted(before["distance"])
    assert after["score"] == sorted(after["score"], reverse=True)


@pytest.mark.parametrize("measure", ["P@1", "mAP"])
def test_evaluation_with_a_store_of_queries(root, measure):
    options = {"queries": root / "asked", "measures": measure, "workers": 0}
    plain = cbir.evaluate(root / "store", **options).summary()
    checked = cbir.evaluate(root / "store", keypoints=True, **options).summary()
    assert [row["recipe"] for row in plain] == ["instances", "standard"]
    assert plain[0][measure] == checked[0][measure] == checked[1][measure] == 1
    assert plain[1][measure] < 0.9


def test_images_without_votes_still_get_a_rank(tmp_path):
    for number in range(4):
        save(np.full((40, 40, 3), number, np.uint8), tmp_path / f"photos/flat/{number}.png")
    cbir.index(tmp_path / "photos", tmp_path / "store", "instances", workers=0)
    assert cbir.evaluate(tmp_path / "store", measures="mAP", workers=0).summary()[0]["mAP"] == 1
    assert len(cbir.open_store(tmp_path / "store").query(drawing(1))) == 0


def test_exports_and_segments_hold_bytes(store, root, tmp_path):
    values = store.features().compute()
    assert values.dtype == np.uint8 and values.shape == (len(store), 11_990)
    for suffix in ("parquet", "zarr"):
        store.export(tmp_path / f"all.{suffix}", scaled=True)
    assert np.array_equal(pq.read_table(tmp_path / "all.parquet")["instances"].to_pylist(), values)
    assert np.array_equal(zarr.open(tmp_path / "all.zarr")["features/instances"], values)
    (key,) = Snapshot.open(root / "store").manifest.recipes[0].fingerprints
    rows = [row for file in root.glob(f"store/segments/{key}/*") for row in zarr.open(file)[:]]
    assert {row.tobytes() for row in rows} == {row.tobytes() for row in values}


def test_updates_add_parts_under_a_lasting_vocabulary(root, tmp_path, monkeypatch):
    for module in (preparing, view_updates):
        monkeypatch.setattr(module, "LASTING_KEYPOINT_IMAGES", 10)
    monkeypatch.setattr(keypoint_views, "_PART_BYTES", 15 * 11_990)
    photos, place = shutil.copytree(root / "photos", tmp_path / "photos"), tmp_path / "store"
    for number in range(20, 40):
        save(drawing(number, 120, 90), photos / f"small/{number}.jpg")

    def indexed(**options):
        cbir.index(photos, place, "instances", workers=0, **options)
        return next(iter(Snapshot.open(place).manifest.views.values()))

    first = indexed(prepare=["rerank", "recall"])
    save(drawing(50), photos / "new.jpg")
    (photos / "4/picture.jpg").unlink()
    indexed()
    save(drawing(51), photos / "5/picture.jpg")
    (photos / "6").rename(photos / "moved")
    last = indexed()
    assert (last.fit, last.parts[:-2], len(first.parts)) == (first.fit, first.parts, 3)
    queries = [photo_of(drawing(seed)) for seed in (50, 4, 5, 51, 6)]
    assert verified(cbir.open_store(place), queries) == [
        "new.jpg",
        "5/picture.jpg",
        "moved/picture.jpg",
    ]
    before = cbir.open_store(place).query(queries)
    cbir.compact(place, keep_days=0)
    assert len(next(iter(Snapshot.open(place).manifest.views.values())).parts) == 4
    assert cbir.verify(place)["damaged"] == []
    shutil.rmtree(place / "segments")
    assert cbir.open_store(place).query(queries).equals(before)


def test_a_store_in_a_bucket_answers_alike(store, root, tmp_path, monkeypatch):
    with minio(tmp_path / "s3", program("minio"), "writer", "writer-secret") as server:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.secret)
        server.fs.mkdir("stores")
        cbir.index(root / "photos", place := server.url("stores/s"), "instances", workers=0)
        for options in ({"folder": "3"}, {}):
            found = cbir.open_store(place).query(root / "queries/3/photo.jpg", **options)
            assert found.equals(store.query(root / "queries/3/photo.jpg", **options))


def test_sheets_draw_outlines_also_from_a_saved_table(store, root, tmp_path):
    results = store.query([root / "photos/1/detail.jpg", root / "stranger.jpg"], k=2)
    (tmp_path / "results.csv").write_text(to_csv(results))
    for table in (results, results.to_pandas(), tmp_path / "results.csv"):
        (_, cards), (heading, _) = store.show(table).rows
        assert "not found" in heading
        (card,) = (card for card in cards if card.path == "1/picture.jpg")
        left_edge = np.asarray(Image.open(io.BytesIO(card.jpeg)))[5:55, 80].mean(axis=0)
        assert "verified" in card.badge and left_edge[1] > 60 + max(left_edge[::2])


def test_the_command_says_what_it_did_not_find(root):
    done = run(*CBIR, "query", root / "store", root / "queries/3", root / "stranger.jpg", "-k1")
    _, heading, first, *_ = map(str.split, done.stdout.splitlines())
    assert heading == ["rank", "distance", "matches", "verified", "path"]
    assert first[-2:] == ["True", "3/picture.jpg"]
    assert complaints(done) == [
        f"Not found in the store: {root}/stranger.jpg. No result is verified."
    ]

"""S3 as source and store, on two MinIO servers with their own keys; and other fsspec sources."""

import io
import json
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.files.locations import Location, forget_connections, redact
from cbir_tasks.files.storage import Files, open_files
from cbir_tasks.sources.source import Patterns
from cbir_tasks.sources.trees import open_tree
from tests.conftest import complaints, program
from tests.support.servers import minio, write_images

ODD = ["a[1].png", "star*.png", "what?.png", "100%25 + #1.png", "é/日本 語.png", "a&b=c;'d'.png"]
ODD += ["a.png?versionId=1.png", "line\nbreak.png"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("s3"), program("minio")
    with (
        minio(folder / "a", path, "reader", "reader-secret") as reader,
        minio(folder / "b", path, "writer", "writer-secret") as writer,
        pytest.MonkeyPatch.context() as patch,
    ):
        (folder / "keys").write_text(
            "".join(
                f"[{name}]\naws_access_key_id={s.key}\naws_secret_access_key={s.secret}\n"
                for name, s in {"reader": reader, "me@work": writer}.items()
            )
        )
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(folder / "keys"))
        patch.setenv("AWS_CONFIG_FILE", str(folder / "none"))
        reader.fs.mkdir("photos")
        writer.fs.mkdir("stores")
        yield reader, writer
    forget_connections()


@pytest.fixture(scope="module")
def photos(servers, tmp_path_factory):
    """The same images in a folder and in a bucket."""
    folder = write_images(tmp_path_factory.mktemp("photos"))
    for name, file in zip(ODD, sorted(folder.rglob("*.png")), strict=False):
        (file.parent / name).parent.mkdir(exist_ok=True)
        file.rename(file.parent / name)
    for file in folder.rglob("*.png"):
        key = f"all/{file.relative_to(folder)}"
        servers[0].fs.call_s3("put_object", Bucket="photos", Key=key, Body=file.read_bytes())
    return folder, servers[0].url("photos/all", "reader")


@pytest.fixture
def store(servers):
    return servers[1].url(f"stores/{uuid.uuid4().hex}", "me@work")


def answers(store):
    current = cbir.open_store(store)
    return current.query(id=current.table()["path"][0].as_py(), k=20).to_pylist()


def test_a_bucket_gives_what_a_folder_does(photos, store, servers, tmp_path):
    assert cbir.index(photos[1], store, "tiles")["added"] == 12
    cbir.index(photos[0], tmp_path / "local", "tiles")
    assert answers(store) == answers(tmp_path / "local")
    again = cbir.index(photos[1], store)
    assert (again["snapshot"], again["unchanged"], again["computed"]) == (1, 12, 0)
    # Thumbnails are read by the source's recorded URL, which must keep its options.
    assert cbir.open_store(store).thumbnail("class0/what?.png")
    for key in servers[1].fs.find("stores"):
        assert b"-secret" not in servers[1].fs.cat_file(key)


def test_upkeep_export_and_report_on_s3(photos, store, servers):
    cbir.index(photos[1], store, "tiles", partition_size=2)
    before = answers(store)
    assert cbir.compact(store, keep_days=0)["merged_segments"]
    assert answers(store) == before
    assert not cbir.verify(store)["damaged"]

    writer = servers[1]
    for name in ("flat.parquet", "flat.zarr"):
        cbir.open_store(store).export(writer.url(f"stores/out/{name}", "me@work"))
    assert len(pq.read_table("stores/out/flat.parquet", filesystem=writer.fs)) == 12
    assert writer.fs.exists("stores/out/flat.zarr/zarr.json")
    cbir.evaluate(store, out=writer.url("stores/out/report", "me@work"))
    assert b"data:image" in writer.fs.cat_file("stores/out/report/report.html")

    for key in writer.fs.find(Location.of(store).path()):
        if ".zarr/c" in key:
            writer.fs.rm_file(key)
    assert cbir.verify(store)["damaged"]


def test_features_are_fetched_once(photos, store, monkeypatch, tmp_path):
    cbir.index(photos[1], store, "tiles")
    monkeypatch.setenv("CBIR_CACHE", str(tmp_path))
    answers(store)
    names, read = [], Location.read
    monkeypatch.setattr(Location, "read", lambda s, n="": names.append(n) or read(s, n))
    answers(store)
    assert names and all(name.startswith("manifests/") for name in names)


def test_one_of_racing_claims_wins(store):
    files = open_files(store)
    with ThreadPoolExecutor(6) as pool:
        for race in range(5):
            claims = [pool.submit(files.claim, f"{race}/file", bytes([n])) for n in range(6)]
            assert sum(claim.result() for claim in claims) == 1


def test_racing_writers_both_land(photos, store):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda r: cbir.index(photos[1], store, r), ["tiles-color", "tiles-texture"]))
    assert set(cbir.open_store(store).info()["recipes"]) == {"tiles-color", "tiles-texture"}
    assert not cbir.verify(store)["damaged"]


LAYOUTS = {
    "flat": [f"{n:04}.jpg" for n in range(1010)] + ["0500/in.jpg", "z/last.jpg"],
    "pages": [f"{n:04}.jpg" for n in range(1001)] + ["z/last.jpg"],
    "deep": [f"a/b/c/d/e/f/{n % 3}/{n}.jpg" for n in range(9)] + ["a/b/up.jpg"],
    "wide": [f"{n}{tail}" for n in range(270) for tail in ("/x.jpg", ".jpg")],
    "near": [f"a{mark}{tail}" for mark in " !-.0é~+%" for tail in ("/x.jpg", "x.jpg")],
    "markers": ["a/", "a/x.jpg", "b.jpg/", "b.jpg/y.jpg", "empty/", "c.jpg"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_parallel_listing_misses_and_repeats_nothing(servers, layout):
    fs, keys = servers[0].fs, LAYOUTS[layout]

    def put(key):
        fs.call_s3("put_object", Bucket="photos", Key=key, Body=b"")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, [f"{layout}-beside/x.jpg", *(f"{layout}/{key}" for key in keys)]))
    listing = open_tree(servers[0].url(f"photos/{layout}", "reader")).list(Patterns())
    assert listing.files["path"].to_pylist() == sorted(k for k in keys if k.endswith(".jpg"))


@pytest.mark.parametrize("role", ["source", "store"])
@pytest.mark.parametrize(
    ("bucket", "profile", "words"),
    [
        ("photos", "me@work", "Access Key"),
        ("photos", None, "credentials"),
        ("photos", "nobody", "nobody"),
        ("absent", "reader", "absent"),
    ],
)
def test_faults_of_access_are_short_errors(servers, photos, tmp_path, role, bucket, profile, words):
    url = servers[0].url(f"{bucket}/new", profile)
    places = [url, tmp_path / "store"] if role == "source" else [photos[0], url]
    command = [sys.executable, "-m", "cbir_cli", "index", *places, "--recipe", "tiles"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(complaints(done)) <= 2, done.stderr
    assert words in done.stderr and f"s3://{bucket}" in done.stderr, done.stderr


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/a",
        "s3://bucket/a?secret=hunter2",
        "s3://bucket/a?endpoint=http://key:hunter2@127.0.0.1:1",
    ],
)
def test_keys_in_urls_are_refused_and_never_shown(url):
    with pytest.raises(cbir.CbirError) as caught:
        Location.of(url)
    assert "hunter2" not in str(caught.value) + redact(url)


def test_redaction_keeps_what_is_no_secret():
    url = "s3://bucket/a?endpoint=http://127.0.0.1:9000&profile=me@work"
    assert redact(url) == url
    assert redact(f"zip://::{url}") == f"zip://::{url}"
    assert redact("see https://me:p@ss@host/a?sig=1 now") == "see https://me@host/a now"


@pytest.mark.parametrize("kind", ["zip", "zip on s3", "memory"])
def test_other_sources(kind, photos, servers, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", photos[0])
    if kind == "memory":
        source = f"memory://{uuid.uuid4().hex}"
        for file in photos[0].rglob("*.png"):
            name = f"{source}/{file.relative_to(photos[0])}"
            fsspec.filesystem("memory").pipe_file(name, file.read_bytes())
    elif kind == "zip":
        source = f"zip://::{archive}"
    else:
        servers[0].fs.put_file(archive, "photos/all.zip")
        source = f"zip://::{servers[0].url('photos/all.zip', 'reader')}"
    assert cbir.index(source, tmp_path / "store", "tiles")["added"] == 12
    again = cbir.index(source, tmp_path / "store")
    assert (again["snapshot"], again["unchanged"]) == (1, 12), json.dumps(again)


def test_a_new_reader_fetches_only_what_its_search_needs(store, servers, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(200, 256))[np.arange(20_000) % 200] + random.normal(
        size=(20_000, 256)
    )
    cbir.import_vectors(vectors, store, list(map(str, range(20_000))), "v", prepare=["recall"])
    fetched, files = Counter(), open_files(store)

    def counted(read):
        def call(self, name, *span):
            fetched[name.rpartition(".")[2]] += len(data := read(self, name, *span))
            return data

        return call

    for name in ("read", "read_range"):
        monkeypatch.setattr(Files, name, counted(getattr(Files, name)))
    monkeypatch.setenv("CBIR_CACHE", str(tmp_path))
    approximate = cbir.open_store(store).query(id="7", recall=0.9)
    assert 0 < fetched["rows"] < vectors.size * 4 / 20 and not fetched["codes"]

    (name,) = (name for name in files.walk("views") if name.endswith(".rows"))
    sound = files.read(name)
    files.write({name: bytes(len(sound))})
    with pytest.raises(cbir.CbirError, match="damaged"):
        cbir.open_store(store).query(id="7", recall=0.9)
    files.write({name: sound})

    fetched.clear()
    for _ in range(2):
        assert (
            cbir.open_store(store).query(vector=vectors[7], k=11)["path"][1:] == approximate["path"]
        )
    assert (fetched["rows"], fetched["0"]) == (vectors.size * 4, 0)  # A segment's chunk is c.0.0.0.


def test_duplicates_in_a_bucket_are_confirmed_by_their_objects(servers, sample, store):
    fs, folder = servers[0].fs, f"photos/{uuid.uuid4().hex}"
    with Image.open(sample / "cat/00.jpg") as photo:
        photo.resize((216, 144)).save(small := io.BytesIO(), "JPEG", quality=85)
    data = (sample / "cat/00.jpg").read_bytes()
    for name, content in {"a": data, "a (1)": data, "gone": data, "b": small.getvalue()}.items():
        fs.pipe_file(f"{folder}/{name}.jpg", content)
    cbir.index(servers[0].url(folder, "reader"), store, "hu", workers=0)
    fs.rm_file(f"{folder}/gone.jpg")
    spare = cbir.open_store(store).duplicates(removable=True)["full_path"].to_pylist()
    assert spare == [f"s3://{folder}/a (1).jpg", f"s3://{folder}/b.jpg"]

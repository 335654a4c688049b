"""Tar, zip and Parquet shards give what a folder of the same images gives."""

import io
import json
import os
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.files.locations import Location
from cbir_tasks.indexing import streaming
from cbir_tasks.sources.shards import members, parquet, tars, zips
from tests.conftest import program
from tests.support.album import CRASH, album_fixture, counts, picture, recipe  # noqa: F401
from tests.support.servers import minio
from tests.support.shards import with_sidecars, write_shard

KINDS = [".tar", ".tar.gz", ".zip", ".parquet"]
POOLS = []


def pictures(first, count=4):
    return {f"{n:03}.bmp": picture(n) for n in range(first, first + count)}


def index(album, source, recipes=None, **options):
    place = source if "://" in str(source) else album.source / source
    return cbir.index(place, album.store, recipes or recipe(), **{"workers": 0} | options)


def reds(album):
    return {path: int(values[0]) for path, values in album.stored().items()}


def rows(album, *columns):
    return [tuple(row.values()) for row in album.open().table(columns).to_pylist()]


@pytest.fixture
def opened(monkeypatch):
    """The name of a shard for each time that one is opened or read by ranges."""
    names = []
    for module in (tars, zips, parquet):
        for name in {"open_shard", "read_spans"} & vars(module).keys():
            real = getattr(members, name)

            def spy(location, *arguments, real=real, **options):
                names.append(location.plain.rpartition("/")[2])
                return real(location, *arguments, **options)

            monkeypatch.setattr(module, name, spy)
    return names


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_shards_that_changed_are_opened(album, kind, opened):
    for number in range(3):
        write_shard(album.source / f"{number}{kind}", pictures(10 * number))
    assert index(album, f"*{kind}", dry_run=True)["to_read"] == 12
    assert counts(index(album, f"*{kind}")) == {"added": 12, "computed": 12}
    assert reds(album) == {f"{n // 10}{kind}/{n:03}.bmp": n for n in range(30) if n % 10 < 4}
    opened.clear()
    assert (index(album, f"*{kind}")["snapshot"], opened) == (1, [])

    cbir.annotate(album.store, {"path": [f"0{kind}/001.bmp"], "stars": [5]})
    write_shard(album.source / f"1{kind}", pictures(11) | {"012.bmp": picture(99)})
    (album.source / f"0{kind}").rename(album.source / f"7{kind}")
    assert counts(index(album, f"*{kind}")) == {
        "added": 1,
        "changed": 1,
        "moved": 4,
        "unchanged": 6,
        "removed": 1,
        "computed": 2,
    }
    assert set(opened) == {f"1{kind}", f"7{kind}"}
    assert reds(album)[f"1{kind}/012.bmp"] == 99
    assert album.open().table("path", where="stars = 5")[0].to_pylist() == [f"7{kind}/001.bmp"]

    assert index(album, f"*{kind}", recipe("twice", gain=2))["computed"] == 12
    assert index(album, f"*{kind}", exclude="00*")["removed"] == 4
    assert index(album, f"*{kind}", clear_patterns=True)["returned"] == 4
    assert counts(index(album, f"*{kind}", rehash=True)) == {"unchanged": 12}


@pytest.mark.parametrize("kind", [*KINDS, ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"])
def test_one_shard_is_a_folder_with_thumbnails_crops_and_copies(sample, tmp_path, kind):
    files = {
        str(f.relative_to(sample)): f.read_bytes() for f in sorted(sample.glob("c*/0[0-2].jpg"))
    }
    shard = write_shard(tmp_path / f"all{kind}", files | {"copy.jpg": files["cat/01.jpg"]})
    cbir.index(shard, tmp_path / "store", "tiles", workers=0)
    store = cbir.open_store(tmp_path / "store")
    assert store.table("path")[0].to_pylist() == [*files, "copy.jpg"]
    for path in reversed(files):
        assert Image.open(io.BytesIO(store.thumbnail(path, 999))).size == (288, 192)
    ours, theirs = (
        store.query(crop="0,0,0.5,1", **given)["distance"].to_pylist()[-1]
        for given in ({"id": "coffee/02.jpg"}, {"images": sample / "coffee/02.jpg"})
    )
    assert ours == theirs
    copies = store.duplicates().to_pylist()
    assert [(row["kind"], row["frees"]) for row in copies] == [("original", None), ("exact", None)]
    assert store.full_paths("copy.jpg") == [f"{shard}/copy.jpg"]
    write_shard(shard, dict(reversed(files.items())))
    assert store.thumbnail("cat/00.jpg") is None  # Never the bytes that now lie at its place.


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_headers_are_read_as_tarfile_reads_them(tmp_path, form):
    names = ["a.jpg", "./b/c.jpg", "d" * 90 + "/" + "e" * 90 + ".jpg", "写真 é.jpg", "\udce9.jpg"]
    names += ["f" * 300 + ".jpg"] * (form != tarfile.USTAR_FORMAT)
    with tarfile.open(tmp_path / "a.tar", "w", format=form, pax_headers={"comment": "x"}) as tar:
        for number, name in enumerate(names):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = 256 * number, 10**9 if form == 0 else 10**10 * (2 - number)
            tar.addfile(member, io.BytesIO(bytes([number]) * member.size))
        for name, kind in [("hard", b"1"), ("soft", b"2"), ("folder", b"5")]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, names[-1]
            tar.addfile(member)
    ours = tars.Tar(Location.of(tmp_path / "a.tar"))
    found = list(ours.members())
    contents = ours.read([member.spot for member in found])
    with tarfile.open(tmp_path / "a.tar") as tar:
        wanted = [m for m in tar if m.isfile() or m.islnk()]
        assert [(m.name, m.modified // 10**9) for m in found] == [(m.name, m.mtime) for m in wanted]
        assert list(contents) == [tar.extractfile(member).read() for member in wanted]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_sidecars_become_columns_and_odd_names_stay_inside(album, kind):
    first = [
        ("a.txt", "\ufeffA café\n".encode()),
        ("a.bmp", picture(1)),
        ("a.mask.bmp", picture(2)),
        ("a.json", b'{"width": 9, "tags": ["x", "y"], "score": 1, "taken": "noon"}'),
        ("a.cls", b"3\n"),
        ("../../up.bmp", picture(3)),
        ("up.json", b"[1, 2"),
        ("__MACOSX/._a.bmp", b"x"),
        ("a.npy", b"x"),
    ]
    write_shard(album.source / f"0{kind}", first)
    assert index(album, f"*{kind}")["passed_over"] == {".npy": 1}
    shared = 3, "A café", 9, '["x", "y"]', 1, "noon", None
    assert rows(album, "path", "cls", "txt", "source:width", "tags", "score", "taken", "json") == [
        (f"0{kind}/a.bmp", *shared),
        (f"0{kind}/a.mask.bmp", *shared),
        (f"0{kind}/up.bmp", *[None] * 6, "[1, 2"),
    ]
    second = {"b.bmp": picture(4), "b.cls": b"owl", "b.json": b'{"score": 0.5}'}
    write_shard(album.source / f"1{kind}", second)
    cbir.annotate(album.store, {"path": [f"0{kind}/a.bmp"], "txt": ["mine"]})
    assert index(album, f"*{kind}")["computed"] == 1
    assert rows(album, "cls", "score", "txt", "source:txt")[::3] == [
        ("3", 1.0, "mine", "A café"),
        ("owl", 0.5, None, None),
    ]
    assert index(album, f"*{kind}")["snapshot"] == 3
    assert cbir.evaluate(album.store, "column:cls", measures="P@1")[0]["queries"] == 2
    write_shard(album.source / f"0{kind}", [pair for pair in first if pair[0] != "up.json"])
    assert counts(index(album, f"*{kind}")) == {"unchanged": 4}
    assert "json" not in album.open().columns


def test_a_name_that_is_repeated_loses_no_image(album):
    write_shard(album.source / "a.tar", [("a.bmp", picture(1)), ("./a.bmp", picture(2))])
    index(album, "a.tar")
    assert reds(album) == {"a.bmp": 1, "a~2.bmp": 2}


def test_parquet_as_hugging_face_and_img2dataset_write_it(album):
    features = {"image": {"_type": "Image"}, "label": {"names": ["cat", "dog"]}}
    images = [{"bytes": picture(n), "path": None} for n in range(12)]
    table = pa.table({"mask": [b"x"] * 12, "image": images, "label": [1, 0, -1] * 4})
    table = table.append_column("embedding", pa.array([[0.5]] * 12))
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(table, album.source / "train-0.parquet", row_group_size=5)
    downloads = {"key": ["k0", "k1"], "jpg": [None, picture(50)], "status": ["failed", "success"]}
    pq.write_table(
        pa.table(downloads | {"nsfw": pa.array([0, 0.1], "f4")}), album.source / "train-1.parquet"
    )
    index(album, "train-*.parquet")
    assert reds(album) == {f"train-0.parquet/{n:02}": n for n in range(12)} | {
        "train-1.parquet/k1.jpg": 50
    }
    assert album.open().columns[7:] == ["key", "label", "label_name", "nsfw", "status"]
    assert rows(album, "label", "label_name")[:3] == [(1, "dog"), (0, "cat"), (-1, None)]
    assert len(album.open().select(where="nsfw = 0.1")) == 1
    wanted = [11, 3, 4, 5, 0]
    found = parquet.Parquet(Location.of(album.source / "train-0.parquet")).read(
        [(n,) for n in wanted]
    )
    assert list(found) == list(map(picture, wanted))


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_or_absent_shard_removes_nothing_and_is_tried_again(album, kind, caplog):
    noise = {f"{n}.bmp": picture(n) + os.urandom(9000) for n in range(100, 106)}
    write_shard(album.source / f"0{kind}", pictures(0))
    shard, pattern = write_shard(album.source / f"1{kind}", noise), f"{{0..1}}{kind}"
    whole = shard.read_bytes()
    shard.write_bytes(whole[: len(whole) // 2])
    for _ in range(2):
        summary = index(album, pattern)
        assert summary["unlisted_folders"] == 1 and 4 <= summary["images"] < 10
    assert f"Cannot list 1{kind} (" in caplog.text
    shard.write_bytes(whole)
    assert index(album, pattern)["images"] == 10
    shard.write_bytes(b"<html>")
    assert index(album, pattern)["images"] == 10
    shard.unlink()
    assert index(album, pattern)["images"] == 10
    shard.write_bytes(whole)
    write_shard(album.source / f"2{kind}", pictures(20))
    assert counts(index(album, f"{{0..2}}{kind}")) == {"added": 4, "unchanged": 10, "computed": 4}


def test_one_bad_member_of_a_zip_costs_one_image(album, monkeypatch):
    monkeypatch.setattr("cbir_tasks.indexing.partition._PAUSES", [None])
    shard = write_shard(album.source / "a.zip", pictures(1), compression=zipfile.ZIP_STORED)
    shard.write_bytes(shard.read_bytes().replace(picture(2), picture(4)))
    assert counts(index(album, "a.zip")) == {"added": 3, "skipped": 1, "computed": 3}
    assert "cannot be unpacked" in album.skipped()["002.bmp"]


def test_a_path_that_exists_is_no_pattern_and_other_files_are_refused(album):
    for name in ("a[1].tar", "a1.tar", "trip [2019]/b.tar"):
        write_shard(album.source / name, pictures(len(name), 1))
    album.put("{a,b}.tar/x.bmp", 7)
    album.write("notes.doc", b"x")
    album.write("junk.tar", bytes(range(256)) * 8)
    for number, (source, path) in enumerate(
        {
            "a[1].tar": "008.bmp",
            "a[0-1].tar": "a1.tar/006.bmp",
            "trip [2019]/*.tar": "b.tar/017.bmp",
            "**/b.tar": "trip [2019]/b.tar/017.bmp",
            "{a,b}.tar": "x.bmp",
        }.items()
    ):
        album.store = album.folder / str(number)
        index(album, source)
        assert list(reds(album)) == [path]
    album.store = album.folder / "none"
    for source, message in {
        "absent.tar": "is not a file that exists",
        "*.zip": "matches no file",
        "notes.doc": "is not a folder, a shard",
        "*.doc": "is not a folder, a shard",
        "junk.tar": "not a tar archive",
        "{0..999999}.tar": "over 100,000 files",
    }.items():
        with pytest.raises(cbir.CbirError, match=message):
            index(album, source)


@pytest.mark.parametrize("kind", KINDS)
def test_memory_does_not_grow_with_a_shard(album, kind, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_BYTES", 2**18)
    padding = np.random.default_rng(0).bytes(100_000)
    images = {f"{n}.bmp": picture(n) + padding for n in range(400)}
    options = {
        ".parquet": {"row_group_size": 400, "write_batch_size": 4},
        ".tar.gz": {"compresslevel": 0},
    }
    write_shard(album.source / f"a{kind}", images, **options.get(kind, {}))
    index(album, write_shard(album.source / f"warm{kind}", pictures(0)))
    album.store, pool = (
        album.folder / "large",
        pa.proxy_memory_pool(usual := pa.default_memory_pool()),
    )
    POOLS.append(pool)  # Arrow must be able to give back what it took from there.
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        assert index(album, f"a{kind}")["added"] == 400
        assert tracemalloc.get_traced_memory()[1] + pool.max_memory() < 20e6
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


def test_batches_of_a_few_large_images_share_a_segment(album, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_BYTES", 3 * len(picture(0)))
    monkeypatch.setattr(streaming, "_RECEIPT_FILES", 30)
    images = {f"{n:03}.bmp": picture(n % 45) for n in range(50)}
    write_shard(album.source / "a.tar.gz", {"000a.bmp": b"broken"} | images)
    assert index(album, "a.tar.gz")["skipped"] == 1
    assert reds(album) == {name: int(name[:3]) % 45 for name in images}
    assert {len(each.segments) for each in album.open()._manifest.features.values()} == {2}


@pytest.mark.parametrize("shards", [1, 3])
def test_on_workers_an_image_that_crashes_is_found_and_skipped(album, shards, monkeypatch):
    monkeypatch.setattr("cbir_tasks.indexing.computing._DEATHS", 1)
    for number in range(shards):
        bad = {"bad.bmp": picture(9, CRASH)} if number == 0 else {}
        write_shard(album.source / f"{number}.tar.gz", pictures(10 * number, 2) | bad)
    fragile = recipe(descriptor="fragile", notes=str(album.folder))
    summary = index(album, "*.tar.gz", fragile, workers=2)
    assert (summary["added"], list(album.skipped())) == (2 * shards, ["0.tar.gz/bad.bmp"])


def test_on_s3_a_shard_is_read_once(album, monkeypatch, opened):
    with minio(album.folder, program("minio")) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.fs.mkdir("data")
        for number, kind in enumerate(KINDS):
            images = pictures(10 * number)
            shard = write_shard(
                album.source / f"s{kind}", images if number == 3 else with_sidecars(images)
            )
            server.fs.put(str(shard), f"data/in/s{kind}")
        source = server.url("data/in/s.*")
        assert index(album, source)["added"] == 16
        # The Parquet file's footer is read once more, which tells that it is no list.
        assert sorted(opened) == sorted(f"s{kind}" for kind in [*KINDS, ".parquet"])
        opened.clear()
        assert (index(album, source)["snapshot"], opened) == (1, [])
        store = album.open()
        assert all(map(store.thumbnail, store.table("path")[0].to_pylist()))
        assert len(store.select(where="cls = 1")) == 6
        album.store = album.folder / "by-range"
        assert index(album, server.url("data/in/s.{tar,zip}"), workers=2)["added"] == 8


@pytest.mark.parametrize(
    ("folder", "path"),
    [
        ("s3://data/in?endpoint=http://127.0.0.1:9", "data/in/0.tar"),
        ("http://127.0.0.1:9/in?sig=1", "http://127.0.0.1:9/in/0.tar?sig=1"),
    ],
)
def test_shards_share_the_connection_of_their_folder(folder, path):
    folder = Location.of(folder)
    assert folder.child("0.tar").fs is folder.child("1.tar").fs is folder.fs
    assert folder.child("0.tar").path() == folder.path("0.tar") == path

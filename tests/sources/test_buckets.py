"""Buckets that fail, charge, archive or list out of order, and stores that could lose a commit."""

import pickle
import re
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import fsspec
import pytest
import s3fs
from fsspec.asyn import AsyncFileSystem
from fsspec.registry import _registry

import cbir_tasks as cbir
from cbir_tasks.files.locations import Location, forget_connections
from cbir_tasks.files.storage import new_name, open_files
from cbir_tasks.sources.source import Patterns, Wanted
from cbir_tasks.sources.trees import open_tree
from tests.support.mock_s3 import mock_s3
from tests.support.servers import write_images


@pytest.fixture
def server(monkeypatch, tmp_path):
    # The libraries' own retries would only add pauses.
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    with mock_s3() as server:
        yield server
        forget_connections()


@pytest.fixture
def photos(server, tmp_path):
    folder = write_images(tmp_path / "photos", classes=1)
    server.objects |= {f"all/{file.name}": file.read_bytes() for file in folder.rglob("*.png")}
    return server.url("photos/all")


@pytest.fixture
def store(server):
    return server.url(f"{new_name()}/store")


def test_a_read_is_one_get(server, photos):
    assert open_tree(photos).read(Wanted("0.png")) == server.objects["all/0.png"]
    assert server.requests == [("GET", "all/0.png")]


def test_no_option_is_none_so_that_zarr_can_export(server, photos, tmp_path):
    cbir.index(photos, tmp_path / "store", "tiles")
    assert None not in Location.of("s3://bucket").fs.storage_options.values()
    cbir.open_store(tmp_path / "store").export(server.url("out/flat.zarr"))
    assert "flat.zarr/features/tiles/zarr.json" in server.objects


PASSING = [(500, "InternalError"), (502, "BadGateway"), (503, "SlowDown"), (504, "")]
PASSING += [(503, "ServiceUnavailable"), (429, "TooManyRequests"), (400, "RequestTimeout")]
LASTING = [(400, "ExpiredToken"), (403, "AccessDenied"), (403, "ACodeOfAnotherServer")]
LASTING += [(403, "InvalidObjectState"), (404, "NoSuchKey"), (501, "NotImplemented")]


def test_the_flow_retries_the_faults_that_pass(server, store):
    from cbir_flows.stages import _is_passing

    files, source = open_files(store), open_tree(store)
    listing = partial(source.list, Patterns())
    for request in (lambda: files.read("a"), lambda: files.write({"a": b""}), listing):
        for answer in PASSING + LASTING:
            server.fault = lambda *_, answer=answer: answer
            with pytest.raises((OSError, cbir.CbirError)) as caught:
                request()
            state = SimpleNamespace(data=pickle.loads(pickle.dumps(caught.value)))
            assert _is_passing(None, None, state) == (answer in PASSING), answer


def test_an_archived_object_is_asked_for_once_and_indexed_when_restored(server, photos, tmp_path):
    server.fault = lambda _, key: (403, "InvalidObjectState") if key == "all/2.png" else None
    summary = cbir.index(photos, tmp_path / "store", "tiles")
    assert (summary["images"], summary["failed_reads"]) == (3, 1)
    assert server.requests.count(("GET", "all/2.png")) == 1
    with pytest.raises(PermissionError, match="it is archived, and must be restored first"):
        open_tree(photos).read(Wanted("2.png"))
    server.fault = lambda *_: None
    assert cbir.index(photos, tmp_path / "store")["images"] == 4


@pytest.mark.parametrize("bucket", ["photos--use1-az4--x-s3", "photos"])
def test_a_bucket_without_order_is_listed_whole_and_once(server, bucket):
    server.ordered, server.page = False, 100
    for spelling in ("{}.jpg", "{}/a.jpg"):
        keys = sorted(map(spelling.format, range(350)))
        server.objects = dict.fromkeys(keys, b"")
        assert open_tree(server.url(bucket)).list(Patterns()).files["path"].to_pylist() == keys


def test_a_directory_bucket_is_known_also_when_a_page_looks_ordered(server):
    server.ordered, server.page = False, 1
    server.objects |= dict.fromkeys(keys := ["a.jpg", "b.jpg", "c.jpg"], b"")
    assert (
        open_tree(server.url("b--use1-az4--x-s3")).list(Patterns()).files["path"].to_pylist()
        == keys
    )


def test_each_odd_key_gives_its_own_bytes(server):
    keys = ["a.jpg", "a.jpg?versionId=1.jpg", "?versionId=/?versionId=.jpg", "b//c.jpg", "/d.jpg"]
    keys += ["e::f.jpg", "g%2Fh.jpg", "i\\x41.jpg", " j\t.jpg", "s3://k.jpg", "l#m+n.jpg"]
    for root in ("", "fe80::1/"):
        server.objects = {root + key: key.encode() for key in keys}
        source = open_tree(server.url(f"photos/{root}"))
        paths = source.list(Patterns()).files["path"].to_pylist()
        assert [source.read(Wanted(path)).decode() for path in paths] == sorted(keys)


def test_the_requester_pays_only_when_told_to(server, photos, store):
    server.requester_pays = True
    with pytest.raises(cbir.CbirError, match="AccessDenied"):
        open_tree(photos).list(Patterns())
    paying = "&requester_pays=true"
    assert cbir.index(photos + paying, store + paying, "tiles")["added"] == 4
    # A thumbnail is read by the URL that the store recorded.
    assert cbir.open_store(store + paying).thumbnail("0.png").startswith(b"\xff\xd8")


@pytest.mark.parametrize("option", ["anon", "anon=maybe", "requester_pays=me"])
def test_a_switch_must_be_true_or_false(option):
    with pytest.raises(cbir.CbirError, match="=true or"):
        Location.of(f"s3://bucket?{option}")


@pytest.mark.parametrize("year", [1600, 2300])
def test_an_object_of_a_far_date_is_indexed_and_its_edit_seen(server, photos, tmp_path, year):
    server.modified = f"{year}-01-01T00:00:00.000Z"
    assert cbir.index(photos, tmp_path / "store", "tiles")["added"] == 4
    assert cbir.index(photos, tmp_path / "store")["unchanged"] == 4
    server.objects["all/0.png"] += b"edited"
    assert cbir.index(photos, tmp_path / "store")["changed"] == 1


def test_the_probe_runs_once_and_leaves_nothing(server, store):
    open_files(store).check_exclusive()
    assert [method for method, _ in server.requests] == ["PUT", "PUT", "GET", "DELETE"]
    assert all(re.fullmatch(r"store/work/[0-9a-f]{32}\.probe", key) for _, key in server.requests)
    assert not server.objects
    open_files(store).check_exclusive()
    assert len(server.requests) == 4


@pytest.mark.parametrize("answer", [None, (501, "NotImplemented")])
def test_a_server_without_conditional_writes_is_refused(server, store, answer):
    server.conditional = False
    server.fault = lambda method, _: answer if method == "PUT" else None
    for _ in range(2):
        with pytest.raises(cbir.CbirError, match="If-None-Match"):
            open_files(store).claim("1/file", b"mine")
    assert not server.objects


def test_a_fault_during_the_probe_is_not_taken_for_a_refusal(server, store):
    server.conditional = False
    server.fault = lambda *_: (500, "InternalError") if len(server.requests) == 2 else None
    with pytest.raises(OSError, match="InternalError"):
        open_files(store).check_exclusive()
    with pytest.raises(cbir.CbirError, match="If-None-Match"):
        open_files(store).check_exclusive()


@pytest.mark.parametrize("kind", ["ignoring", "memory", "cached"])
def test_a_store_that_cannot_be_written_safely_can_be_read(server, photos, store, tmp_path, kind):
    server.conditional = False
    cbir.index(photos, folder := tmp_path / "store", "tiles")
    url = {"ignoring": store, "memory": f"memory://{new_name()}", "cached": f"simplecache::{store}"}
    copy = {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
    open_files(url["ignoring" if kind == "cached" else kind]).write(copy)
    wanted = cbir.open_store(folder).query(id="0.png")
    assert cbir.open_store(url[kind]).query(id="0.png").equals(wanted)
    with pytest.raises(cbir.CbirError, match="two writers could undo"):
        cbir.index(photos, url[kind], "tiles-color")
    assert len(open_files(url[kind]).children("manifests")) == 1


@pytest.fixture(params=["gs", "az"])
def cloud(request, monkeypatch):
    """A URL and its entries, on a file system that keeps its listings as gcsfs and adlfs do."""
    entries = []

    class Cloud(AsyncFileSystem):
        protocol = request.param

        async def _ls(self, path, detail=True):
            if path in self.dircache:
                found = self.dircache[path]
            else:
                found = self.dircache[path] = [dict(entry) for entry in entries]
            return found if detail else [entry["name"] for entry in found]

    monkeypatch.setitem(_registry, request.param, Cloud)
    assert fsspec.get_filesystem_class(request.param) is Cloud
    yield f"{request.param}://bucket", entries
    forget_connections()


def test_other_clouds_keep_no_listings(cloud):
    url, entries = cloud
    assert open_files(url).children() == []
    entries.append({"name": "bucket/new", "type": "file"})
    assert open_files(url).children() == ["new"]


def test_reading_a_blob_does_not_change_its_stamp_and_writing_does(cloud):
    url, entries = cloud
    blob = {"name": "bucket/a.jpg", "type": "file", "size": 3, "etag": "1"}
    entries.append(blob)
    blob["last_modified"] = blob["last_accessed_on"] = datetime(2026, 1, 1, tzinfo=UTC)
    before = open_tree(url).list(Patterns()).files
    blob["last_accessed_on"] = datetime(2026, 1, 2, tzinfo=UTC)
    assert open_tree(url).list(Patterns()).files.equals(before)
    blob["etag"] = "2"
    assert not open_tree(url).list(Patterns()).files.equals(before)

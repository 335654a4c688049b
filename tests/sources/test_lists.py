"""Lists of paths and of URLs, the latter on a server of the test's own."""

import os
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cbir_tasks as cbir
from cbir_tasks.indexing import partition
from cbir_tasks.sources.lists import downloads
from tests.conftest import program
from tests.sources.test_shards import index, reds, rows
from tests.support.album import album_fixture, counts, picture  # noqa: F401
from tests.support.servers import free_port, minio


class Handler(BaseHTTPRequestHandler):
    """`/WHAT/N` has the picture N, or goes wrong in the way that WHAT says."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        what, number = path.split("/")[1:3]
        body, status, headers = (
            picture(int(query.partition("id=")[2] or number.split(".")[0])),
            200,
            {},
        )
        with server.lock:
            server.asked[path] += 1
            server.busy += 1
            server.most = max(server.most, server.busy)
        time.sleep(0.05 * (what == "slow"))
        with server.lock:
            server.busy -= 1
        if what == "signed" and "X-Amz-Signature=hush" not in query:
            status = 403
        elif what == "login" and self.headers["Authorization"] != "Basic bWU6aHVzaA==":
            status = 401
        elif what == "gone" or (what == "flaky" and server.asked[path] < 3):
            status = 404 if what == "gone" else 503
        elif target := {"moved": "/ok/", "loop": "/loop/", "local": "file:///"}.get(what):
            status, headers = 302, {"Location": target + number}
        self.send_response(status)
        length = {"large": 10**9, "cut": len(body) + 9, "drip": 10**4}.get(what, len(body))
        for name, value in (
            headers | ({} if what == "endless" else {"Content-Length": length})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = what in ("cut", "endless", "large", "drip")
        with suppress(ConnectionError):
            self.wfile.write(body)
            for _ in range(300 * (what in ("endless", "drip"))):
                self.wfile.write(bytes(10**4 if what == "endless" else 1))
                time.sleep(0.02 * (what == "drip"))

    def log_message(self, *_):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(partition, "_PAUSES", (0, 0, None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.lock, server.busy, server.most = Counter(), threading.Lock(), 0, 0
        server.handle_error = lambda *_: None
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def write_list(album, lines, name="list.txt"):
    album.write(name, "\n".join(lines).encode())
    return name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff./a/1.bmp\r\n\r\n# A remark\r\n.b\\2, x.bmp \r\n"),
        ("a.txt", "path\na/1.bmp\n.b/2, x.bmp\n"),
        ("a.csv", 'File Name;size\na/1.bmp;1\n;2\n".b/2, x.bmp";3\n'),
        ("a.jsonl", '{"image": "a/1.bmp"}\n{"image": "ROOT/.b/2, x.bmp"}\n'),
        ("a.parquet", None),
    ],
)
def test_lists_as_people_write_them(album, name, text):
    expected = {"a/1.bmp": 1, ".b/2, x.bmp": 2}
    for path, number in (expected | {"other.bmp": 3}).items():
        album.put(path, number)
    if text:
        album.write(name, text.replace("ROOT", str(album.source)).encode())
    else:
        pq.write_table(pa.table({"path": list(expected)}), album.source / name)
    index(album, name)
    assert reds(album) == expected


def test_files_and_columns_follow_the_list(album):
    album.fill(4)
    (outside := album.folder / "far.bmp").write_bytes(picture(9))
    lines = ["path,label,caption", "000.bmp,1,a", "000.bmp,1,b", "001.bmp,1,c", "../far.bmp,2,d"]
    index(album, name := write_list(album, lines, "a.csv"))
    far = str(outside)[1:]
    assert rows(album, "path", "label", "caption") == [
        ("000.bmp", 1, '["a", "b"]'),
        ("001.bmp", 1, "c"),
        (far, 2, "d"),
    ]
    assert album.open().full_paths(far) == [str(outside)] and album.open().thumbnail(str(outside))
    assert index(album, name)["snapshot"] == 1
    write_list(album, [*lines[:3], "001.bmp,7,c", f"{outside},2,d"], name)
    assert counts(index(album, name)) == {"unchanged": 3}
    assert rows(album, "label") == [(1,), (7,), (2,)]
    album.put("000.bmp", 50)
    os.mkfifo(album.source / "pipe")
    write_list(album, [*lines[:4], "002.bmp,3,a", "absent.bmp,,", "pipe,,"], name)
    assert counts(index(album, name)) == {
        "added": 1,
        "changed": 1,
        "unchanged": 1,
        "skipped": 2,
        "removed": 1,
        "computed": 2,
    }
    assert "not a file" in album.skipped()["pipe"]
    assert cbir.evaluate(album.store, "column:caption", measures="P@1")[0]["queries"] == 2


def test_a_list_none_of_whose_files_is_there_says_where_it_looked(album):
    with pytest.raises(cbir.CbirError, match="Paths start from the list's own folder"):
        index(album, write_list(album, ["photos/1.jpg"]))
    with pytest.raises(cbir.CbirError, match="has no 'path' column"):
        index(album, write_list(album, ["name,age", "a,1"], "people.csv"))


def test_urls_are_fetched_once_and_within_limits(album, web):
    kinds = "ok", "moved", "flaky", "gone", "loop", "local", "large", "endless", "drip", "cut"
    lines = [f"{web.url}/{kind}/{n}.bmp" for n, kind in enumerate(kinds)]
    lines += [
        f"ftp://{web.host}/ok/1",
        f"file://{album.folder}/1.bmp",
        f"http://127.0.0.1:{free_port()}/1",
    ]
    (album.folder / "1.bmp").write_bytes(picture(1))
    limits = {"download_mb": 1, "download_timeout": 0.3, "max_failed_reads": 20}
    index(album, name := write_list(album, ["url", *lines], "a.csv"), **limits)
    assert reds(album) == {f"{web.host}/{kinds[n]}/{n}.bmp": n for n in range(3)}
    assert rows(album, "url", "size")[-1] == (lines[0], len(picture(0)))
    assert Counter(
        reason.removeprefix("cannot be read: ") for reason in album.skipped().values()
    ) == {
        "the server answered 404": 1,
        "over 5 redirects": 1,
        "only http and https are followed": 3,
        "over the limit of 1 MB": 2,
        "not done in 0.3 s": 1,
        "the download broke off": 1,
        "its host takes no connection": 1,
    }
    assert (web.asked["/gone/3.bmp"], web.asked["/cut/9.bmp"]) == (1, 3)
    assert index(album, name, **limits)["snapshot"] == 1
    assert web.asked["/ok/0.bmp"] == 1
    assert (
        album.open().thumbnail(lines[0])
        and len(album.open().query(id=lines[1], crop="0,0,1,1")) == 2
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_a_host_gets_only_a_few_requests_at_once(album, web, workers):
    name = write_list(album, [f"{web.url}/slow/{n}" for n in range(60)])
    assert index(album, name, per_host=4, workers=workers, partition_size=15)["added"] == 60
    assert 2 <= web.most <= 4


def test_a_host_that_does_not_answer_is_left_alone(album, web, monkeypatch):
    monkeypatch.setattr(downloads, "_MOST_SILENCES", 3)
    name = write_list(album, [f"{web.url}/slow/{n}" for n in range(40)])
    index(album, name, per_host=1, download_timeout=0.01, max_failed_reads=40)
    assert web.asked.total() <= 3
    assert index(album, name)["added"] == 40


def test_secrets_in_urls_are_used_but_never_stored(album, web):
    def lines(day):
        signed = f"{web.url}/signed/1.bmp?X-Amz-Date={day}&X-Amz-Signature=hush{day}"
        by_query = [f"{web.url}/ok/0?key=hush&id={n}" for n in (3, 4)]
        return [
            signed,
            f"http://me:hush@{web.host}/login/2.bmp",
            *by_query,
            f"{web.url}/gone/5?hush",
        ]

    index(album, name := write_list(album, lines(1)), workers=1)
    assert sorted(reds(album).values()) == [1, 2, 3, 4]
    write_list(album, lines(2))
    assert counts(index(album, name)) == {"unchanged": 4, "skipped": 1}
    store = album.open()
    assert all(map(store.thumbnail, paths := list(reds(album))))
    catalogs = (pq.read_table(file).to_pylist() for file in album.store.glob("catalogs/*"))
    manifests = (file.read_text() for file in album.store.glob("manifests/*/*"))
    assert "hush" not in repr([*catalogs, *manifests, store.full_paths(paths)])


def test_a_list_on_s3_reads_beside_itself_and_nothing_local(album, monkeypatch):
    album.put("local.bmp", 9)
    with minio(album.folder, program("minio")) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.fs.mkdir("data")
        lines = ["a/1.bmp", "s3://data/in/a/2.bmp", str(album.source / "local.bmp"), "../3.bmp"]
        files = {"in/a/1.bmp": picture(1), "in/a/2.bmp": picture(2), "3.bmp": picture(3)}
        files |= {f"in/part-{n}.txt": "\n".join(lines[n::2]).encode() for n in range(2)}
        server.fs.pipe({f"data/{name}": data for name, data in files.items()})
        index(album, source := server.url("data/in/part-*.txt"))
        assert reds(album) == {"a/1.bmp": 1, "a/2.bmp": 2}
        assert ["outside the folder" in reason for reason in album.skipped().values()] == [True] * 2
        server.fs.pipe("data/in/a/1.bmp", picture(7))
        assert counts(index(album, source))["changed"] == 1

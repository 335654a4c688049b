import gc
import http.client
import io
import json
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.sources.sample import write_sample
from cbir_tasks.web import server, workload
from cbir_tasks.web.following import Follower
from cbir_tasks.web.thumbnails import ThumbnailCache

RECIPES = ["tiles-color", "tiles-texture"]
HOSTILE = ["<img src=x onerror=alert(1)>.jpg", "a&b=c #?%2e+\"'.jpg", "猫; é.jpg"]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def paths(self):
        assert self.status == 200, self.body
        return [item["path"] for item in self.json.get("results", self.json.get("images"))]


class Site(NamedTuple):
    port: int
    follower: Follower

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def __call__(self, route, body=None, headers=None, **fields):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        target = f"/{route}?{urlencode(fields, doseq=True)}" if fields else f"/{route}"
        connection.request("GET" if body is None else "POST", target, body, headers or {})
        response = connection.getresponse()
        answer = Answer(response.status, response.headers, response.read())
        connection.close()
        return answer


@contextmanager
def serving(store, token=None, interval=60, tell=lambda _: None, host="127.0.0.1"):
    with (
        server.listen(host, 0) as listener,
        Follower(cbir.open_store(store), tell, interval) as follower,
    ):
        running = server.web_server(follower, token)
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield Site(listener.getsockname()[1], follower)
        finally:
            running.should_exit = True
            thread.join()


def write_collection(root):
    write_sample(root / "photos")
    (root / "photos/odd/<b>").mkdir(parents=True)
    for number, name in enumerate(HOSTILE):
        (root / f"photos/rocket/{number:02}.jpg").rename(root / "photos/odd/<b>" / name)
    cbir.index(root / "photos", root / "store", RECIPES, workers=0)
    return root


def small_store(root):
    (root / "photos").mkdir()
    for color in ("red", "green", "blue"):
        Image.new("RGB", (64, 48), color).save(root / f"photos/{color}.png")
    reindex(root)
    return root / "store"


def reindex(root):
    cbir.index(root / "photos", root / "store", RECIPES[0], workers=0)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp("web"))


@pytest.fixture(scope="module")
def site(root):
    with serving(root / "store") as site:
        yield site


def test_browsing_pages_and_filters(site):
    paths = site.follower.store.table()["path"].to_pylist()
    assert site("api/images", offset=50, limit=7).paths == paths[50:57]
    assert site("api/images", offset=9999).paths == []
    chosen = site("api/images", folder=["cat", "brick"], glob="0[12].jpg", where="width = 288")
    assert chosen.paths == ["brick/01.jpg", "brick/02.jpg", "cat/01.jpg", "cat/02.jpg"]
    assert site("api/folders").json["folders"][0] == {"path": "astronaut", "images": 21}
    assert site("api/folders", folder="odd/").json["folders"] == [{"path": "odd/<b>", "images": 3}]
    assert site("api/folders", folder="cat").json["folders"] == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"recipe": RECIPES[1]},
        {"rerank": True},
        {"folder": "coffee", "glob": "1*"},
        {"unlike_id": "cat/03.jpg"},
        {"max_distance": 0},
    ],
)
def test_searches_agree_with_the_library(site, root, options):
    store, data = site.follower.store, (root / "photos/cat/00.jpg").read_bytes()
    by_id, by_upload = store.query(id="cat/00.jpg", **options), store.query(data, **options)
    assert site("api/search", id="cat/00.jpg", **options).paths == by_id["path"].to_pylist()
    assert site("api/search", data, **options).paths == by_upload["path"].to_pylist()


def test_a_crop_applies_to_the_first_example_alone(site, root):
    store, data = site.follower.store, (root / "photos/cat/00.jpg").read_bytes()
    alone = store.query(id="cat/00.jpg", crop=(0, 0, 0.5, 1))["path"].to_pylist()
    assert site("api/search", id="cat/00.jpg", crop="0,0,.5,1").paths == alone
    half = np.asarray(Image.open(io.BytesIO(data)))[:, :144]
    both = store.query(half, id="grass/00.jpg", combine=True)["path"].to_pylist()
    assert site("api/search", data, id="grass/00.jpg", crop="0,0,.5,1").paths == both


def test_hostile_names_make_the_round_trip(site):
    for item in site("api/images", folder="odd").json["images"]:
        picture = Image.open(io.BytesIO(site(item["thumbnail"]).body))
        assert (picture.format, picture.size) == ("JPEG", (288, 192))
        assert item["path"] not in site("api/search", id=item["path"]).paths


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": 0}, "k:"),
        ({"k": 1001}, "k:"),
        ({"id": []}, "Give an example"),
        ({"id": ["cat/00.jpg"] * 33}, "at most 32"),
        ({"glob": ["*"] * 9}, "at most 8"),
        ({"where": "x" * 201}, "at most 200"),
        ({"where": "sise > 1"}, "Did you mean"),
        ({"folder": "dog"}, "no images in a folder"),
        ({"crop": "0,0,nan,1"}, "A crop is"),
        ({"max_distance": "nan"}, "max_distance:"),
        ({"unlike": "cat/01.jpg"}, "no such parameter"),
    ],
)
def test_mistakes_are_explained(site, fields, words):
    answer = site("api/search", **{"id": "cat/00.jpg", **fields})
    assert answer.status == 400
    assert words in answer.json["error"]


def test_a_request_cannot_name_a_file(site, root):
    shutil.copy(root / "photos/cat/00.jpg", root / "private.jpg")
    names = ["../private.jpg", str(root / "private.jpg"), str(root / "photos/cat/00.jpg"), "\0"]
    for name in [*names, (root / "private.jpg").as_uri(), f"{site.url}static/icon.svg"]:
        assert site("api/thumbnail", path=name).status == 404
        assert site("api/search", id=name).status == 404
        assert site("api/search", id="cat/00.jpg", unlike_id=name).status == 404
        assert site("api/search", name.encode()).status == 400
    recipe = Path(cbir.__file__).parent / f"recipes/presets/{RECIPES[0]}.toml"
    assert "Unknown recipe" in site("api/search", id="cat/00.jpg", recipe=recipe).json["error"]
    assert site("api/images", folder=root / "photos/cat").status == 400
    assert {site(route).status for route in ("static/../api.py", "docs", "redoc")} == {404}


def test_no_answer_says_where_things_lie(site, root, monkeypatch):
    assert "/api/search" in site("openapi.json").json["paths"]
    assert str(root).encode() not in site("api/info").body
    faults = {cbir.CbirError: 503, OSError: 503, RuntimeError: 500}
    for kind, status in faults.items():

        def fail(*_, kind=kind, **__):
            raise kind(f"{root / 'store'} is damaged")

        monkeypatch.setattr(cbir.Store, "query", fail)
        answer = site("api/search", id="cat/00.jpg")
        assert (answer.status, str(root) in answer.json["error"]) == (status, False)


def test_uploads_are_limited(site, monkeypatch):
    bomb = io.BytesIO()
    Image.new("1", (9000, 9000)).save(bomb, "PNG")
    for route in ("api/search", "api/preview"):
        assert "pixels" in site(route, bomb.getvalue()).json["error"]
    assert "empty" in site("api/search", b"").json["error"]
    assert site("api/search", b"", {"Content-Length": str(2**30)}).status == 413
    monkeypatch.setattr(workload, "MAX_UPLOAD_BYTES", 1000)
    assert site("api/search", iter([b"x" * 600] * 2)).status == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.invalid"}, 403),
        ({"Host": "127.0.0.1.invalid"}, 403),
        ({"Host": "localhost:1@rebound.invalid"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_hosts_and_sites_are_refused(site, headers, status):
    answer = site("api/info", headers=headers)
    assert answer.status == status
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_token_is_a_header_or_a_link_that_sets_a_cookie(root, caplog):
    caplog.set_level("INFO")
    with serving(root / "store", "se+cret") as site:
        assert {site(route).status for route in ("", "api/info", "static/page.js")} == {401}
        assert site("", token="wrong é").status == site("api/info", token="se+cret").status == 401
        assert site("api/info", headers={"Authorization": "Bearer wrong"}).status == 401
        assert site("api/info", headers={"Authorization": "Bearer se+cret"}).status == 200
        followed = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        link = site("?token=se+cret&k=5", headers=followed)
        assert (link.status, link.headers["location"]) == (303, "./?k=5")
        cookie = link.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        assert site("api/info", headers={"Cookie": cookie.split(";")[0]}).status == 200
    assert "cret" not in cookie + caplog.text


def test_serving_refuses_a_busy_port_and_an_open_address(site, monkeypatch):
    with pytest.raises(cbir.CbirError, match="in use"):
        server.serve(site.follower.store, "127.0.0.1", site.port, None, print)
    monkeypatch.setattr(server, "listen", lambda *_: pytest.fail("about to listen"))
    for host in ("0.0.0.0", "::", "", "photos.invalid"):
        with pytest.raises(cbir.CbirError, match="needs a token"):
            server.serve(site.follower.store, host, 0, "", print)


def test_serving_tells_its_real_address(site, monkeypatch):
    told, ports = [], []
    monkeypatch.setattr("uvicorn.Server.run", lambda _, s: ports.append(s[0].getsockname()[1]))
    server.serve(site.follower.store, "localhost", 0, "secret", told.append)
    assert told[0].endswith(f"http://127.0.0.1:{ports[0]}/")
    assert "secret" not in "".join(told)


def test_many_clients_get_the_same_answer(site, root):
    data = (root / "photos/cat/00.jpg").read_bytes()
    with ThreadPoolExecutor(16) as pool:
        answers = set(pool.map(lambda _: tuple(site("api/search", data).paths), range(32)))
    assert len(answers) == 1


def test_a_new_snapshot_is_taken_up_and_the_old_one_freed(tmp_path):
    with serving(small_store(tmp_path), interval=0.05) as site:
        old = weakref.ref(site.follower.store._snapshot)
        before = site("api/thumbnail", path="red.png")
        known = {"If-None-Match": before.headers["etag"]}
        assert site("api/thumbnail", None, known, path="red.png").status == 304
        Image.new("RGB", (80, 48), "blue").save(tmp_path / "photos/red.png")
        reindex(tmp_path)
        deadline = time.monotonic() + 30
        while site("api/info").json["snapshot"] == 1:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        after = site("api/thumbnail", None, known, path="red.png")
        assert after.status == 200 and after.body != before.body
        assert site("api/search", id="blue.png").paths[0] == "red.png"
        gc.collect()
        assert old() is None


def test_an_unreadable_store_and_an_offline_source_still_answer(tmp_path):
    told = []
    with serving(small_store(tmp_path), tell=told.append) as site:
        for name in ("store", "photos"):
            (tmp_path / name).rename(tmp_path / f"{name}-away")
        site.follower.refresh()
        site.follower.refresh()
        assert len(told) == 1
        assert len(site("api/search", id="red.png").paths) == 2
        assert len(site("api/images", where="size > 1").paths) == 3
        assert site("api/thumbnail", path="red.png").status == 503
        for name in ("store", "photos"):
            (tmp_path / f"{name}-away").rename(tmp_path / name)
        assert site("api/thumbnail", path="red.png").status == 200


def test_imported_vectors_are_searched_by_id(tmp_path):
    cbir.import_vectors(np.array([[0.0], [1], [3]]), tmp_path / "store", list("abc"), "mine")
    with serving(tmp_path / "store") as site:
        assert site("api/search", id="c").paths == ["b", "a"]
        assert site("api/thumbnail", path="c").status == 503


def test_the_thumbnail_cache_drops_the_least_recently_used():
    cache = ThumbnailCache(25_000)
    for key in "abac":
        cache.put(key, cache.get(key) or bytes(10_000))
    assert [cache.get(key) is not None for key in "abc"] == [True, False, True]

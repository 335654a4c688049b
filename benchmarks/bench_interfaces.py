"""The same work through Python, the shell, HTTP and the flows, on small and large stores.

Python is set against a library's way to do the work, and the other interfaces against Python.
"""

import http.client
import itertools
import os
import sys
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import cbir_tasks as cbir
from tests.support.servers import free_port, prefect_server, running, wait_for

from .harness import ALL_IMPORTS, CBIR, DATA, TABLE_IMPORTS, command, near, python, shell
from .inputs import classes, crops, vector_store

_PHOTO = DATA / "corel1k/700.jpg"
_TO_CSV = f"""{TABLE_IMPORTS}, pyarrow.csv, sys
pyarrow.csv.write_csv(pyarrow.parquet.ParquetFile(sys.argv[1]).read(), sys.stdout.buffer)
"""
_FILE_SERVER = """
import http.server, sys
class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("Listening.", flush=True)
server.serve_forever()
"""
_EMPTY_FLOW = "import distributed, prefect; prefect.flow(lambda: None, name='empty')()"


@contextmanager
def served(store):
    """It gives a function that makes a request of `cbir serve`, and returns the answer."""
    port, log = free_port(), store.with_suffix(".log")
    with (
        running([CBIR, "serve", store, "--port", port], log),
        closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        wait_for(lambda: str(port) in log.read_text(), "the server")

        def ask(route, body=None, **fields):
            connection.request("POST" if body else "GET", f"/api/{route}?{urlencode(fields)}", body)
            answer = connection.getresponse()
            data = answer.read()
            assert answer.status == 200, data
            return data

        yield ask


def bench_catalog(scratch):
    for count in (1000, 1_000_000):
        place = vector_store(scratch / str(count), *classes(count, int(count**0.5), 1, 32))
        paths = cbir.open_store(place).table("path")
        stars = pa.array(np.random.default_rng(0).integers(1, 6, count))
        cbir.annotate(place, paths.append_column("stars", stars))
        store, path = cbir.open_store(place), paths[0][count // 2].as_py()
        pq.write_table(store.table(), table := scratch / "table.parquet")
        for form in ("--csv", "--json", ""):
            work = f"`{f'cbir list {form}'.strip()}`, {count:,} images, against Arrow's CSV"
            yield near(work, shell("list", place, *form.split()), python(_TO_CSV, table))
        work = f"`cbir changes`, {count:,} added, against Arrow's CSV"
        yield near(work, shell("changes", place), python(_TO_CSV, table))
        work = f"`cbir query --recall`, {count:,} x 32, against imports"
        yield near(work, shell("query", place, "--id", path, "--recall", 0.95), python(ALL_IMPORTS))
        with served(place) as ask:
            for name, ours in {
                "A page of images": partial(ask, "images", offset=count // 2),
                "The folders": partial(ask, "folders"),
            }.items():
                work = f"{name} over HTTP, {count:,} images, against `/api/info`"
                yield near(work, ours, partial(ask, "info"), 10)
            yield near(
                f"A query at a recall over HTTP, {count:,} x 32, against Python",
                partial(ask, "search", id=path, recall=0.95),
                partial(store.query, id=path, recall=0.95),
                30,
            )


def bench_queries(scratch):
    recipes, photo = ["standard", "instances", "neural-fast"], _PHOTO.read_bytes()
    cbir.index(crops(scratch / "photos", 3000, (500, 333)), scratch / "store", recipes)
    store = cbir.open_store(scratch / "store")
    with served(scratch / "store") as ask:
        for recipe in recipes:
            yield near(
                f"A query under `{recipe}` over HTTP, 3,000 images, against Python",
                partial(ask, "search", photo, recipe=recipe),
                partial(store.query, photo, recipe=recipe),
                30,
            )
    for recipe in recipes:
        ours = shell("query", scratch / "store", _PHOTO, "--recipe", recipe)
        yield near(f"`cbir query` under `{recipe}`, against imports", ours, python(ALL_IMPORTS), 3)


def bench_words(scratch):
    cbir.index(crops(scratch / "photos", 50), scratch / "store", "text")
    store, texts = cbir.open_store(scratch / "store"), (f"{n} red buses" for n in itertools.count())
    with served(scratch / "store") as ask:
        yield near(
            "A query by words over HTTP, against Python",
            lambda: ask("search", text=next(texts)),
            lambda: store.query(text=next(texts)),
            10,
        )


def bench_lists(scratch):
    photos, stores = crops(scratch / "photos", 3000), (scratch / str(n) for n in itertools.count())
    names, port = [file.relative_to(photos) for file in photos.rglob("*.jpg")], free_port()
    (photos / "paths.txt").write_text("".join(f"{name}\n" for name in names))
    (photos / "urls.txt").write_text("".join(f"http://127.0.0.1:{port}/{n}\n" for n in names))

    def index(source):
        return lambda: command(CBIR, "index", source, next(stores))

    with running([sys.executable, "-c", _FILE_SERVER, port], log := scratch / "log", cwd=photos):
        wait_for(log.read_text, "the server")
        for name, file in {"paths": "paths.txt", "URLs on loopback": "urls.txt"}.items():
            work = f"`cbir index`, a list of 3,000 {name}, against their folder"
            yield near(work, index(photos / file), index(photos), 1)


def bench_flows(scratch):
    photos = crops(scratch / "photos", 10, folders=2)
    stores = (scratch / str(n) for n in itertools.count())
    with prefect_server(scratch / "prefect") as url:
        os.environ["PREFECT_API_URL"] = url
        try:
            for name, ours in {
                "index": lambda: command(CBIR, "index", photos, next(stores)),
                "evaluate": shell("evaluate", scratch / "0"),
            }.items():
                work = f"`cbir {name}` of 10 images as a flow on a server, against an empty flow"
                yield near(work, ours, python(_EMPTY_FLOW))
        finally:
            del os.environ["PREFECT_API_URL"]

"""Every command beside its floor, on inputs that nothing was tuned to."""

import itertools
import shutil

import numpy as np

import cbir_tasks as cbir
from cbir_tasks.neighbors.registry import DISTANCES

from .harness import (
    ALL_IMPORTS,
    CBIR,
    DATA,
    TABLE_IMPORTS,
    command,
    near,
    python,
    seconds,
    shell,
    within,
)
from .inputs import classes, crops, vector_store

_DECODE = f"""{ALL_IMPORTS}
import os, pathlib, sys, concurrent.futures
def load(path):
    picture = PIL.Image.open(path)
    picture.draft(None, (384, 256))
    picture.load()
with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(load, pathlib.Path(sys.argv[1]).rglob("*.*")))
"""
_READ = f"""{TABLE_IMPORTS}, pathlib, sys
for file in pathlib.Path(sys.argv[1]).rglob("*"):
    file.is_file() and file.read_bytes()
"""


def products(rows, columns, width):
    """The matrix products of all pairs, in blocks."""
    left, right = (np.ones((min(count, 2500), width), np.float32) for count in (rows, columns))
    blocks = rows * columns // (len(left) * len(right))
    return lambda: [(left @ right.T).size for _ in range(blocks)]


def bench_sources(scratch):
    stores = (scratch / str(n) for n in itertools.count())
    camera = scratch / "camera"
    camera.mkdir()
    for number, file in enumerate(sorted((DATA / "camera").iterdir()) * 25):
        (camera / f"{number}.jpg").write_bytes(file.read_bytes() + bytes(number))
    sources = {
        "10 JPEGs": crops(scratch / "ten", 10, (640, 427)),
        "3,000 JPEGs of 700 x 500": crops(scratch / "jpeg", 3000, (700, 500)),
        "400 PNGs of 1280 x 800": crops(scratch / "png", 400, (1280, 800), ".png"),
        "400 TIFFs of 1280 x 800": crops(scratch / "tiff", 400, (1280, 800), ".tif"),
        "200 camera photos": camera,
    }
    for name, source in sources.items():
        yield near(
            f"`cbir index`, {name}, against imports and decoding",
            lambda source=source: command(CBIR, "index", source, next(stores)),
            python(_DECODE, source),
        )


def bench_distances(scratch):
    cbir.index(
        crops(scratch / "photos", 5000, (192, 128)),
        scratch / "s",
        ["standard", "tiles", "texture-shape"],
    )
    store = cbir.open_store(scratch / "s")
    path = store.table()["path"][0].as_py()
    variants = [
        cbir.parse_recipe({"name": f"tiles by {d}", "extends": "tiles", "distance": d})
        for d in DISTANCES
    ]
    for recipe in ["standard", "texture-shape", *variants]:
        name = getattr(recipe, "name", recipe)
        store.query(id=path, recipe=recipe)
        distance = store._view(recipe).index.distance
        yield near(
            f"`evaluate`, {name}, 1,000 of 5,000 queries, against matrix products",
            lambda recipe=recipe: cbir.evaluate(store, recipes=recipe, sample=1000),
            products(1000, 5000, distance.width * distance.tiles),
        )


def bench_classes(scratch):
    for kinds, target in (1, 6), (5000, 2):
        store = vector_store(scratch / str(kinds), *classes(20_000, kinds, 1))
        many = "1 class" if kinds == 1 else f"{kinds:,} classes"
        work = f"`evaluate`, 20,000 x 128 in {many}, against matrix products"
        both = lambda store=store: cbir.evaluate(store), products(20_000, 20_000, 128)
        yield within(work, *seconds(*both, repeat=2), target)
    out = "--out", scratch / "report"
    yield near(
        "`cbir evaluate --out` on that, against no report",
        shell("evaluate", store, *out),
        shell("evaluate", store),
    )


def bench_commands(scratch):
    first_runs = []
    for count in (10_000, 100_000):
        photos, store = crops(scratch / f"photos{count}", count, (96, 64)), scratch / f"s{count}"
        first_runs += seconds(shell("index", photos, store), repeat=1)
    paths = cbir.open_store(store).table()["path"].to_pylist()
    table, vectors = scratch / "t.csv", scratch / "v.npy"
    table.write_text("path,n\n" + "".join(f"{path},{n}\n" for n, path in enumerate(paths)))
    np.save(vectors, classes(len(paths), 10, 1)[0])

    for name, ours in {
        "verify": shell("verify", store),
        "export X.parquet": shell("export", store, scratch / "X.parquet"),
        "export X.zarr": shell("export", store, scratch / "X.zarr"),
        "compact": shell("compact", store),
    }.items():
        work = f"`cbir {name}`, 100,000 images, against reading the store"
        yield near(work, ours, python(_READ, store), repeat=1)
    for name, ours in {
        "info": shell("info", store),
        "query --id --where": shell("query", store, "--id", paths[0], "--where", "size > 2kB"),
        "annotate": shell("annotate", store, table),
        "import": shell("import", vectors, store, "--table", table, "--recipe", "v"),
        "restore": shell("restore", store, 1),
        "pin": shell("pin", store),
    }.items():
        floor = python(ALL_IMPORTS if name.startswith("query") else TABLE_IMPORTS)
        yield near(f"`cbir {name}`, 100,000 images, against imports", ours, floor)
    work = "A first run on 100,000 images, against 10 times 10,000"
    yield within(work, first_runs[1], 10 * first_runs[0], 1.25)


def bench_copies(scratch):
    cbir.index(DATA / "corel5k", store := scratch / "store", "hu")
    yield near(
        "`cbir duplicates`, corel5k, against imports",
        shell("duplicates", store),
        python(ALL_IMPORTS),
    )


def bench_aging(scratch):
    photos, aged, fresh = (
        crops(scratch / "photos", 3000, (96, 64)),
        scratch / "aged",
        scratch / "fresh",
    )
    for night in range(301):
        shutil.copy(DATA / f"corel1k/{night}.jpg", photos / f"night{night}.jpg")
        cbir.index(photos, aged, workers=0)
    cbir.index(photos, fresh)

    def first_query(store):
        def work():
            shutil.rmtree(scratch / "cache/entries", ignore_errors=True)
            command(CBIR, "query", store, "--id", "night0.jpg")

        return work

    against = "after 300 updates and no compaction, against a fresh store"
    yield near(f"A first `cbir query` {against}", first_query(aged), first_query(fresh))
    yield near(f"No change {against}", shell("index", photos, aged), shell("index", photos, fresh))

"""Exact queries on all cores, and the command that makes one."""

import numpy as np

import cbir_tasks as cbir

from .harness import (
    ALL_IMPORTS,
    DATA,
    Row,
    duration,
    faiss_seconds,
    faster,
    python,
    seconds,
    shell,
    within,
)
from .inputs import classes, crops, vector_store


def flat_index(vectors):
    import faiss

    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors)
    return index


def bench_million(scratch):
    vectors, labels = classes(1_001_000, 1000, 0.5)
    queries, vectors = vectors[:1000], vectors[1000:]
    store = cbir.open_store(vector_store(scratch / "store", vectors, labels[1000:]))
    cbir.open_store(vector_store(scratch / "compile", *classes(9000, 5, 1))).query(
        vector=queries[0]
    )
    (building,) = seconds(lambda: store.query(vector=queries[0]), repeat=1)
    flat = flat_index(vectors)
    found = [
        int(path.partition("/")[2]) for path in store.query(vector=queries[:16])["path"].to_pylist()
    ]
    assert found == flat.search(queries[:16], 10)[1].ravel().tolist()
    (ours,) = seconds(lambda: [store.query(vector=query) for query in queries[:50]])
    theirs = faiss_seconds(lambda: [flat.search(query[None], 10) for query in queries[:50]])
    work = f"One query, 1,000,000 x 128, against FAISS flat (view: {duration(building)})"
    yield faster(work, ours / 50, theirs / 50, 2)
    (ours,) = seconds(lambda: store.query(vector=queries))
    yield faster("A batch of 1,000", ours, faiss_seconds(lambda: flat.search(queries, 10)), 1)


def bench_images(scratch):
    cbir.index(crops(scratch / "photos", 100_000, (96, 64)), scratch / "store")
    store, image = cbir.open_store(scratch / "store"), DATA / "corel1k/700.jpg"
    (building,) = seconds(lambda: store.query(image), repeat=1)
    times = seconds(
        shell("query", scratch / "store", image),
        python(ALL_IMPORTS),
        repeat=7,
    )
    work = f"`cbir query IMAGE` among 100,000, against imports (view: {duration(building)})"
    yield within(work, *times, 1.5)

    scanned = sum(part.codes.nbytes for part in store._view(None).index.parts) / len(store)
    yield Row(
        "`standard`, scanned for each image",
        f"{scanned:.0f} bytes",
        "",
        "",
        "1,024 bytes",
        scanned <= 1024,
    )

    view, paths = store.features(scaled=True).compute(), store.table()["path"].to_pylist()[::2000]
    (building,) = seconds(lambda: store.query(id=paths[0], rerank=True), repeat=1)
    flat = flat_index(view)
    (ours,) = seconds(lambda: [store.query(id=path, rerank=True) for path in paths])
    theirs = faiss_seconds(lambda: [flat.search(np.array([row]), 10) for row in view[::2000]])
    work = f"`--rerank` among 100,000, against FAISS flat (graph: {duration(building)})"
    yield within(work, ours / len(paths), theirs / len(paths), 20)

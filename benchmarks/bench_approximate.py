"""Search at a recall of 0.95 among 2,000,000 SIFT descriptors, beside LanceDB and FAISS.

Each peer gets the quickest of its settings that reaches that recall on the same queries.
"""

import itertools
import os
from functools import partial
from unittest import mock

import numpy as np
import pyarrow as pa

import cbir_tasks as cbir
from cbir_tasks.files.storage import Files, open_files
from cbir_tasks.runtime.threads import cores
from tests.support.servers import minio

from . import inputs
from .harness import Row, duration, faiss_seconds, faster, seconds, within

COUNT, QUERIES, K, RECALL = 2_000_000, 1000, 10, 0.95
_PROBES = [16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 160, 192, 256]
_FAISS = ["IVF2048,SQ8", "IVF2048,PQ64x4fs,Refine(SQ8)"]
_LANCE = ["IVF_RQ", "IVF_SQ"]


def vectors_and_queries():
    inside, outside = inputs.sift(COUNT + QUERIES)
    return inside[:COUNT].astype("f4"), inside[COUNT:].astype("f4"), outside[:QUERIES].astype("f4")


def rows_of(table):
    return table["path"].cast(pa.int64()).to_numpy().reshape(-1, K)


def recall_of(found, truth):
    return np.mean([len({*ours} & {*right}) for ours, right in zip(found, truth, strict=True)]) / K


def fewest_probes(search, truth):
    """None if no number reaches the recall."""
    return next((n for n in _PROBES if recall_of(search(n), truth) >= RECALL), None)


def faiss_times(name, vectors, queries, truth):
    """Seconds for the batch, and for one query."""
    import faiss

    faiss.omp_set_num_threads(cores())
    index = faiss.index_factory(vectors.shape[1], name)
    index.train(vectors[:100_000])
    index.add(vectors)
    times = []
    for factor in [2, 3, 4, 8] if "Refine" in name else [None]:
        if factor:
            index.k_factor = factor

        def search(probes, asked=queries):
            faiss.extract_index_ivf(index).nprobe = probes
            return index.search(asked, K)[1]

        faiss.omp_set_num_threads(cores())
        if probes := fewest_probes(search, truth):
            batch = faiss_seconds(lambda probes=probes: search(probes), repeat=5)
            single = faiss_seconds(lambda: [index.search(one[None], K) for one in queries[:200]])
            times.append((batch, single / 200))
    return np.min(times, axis=0)


def lance_times(kind, scratch, vectors, queries, truth):
    """Seconds for one query, and to build the index of a table that is already written."""
    import lancedb

    values = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    data = pa.table({"row": np.arange(len(vectors)), "vector": values})
    table = lancedb.connect(scratch / kind).create_table("vectors", data)
    (building,) = seconds(
        lambda: table.create_index(index_type=kind, num_partitions=1024), repeat=1
    )
    times = []
    for factor in [2, 4, 8] if kind == "IVF_RQ" else [None]:

        def search(probes, factor=factor):
            asked = (
                table.search(query).select(["row", "_distance"]).limit(K).nprobes(probes)
                for query in queries[:200]
            )
            refined = (each.refine_factor(factor) if factor else each for each in asked)
            return [each.to_arrow()["row"].to_numpy() for each in refined]

        if probes := fewest_probes(search, truth[:200]):
            times += seconds(lambda probes=probes: search(probes))
    return min(times) / 200, building


def bench_peers(scratch):
    vectors, queries, outside = vectors_and_queries()
    for name, count in (("compile", 9000), ("store", COUNT)):
        cbir.import_vectors(vectors[:count], scratch / name, np.arange(count).astype(str), "v")
        store = cbir.open_store(scratch / name)
        truth = rows_of(store.query(vector=queries))
        (building,) = seconds(lambda store=store: store.prepare(recall=RECALL), repeat=1)
    found = store.query(vector=queries, recall=RECALL)
    ours, told = recall_of(rows_of(found), truth), found.schema.metadata[b"cbir.recall"].decode()
    work = "Recall on 1,000 other descriptors, beside the one that it reports"
    yield Row(work, f"{ours:.4f}", told, "", str(RECALL), ours >= RECALL)
    far = recall_of(*(rows_of(store.query(vector=outside, recall=r)) for r in (RECALL, None)))
    yield Row("The same, on descriptors of other photos", f"{far:.4f}", told, "", "", True)
    batch, single = seconds(
        lambda: store.query(vector=queries, recall=RECALL),
        lambda: [store.query(vector=query, recall=RECALL) for query in queries[:200]],
        repeat=5,
    )
    single /= 200

    lance = {kind: lance_times(kind, scratch, vectors, queries, truth) for kind in _LANCE}
    kind = min(lance, key=lance.get)
    yield faster(f"One query, against LanceDB's {kind}", single, lance[kind][0], 5)
    yield faster("Building the index, against that one", building, lance[kind][1], 2)
    times = {name: faiss_times(name, vectors, queries, truth) for name in _FAISS}
    name = min(times, key=lambda name: times[name][0])
    yield faster(f"A batch of 1,000, against FAISS `{name}`", batch, times[name][0], 1)
    name = min(times, key=lambda name: times[name][1])
    work = f"One query, against FAISS `{name}`, which returns no paths or exact distances"
    yield Row(
        work,
        duration(single),
        duration(times[name][1]),
        f"{single / times[name][1]:.2f}x the time",
        "",
        True,
    )


def bench_remote_reader(scratch):
    vectors, queries, _ = vectors_and_queries()
    with minio(scratch / "minio") as server:
        os.environ.update(server.environment)
        server.fs.mkdir("stores")
        place, fetched = server.url("stores/sift"), []
        cbir.import_vectors(vectors, place, np.arange(COUNT).astype(str), "v", prepare="recall")
        whole = sum(entry.size for entry in open_files(place).walk("").values())

        def counted(read):
            return lambda *arguments: fetched.append(len(data := read(*arguments))) or data

        with (
            mock.patch.multiple(
                Files, read=counted(Files.read), read_range=counted(Files.read_range)
            ),
            mock.patch.dict(os.environ, CBIR_CACHE=str(scratch / "new")),
        ):
            (took,) = seconds(
                lambda: cbir.open_store(place).query(vector=queries[0], recall=RECALL), repeat=1
            )
    work = f"A new reader's first such query on S3: {len(fetched)} requests in {duration(took)}"
    share = sum(fetched) / whole
    yield Row(
        work,
        f"{sum(fetched) / 1e6:.0f} MB",
        f"{whole / 1e6:,.0f} MB",
        f"{share:.1%}",
        "under 5%",
        share < 0.05,
    )


def bench_all_pairs(scratch):
    vectors, names, times = vectors_and_queries()[0], itertools.count(), []
    for count in (5000, 100_000, 1_000_000):  # The first compiles the kernels.
        place = scratch / str(next(names))
        cbir.import_vectors(vectors[:count], place, np.arange(count).astype(str), "v")
        graph = partial(cbir.open_store(place).prepare, rerank=True)
        copies = partial(cbir.open_store(place).duplicates, "v", max_distance=60)
        times.append([])
        for work in (graph, copies):  # Each builds its own lists.
            with mock.patch.dict(os.environ, CBIR_CACHE=str(scratch / str(next(names)))):
                times[-1] += seconds(work, repeat=1)
    for name, small, large in zip(("The graph", "Duplicates"), *times[1:], strict=True):
        yield within(f"{name} of 1,000,000 descriptors, against 100,000", large, small, 15)

"""All-pairs evaluation on all cores. Views are built beforehand, but in whole commands."""

import json
import shutil
import sys
from functools import partial

import numpy as np

import cbir_tasks as cbir
from cbir_tasks.runtime.threads import cores

from . import baselines
from .harness import (
    CBIR,
    DATA,
    Row,
    command,
    faiss_seconds,
    faster,
    peak_bytes,
    seconds,
    under,
    within,
)
from .inputs import classes, vector_store

_METRIC_LEARNING = """
import json, sys, time, faiss, numpy, torch
from pytorch_metric_learning.evaluation import AccuracyCalculator, FaissKNN
folder, neighbors, threads, turns = sys.argv[1:]
torch.set_num_threads(int(threads))
faiss.omp_set_num_threads(int(threads))
vectors, labels = (torch.from_numpy(numpy.load(f"{folder}/{n}.npy")) for n in "vl")
knn = FaissKNN() if neighbors == "faiss" else None
calculator, times = AccuracyCalculator(("mean_average_precision",), k=None, knn_func=knn), []
for _ in range(int(turns)):
    start = time.perf_counter()
    (found,) = calculator.get_accuracy(vectors, labels).values()
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), found]))
"""


def bench_full_ranking(scratch):
    cbir.evaluate(vector_store(scratch / "compile", *classes(2000, 5, 1)))
    for name, kinds, spread, target in (
        ("500 separated", 500, 1, 20),
        ("12 blurred", 12, 0.15, 10),
    ):
        vectors, labels = classes(50_000, kinds, spread)
        store, results = vector_store(scratch / name, vectors, labels), {}

        def ours(store=store, results=results):
            shutil.rmtree(scratch / "cache", ignore_errors=True)
            results["ours"] = json.loads(command(CBIR, "evaluate", store, "--json"))[0]["mAP"]

        def theirs(vectors=vectors, labels=labels, results=results):
            results["theirs"] = baselines.all_pairs(vectors, labels)[2]

        times = *seconds(ours, repeat=2), *seconds(theirs, repeat=1)
        assert abs(results["ours"] - results["theirs"]) < 1e-5
        yield faster(
            f"mAP, 50,000 x 128, {name} classes, whole command, against `all_pairs`", *times, target
        )


def bench_metric_learning(scratch):
    """The peer gets the quicker of its two ways to find neighbors, and its best thread count."""
    for name, kinds, spread in ("100 separated", 100, 1), ("12 blurred", 12, 0.15):
        vectors, labels = classes(10_000, kinds, spread)
        np.save(scratch / "v.npy", vectors)
        np.save(scratch / "l.npy", labels)
        evaluate = partial(cbir.evaluate, vector_store(scratch / name, vectors, labels))
        (ours,), ours_found = seconds(partial(evaluate, measures="mAP")), evaluate()[0]["mAP"]
        peer = sys.executable, "-c", _METRIC_LEARNING, scratch
        settings = [(way, count) for way in ("faiss", "torch") for count in {1, cores()}]
        _, *best = min((json.loads(command(*peer, *each, 1))[0], *each) for each in settings)
        theirs, found = json.loads(command(*peer, *best, 3))
        assert abs(found - ours_found) < 1e-4
        work = f"mAP, 10,000 x 128, {name} classes, against pytorch-metric-learning"
        yield faster(f"{work} ({best[0]}, {best[1]} threads)", ours, theirs, 50)
    used = peak_bytes(CBIR, "evaluate", scratch / name, "--measure", "mAP")
    least = min(peak_bytes(*peer, way, cores(), 1) for way in ("faiss", "torch"))
    sizes = f"{used / 1e6:,.0f} MB", f"{least / 1e6:,.0f} MB"
    yield Row("Its peak memory", *sizes, f"{used / least:.3f} of it", "0.1", 10 * used <= least)


def bench_top_k(scratch):
    import faiss

    vectors, labels = classes(100_000, 1000, 1)
    store = vector_store(scratch / "store", vectors, labels)
    cbir.evaluate(store, measures="P@10", sample=100)
    flat, out = faiss.IndexFlatL2(128), np.empty((2000, 4000), np.float32)
    flat.add(vectors)

    def products():
        for rows in np.split(vectors, 50):
            for columns in np.split(vectors, 25):
                np.matmul(rows, columns.T, out=out)

    evaluate, found = partial(cbir.evaluate, store, measures=["P@10", "nDCG@10"]), []
    ours, floor = seconds(evaluate, products, repeat=2)
    theirs = faiss_seconds(lambda: found.append(flat.search(vectors, 11)[1][:, 1:]), repeat=1)
    assert abs((labels[found[0]] == labels[:, None]).mean() - evaluate()[0]["P@10"]) < 1e-5
    yield faster("Top-10 measures, 100,000 x 128, against FAISS flat", ours, theirs, 1)
    yield within("The same, against the matrix products alone", ours, floor, 1.3)


def bench_tiles(scratch):
    cbir.index(DATA / "corel5k", scratch / "store", "tiles")
    store = cbir.open_store(scratch / "store")
    parts = np.split(store.features().compute().astype(float), [918], axis=1)
    features = np.dstack([part.reshape(len(store), 6, -1) for part in parts])
    folders = [path.partition("/")[0] for path in store.table()["path"].to_pylist()]
    labels = np.unique(folders, return_inverse=True)[1]
    (ours,) = seconds(lambda: cbir.evaluate(store))
    (theirs,) = seconds(
        lambda: baselines.score_rows(baselines.tiles_distances(features), labels), repeat=1
    )
    yield faster(
        "`tiles` on corel5k, against the baseline's distances and scores", ours, theirs, 10
    )


def bench_weightings(scratch):
    cbir.index(DATA / "corel5k", scratch / "store", ["tiles", "standard"])
    for base, others in ("tiles", []), ("standard", [1.5, 2.5, 1.5, 1, 1, 1]):
        sweep = [
            {"name": f"weight {step}", "extends": base, "weights": [step, 20 - step, *others]}
            for step in range(20)
        ]

        def anew(recipes):
            shutil.rmtree(scratch / "cache", ignore_errors=True)
            return cbir.evaluate(scratch / "store", recipes=recipes)

        times = seconds(partial(anew, sweep), partial(anew, sweep[10]))
        yield within(f"20 weightings of `{base}` on corel5k, against one; no cache", *times, 5)


def bench_memory(scratch):
    for count in (20_000, 200_000):
        store = vector_store(scratch / str(count), *classes(count, count // 100, 1))
        used = peak_bytes(CBIR, "evaluate", store, "--workers", 2)
        yield under(f"Largest process, mAP of {count:,} x 128 on 2 workers", used, 1e9)


def bench_reproduce(scratch):
    ours, theirs = seconds(
        lambda: command(CBIR, "reproduce", DATA / "corel1k", "--out", scratch / "out"),
        lambda: command(sys.executable, baselines.__file__, DATA / "corel1k"),
        repeat=2,
    )
    yield faster("`cbir reproduce`, against one run of the baselines", ours, theirs, 1)

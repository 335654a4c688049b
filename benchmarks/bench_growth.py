"""What an update of a large store costs, and what its lasting fit costs in quality."""

import shutil
import sys
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import cbir_tasks as cbir
from cbir_tasks.search import graph, preparing, view_updates

from .harness import (
    CBIR,
    DATA,
    Row,
    Stopwatch,
    command,
    duration,
    peak_bytes,
    seconds,
    under,
    within,
)
from .inputs import crops

NO_LOSS = 0.005


def bench_night(scratch):
    photos, store, watch = (
        crops(scratch / "photos", 100_000, (96, 64)),
        scratch / "store",
        Stopwatch(),
    )
    cbir.index(photos / "0000", scratch / "compile", prepare="rerank")
    (whole,) = seconds(lambda: cbir.index(photos, store, monitor=watch), repeat=1)
    work = "A first run on 100,000 thumbnails, against the same without writing the view"
    yield within(work, whole, whole - watch.seconds["prepare standard"], 1.15)

    def night():
        command(CBIR, "index", photos, store)
        command(CBIR, "query", store, DATA / "corel1k/700.jpg")
        command(CBIR, "query", store, DATA / "corel1k/700.jpg", "--rerank")

    night()
    (unchanged,), times = seconds(night), []
    for seed in range(1, 5):
        crops(photos, 100, seed=seed)
        times += seconds(night, repeat=1)
    work = "100 new images among them, a query and a re-ranked one, against no change"
    yield within(work, min(times), unchanged, 2)


def bench_append(scratch):
    random, times = np.random.default_rng(0), {}

    def names(numbers):  # New paths fall all over the catalog.
        return [f"{number * 7919 % 1000:03}/{number:08}.jpg" for number in numbers]

    def sizes():
        return {file: file.stat().st_size for file in scratch.rglob("*") if file.is_file()}

    def append_and_query():
        options = "--table", scratch / "new.parquet", "--recipe", "v", "--append"
        command(CBIR, "import", scratch / "new.npy", scratch / "store", *options)
        command(CBIR, "query", scratch / "store", "--vector", scratch / "query.npy")

    np.save(scratch / "query.npy", random.standard_normal(128, np.float32))
    for count in (1_000_000, 10_000_000):
        shutil.rmtree(scratch / "store", ignore_errors=True)
        vectors = np.lib.format.open_memmap(scratch / "all.npy", "w+", np.float32, (count, 128))
        for block in np.array_split(vectors, 40):
            random.standard_normal(dtype=np.float32, out=block)
        cbir.import_vectors(vectors, scratch / "store", names(range(count)), "v")
        del vectors, block
        (scratch / "all.npy").unlink()
        times[count] = []
        for start in range(count, count + 5000, 1000):
            np.save(scratch / "new.npy", random.standard_normal((1000, 128), np.float32))
            pq.write_table(
                pa.table({"path": names(range(start, start + 1000))}), scratch / "new.parquet"
            )
            before = sizes()
            times[count] += seconds(append_and_query, repeat=1)
    work = "`cbir import --append` of 1,000 to 10,000,000 x 128 and a query, against 1,000,000"
    yield within(work, min(times[10_000_000]), min(times[1_000_000]), 2)
    yield under("What they write", sum(n for file, n in sizes().items() if file not in before), 2e7)


def bench_ten_million_files(scratch):
    words = sys.executable, "-m", "benchmarks.synthetic_run", scratch / "store", 10_000_000
    command(*words, "make")
    peaks = []
    (took,) = seconds(lambda: peaks.append(peak_bytes(*words, "update")), repeat=1)
    work = f"Planning and committing 10,000,000 made-up files, 1% changed, in {duration(took)}"
    yield under(work, peaks[0], 2e9)


def bench_driver(scratch):
    rate = float(
        command(
            sys.executable, "-m", "benchmarks.synthetic_run", scratch / "store", 2_000_000, "feed"
        )
    )
    work = "The driver feeding 200 Dask workers whose tasks only sleep"
    yield Row(work, f"{rate:,.0f} images a second", "", "", "100,000", rate >= 100_000)


def loss(work, ours, fresh):
    return Row(
        work,
        f"{ours:.4f}",
        f"{fresh:.4f}",
        f"{ours - fresh:+.4f}",
        "no loss",
        ours >= fresh - NO_LOSS,
    )


def bench_lasting_fit(scratch):
    """The sizes from which a fit lasts and a graph is approximate are lowered to take corel5k."""

    def score(**options):
        return cbir.evaluate(scratch / "store", measures="mAP", **options)[0]["mAP"]

    source, files = (
        DATA / "corel5k",
        sorted(p.relative_to(DATA / "corel5k") for p in (DATA / "corel5k").glob("*/*")),
    )
    late = {"at random": files[::7] + files[3::49], "in 8 new classes": files[-800:]}
    cbir.index(source, scratch / "store")
    fresh, reranked = score(), score(rerank=True)
    with (
        mock.patch.object(preparing, "LASTING_IMAGES", 1000),
        mock.patch.object(view_updates, "LASTING_IMAGES", 1000),
    ):
        for name, paths in late.items():
            cbir.index(source, scratch / "store", exclude=[str(path) for path in paths], refit=True)
            cbir.index(source, scratch / "store", clear_patterns=True)
            (fit,) = cbir.open_store(scratch / "store").info()["fits"]
            assert fit["changed"] == len(paths)
            share = fit["changed"] / fit["images"]
            yield loss(
                f"mAP on corel5k, {share:.0%} added {name} since the fit, against a fresh fit",
                score(),
                fresh,
            )
        cbir.compact(scratch / "store", refit=True)
    with mock.patch.object(graph, "MOST_EXACT_IMAGES", 1000):
        yield loss(
            "Its re-ranked mAP on an approximate graph, against the exact",
            score(rerank=True, workers=0),
            reranked,
        )

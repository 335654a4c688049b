"""Index runs on files that do not exist: STORE COUNT make|plan|update|feed.

Listing, planning, the driver's loop and committing are real. Reading and describing are made up,
so there are no segments, and no view is built.
"""

import pickle
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from cbir_tasks.files.columns import conform, put
from cbir_tasks.files.storage import new_name
from cbir_tasks.images.limits import DECODER_VERSION
from cbir_tasks.indexing import computing
from cbir_tasks.indexing.job import run_index
from cbir_tasks.indexing.options import IndexOptions
from cbir_tasks.indexing.task import Done
from cbir_tasks.runtime import cluster
from cbir_tasks.sources import folder
from cbir_tasks.store.catalog import CATALOG
from cbir_tasks.store.manifest import Segment, StoredFeature
from cbir_tasks.store.receipts import Receipt

from .harness import Stopwatch

_WORKERS = """
import asyncio, logging, os, sys, dask
from distributed import Scheduler, Worker

async def main():
    quiet = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(port=0, **quiet) as scheduler:
        for _ in range(200):
            await Worker(scheduler.address, nthreads=1, memory_limit=0, **quiet)
        print(scheduler.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)
        os._exit(0)  # Closing them in order can hang.

# Two hundred workers in one process would spend all of it on watching themselves.
dask.config.set({
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.memory.monitor-interval": "1h",
    "distributed.worker.profile.enabled": False,
})
logging.disable()
asyncio.run(main())
"""


def files(count, night):
    """On later nights, 1 file in 200 has another name and 1 in 200 has been edited."""
    for n in range(count):
        name = f"IMG_{n:08}{'_b' * (night and n % 200 == 0)}.jpg"
        edited = night * (n % 200 == 1)
        path = f"archive/{n * 7919 % 25 + 2000}/album-{n // 500:05}/{name}"
        yield path, 100_000 + n + count * edited, 1_700_000_000 * 10**9 + n + edited, None


def describe(task, listed):
    """A partition's receipt, in which a file's content follows from its size."""
    count, factors = len(listed), np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
    hashes = pa.py_buffer(listed["size"].to_numpy().astype(np.uint64)[:, None] * factors)
    rows = put(
        conform(listed, CATALOG),
        "content",
        pa.Array.from_buffers(pa.binary(16), count, [None, hashes]),
    )
    for name in ("width", "height"):
        rows = put(rows, name, pa.array(np.full(count, 4000, np.int32)))
    rows = put(rows, "decoder", pa.array(np.full(count, DECODER_VERSION, np.int16)))
    features = {}
    for feature in task.features:
        rows = put(rows, feature.fingerprint, pa.array(np.arange(count)))
        segments = [Segment(name=new_name(), rows=count, checksum="")]
        features[feature.fingerprint] = StoredFeature(
            descriptor="made up", shape=(1, 1), segments=segments
        )
    return Done(Receipt(f"work/{new_name()}.parquet", rows, features, ""), count, [])


def sleep_and_answer(_version, _guest, _job, shared, item):
    """In place of a worker's task. 200 such workers could take 400,000 images a second."""
    listed = pickle.loads(item)
    time.sleep(len(listed) / 2000)
    return "", pickle.dumps((None, describe(pickle.loads(shared)[1], listed)))


@contextmanager
def stand_in_workers():
    words = sys.executable, "-c", _WORKERS
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        cluster.entry_point = lambda: sleep_and_answer
        yield child.stdout.readline().strip()


def run(store, count, night, where, **options):
    folder._walk = lambda *_: files(count, night)
    computing.compute_partition = describe
    with where:
        return run_index(["nowhere"], store, IndexOptions(**options), where)


def make(store, count):
    run(store, count, 0, cluster.Cluster(workers=0), partition_size=20_000)


def plan(store, count):
    start = time.perf_counter()
    assert run(store, count, 1, cluster.Cluster(), dry_run=True)["to_read"] == count // 100
    print(time.perf_counter() - start)


def update(store, count):
    summary = run(store, count, 1, cluster.Cluster(workers=0))
    assert summary["moved"] == summary["changed"] == count // 200


def feed(store, count):
    with stand_in_workers() as address:
        run(store, count, 0, cluster.Cluster(address, monitor=(watch := Stopwatch())))
    print(count / watch.seconds["compute"])


if __name__ == "__main__":
    {"make": make, "plan": plan, "update": update, "feed": feed}[sys.argv[3]](
        sys.argv[1], int(sys.argv[2])
    )

"""Make a catalog of files that do not exist, or plan a run on it: STORE COUNT make|plan."""

import sys
import time

import numpy as np
import pyarrow as pa

import cbir_tasks as cbir
from cbir_tasks.files.storage import open_files
from cbir_tasks.indexing.options import IndexOptions, intended
from cbir_tasks.sources import folder
from cbir_tasks.sources.source import tabulate
from cbir_tasks.store.catalog import CATALOG
from cbir_tasks.store.commits import commit, mark
from cbir_tasks.store.manifest import Manifest
from cbir_tasks.store.revising import Revision


def files(count, night):
    """On later nights, 1 file in 200 has another name and 1 in 200 another time."""
    for n in range(count):
        name = f"IMG_{n:08}{'_b' * (night and n % 200 == 0)}.jpg"
        moment = 1_700_000_000 * 10**9 + n + night * (n % 200 == 1)
        yield (
            f"archive/{n * 7919 % 25 + 2000}/album-{n // 500:05}/{name}",
            100_000 + n,
            moment,
            None,
        )


def make(store, count):
    table = tabulate(files(count, 0)).sort_by("path")
    manifest, features = intended(Manifest(), IndexOptions())
    contents = pa.py_buffer(np.random.default_rng(0).bytes(16 * count))
    columns = {
        "content": pa.Array.from_buffers(pa.binary(16), count, [None, contents]),
        **dict.fromkeys(("width", "height"), pa.array(np.full(count, 4000, np.int32))),
        **{name: pa.nulls(count, CATALOG.field(name).type) for name in ("reason", "retry")},
        **{key: pa.array(np.arange(count)) for key in features},
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    mark(place := open_files(store))
    revision = Revision(place, manifest)
    revision.add_columns(dict.fromkeys(features, pa.int64()))
    revision.replace(table[:0], table.append_column("id", pa.array(revision.new_ids(count))))
    commit(place, revision.finish(manifest), "index")


def plan(store, count):
    folder._walk = lambda *_: files(count, 1)
    start = time.perf_counter()
    assert cbir.index("nowhere", store, dry_run=True)["to_read"] == count // 100
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"make": make, "plan": plan}[sys.argv[3]](sys.argv[1], int(sys.argv[2]))

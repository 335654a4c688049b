"""Index runs on a local disk, as whole commands."""

import itertools
import shutil
import sys

import cbir_tasks as cbir
from cbir_tasks.runtime.threads import cores

from .harness import CBIR, command, faster, peak_bytes, seconds, under, within
from .inputs import crops, index_plainly, real_photos

_BARE_LISTING = """
import os, sys
def walk(folder):
    for entry in os.scandir(folder):
        walk(entry.path) if entry.is_dir() else entry.stat()
walk(sys.argv[1])
"""


def bench_first_run(scratch):
    photos, stores = (
        crops(scratch / "photos", 20_000),
        (scratch / str(n) for n in itertools.count()),
    )

    def index(*options):
        return lambda: command(CBIR, "index", photos, next(stores), "--recipe", "tiles", *options)

    cbir.index(photos / "0000", scratch / "compile", "tiles")
    ours, one, two = seconds(index(), index("--workers", 1), index("--workers", 2), repeat=1)
    (theirs,) = seconds(lambda: index_plainly(photos, cores()), repeat=1)
    yield faster("`tiles` on 20,000 images, against the baseline on a pool", ours, theirs, 8)
    yield faster("The same on two workers, against one", two, one, 1.8)


def bench_mixed_sizes(scratch):
    photos = real_photos(scratch / "photos", 20_000)
    cbir.index(photos / "0", scratch / "compile", "tiles")
    times = seconds(
        lambda: command(CBIR, "index", photos, scratch / "store", "--recipe", "tiles"),
        lambda: index_plainly(photos, cores()),
        repeat=1,
    )
    yield faster("`tiles` on 20,000 photos of mixed sizes, against the baseline", *times, 10)


def bench_updates(scratch):
    photos, store = crops(scratch / "photos", 100_000, (48, 32)), scratch / "store"
    cbir.index(photos, store)
    unchanged, floor = seconds(
        lambda: command(CBIR, "index", photos, store),
        lambda: command(sys.executable, "-c", _BARE_LISTING, photos),
        repeat=7,
    )
    assert cbir.open_store(store).snapshot == 1
    yield within("No change in 100,000 files, against a bare listing", unchanged, floor, 3)
    times = []
    for seed in range(1, 4):
        crops(photos, 100, seed=seed)
        times += seconds(lambda: command(CBIR, "index", photos, store), repeat=1)
    yield within("100 new files among them, against no change", min(times), unchanged, 4)


def bench_planning(scratch):
    times, peaks = {}, {}
    for count in (100_000, 2_000_000):
        shutil.rmtree(store := scratch / "store", ignore_errors=True)
        words = sys.executable, "-m", "benchmarks.synthetic_run", store, count
        command(*words, "make")
        peaks[count] = peak_bytes(*words, "plan")
        times[count] = min(float(command(*words, "plan")) for _ in range(2))
    yield under("Planning 2,000,000 files, 1% of them new or changed", peaks[2_000_000], 1e9)
    yield within(
        "Its time, against 20 times that of 100,000", times[2_000_000], 20 * times[100_000], 1.25
    )

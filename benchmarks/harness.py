"""What every benchmark shares: the data, the clock, and the row that it reports."""

import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy  # noqa: F401 - it loads the OpenBLAS that is asked below
import psutil
from threadpoolctl import threadpool_info

from cbir_tasks import Monitor
from cbir_tasks.runtime.threads import cores

DATA = Path(os.environ.get("CBIR_DATA", "../shared/data")).resolve()
CBIR = str(Path(sys.executable).with_name("cbir"))

TABLE_IMPORTS = "import click, pyarrow.compute, pyarrow.parquet, pydantic.main"
ALL_IMPORTS = f"{TABLE_IMPORTS}, cv2, numba, numpy, PIL.Image, simplejpeg, xxhash"
"""The floors of a command that reads only tables, and of one that also decodes or searches."""


def _numpy_blas():
    pools = (each for each in threadpool_info() if each["internal_api"] == "openblas")
    return [each for each in pools if "numpy" in each["filepath"]]


# FAISS brings an older OpenBLAS, which takes a new CPU for a very old one and is then far slower.
for _library in _numpy_blas():
    os.environ.setdefault("OPENBLAS_CORETYPE", _library["architecture"])


def check_threads():
    """A limit that outlived its benchmark would slow the peers of the next."""
    assert all(each["num_threads"] >= cores() for each in _numpy_blas()), "BLAS lacks threads."


@dataclass
class Row:
    work: str
    ours: str
    peer: str
    result: str
    target: str
    met: bool


def has_vnni():
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return features.get("avx512vnni") or features.get("avxvnni")


def machine():
    from llvmlite.binding import get_host_cpu_name

    processor = f"{get_host_cpu_name()} {'with' if has_vnni() else 'without'} VNNI"
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"{cores()} cores of a {processor}, {memory}, Python {platform.python_version()}"


def seconds(*works, repeat=3, clock=time.perf_counter):
    """The best time of each function. They take turns, so that drift hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeat):
        for number, work in enumerate(works):
            start = clock()
            work()
            best[number] = min(best[number], clock() - start)
    return best


def faiss_seconds(work, repeat=3):
    """FAISS's time at its best number of threads, which for a single query is often one."""
    import faiss

    times = []
    for threads in sorted({1, cores()}):
        faiss.omp_set_num_threads(threads)
        times += seconds(work, repeat=repeat)
    time.sleep(1)  # Its idle threads spin for a while, and would slow what is timed next.
    return min(times)


def command(*words):
    """Run a program to its end, and return its standard output."""
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr}")
    return done.stdout


def python(*words):
    """A function that runs this code in a new Python."""
    return lambda: command(sys.executable, "-c", *words)


def shell(*words):
    """A function that runs this command of cbir."""
    return lambda: command(CBIR, *words)


def duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"


def faster(work, ours, peer, target):
    """A row for "at least `target` times the peer's rate", from two times in seconds."""
    ratio = peer / ours
    return Row(
        work, duration(ours), duration(peer), f"{ratio:.2f}x as fast", f"{target}x", ratio >= target
    )


def within(work, ours, floor, target):
    """A row for "at most `target` times the floor's time"."""
    ratio = ours / floor
    result = f"{ratio:.2f}x the time"
    return Row(work, duration(ours), duration(floor), result, f"within {target}x", ratio <= target)


def near(work, ours, floor, repeat=2):
    """A row for "at most twice the floor's time", from two functions."""
    return within(work, *seconds(ours, floor, repeat=repeat), 2)


_PEAK = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def peak_bytes(*words):
    """The most memory that a program, or any one process that it waited for, held."""
    # A child inherits the peak of the process that starts it, so a small one must.
    return int(command(sys.executable, "-S", "-c", _PEAK, *words))


def under(work, used, limit):
    """A row for "at most `limit` bytes"."""
    return Row(work, f"{used / 1e6:,.0f} MB", "", "", f"under {limit / 1e6:,.0f} MB", used < limit)


class Stopwatch(Monitor):
    """It times each stage of a job."""

    def __init__(self):
        self.seconds = {}

    def stage(self, name, work):
        results = []
        (self.seconds[name],) = seconds(lambda: results.append(work()), repeat=1)
        return results[0]

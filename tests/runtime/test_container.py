"""Workers and threads are counted within a container's limits."""

import math

import psutil
import pytest
from dask.system import CPU_COUNT

from cbir_tasks.runtime import threads
from cbir_tasks.runtime.cluster import Cluster
from cbir_tasks.runtime.container import cpu_limit, memory_limit

MIB, ALL = 2**20, psutil.virtual_memory().total
VERSION_1 = "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n3:cpuset:/\n0::/\n"
CASES = {
    "Kubernetes": ("0::/\n", {"cpu.max": "150000 100000", "memory.max": 64 * MIB}, 1.5, 64 * MIB),
    "no limit": ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, ALL),
    "a step of a batch job": (
        "0::/job:7/step\n",
        {
            "job:7/cpu.max": "200000 100000",
            "job:7/memory.high": 32 * MIB,
            "job:7/step/cpu.max": "400000 100000",
            "job:7/step/memory.max": 48 * MIB,
            "job:8/memory.max": MIB,
        },
        2,
        32 * MIB,
    ),
    "Docker, which mounts a container's own group as the root": (
        VERSION_1,
        {
            "cpu/cpu.cfs_quota_us": 25000,
            "cpu/cpu.cfs_period_us": 50000,
            "memory/memory.limit_in_bytes": 16 * MIB,
        },
        0.5,
        16 * MIB,
    ),
    "no limit in version 1": (
        VERSION_1,
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
        },
        math.inf,
        ALL,
    ),
    "no cgroups": (None, {}, math.inf, ALL),
}


@pytest.mark.parametrize(("groups", "files", "cores", "memory"), CASES.values(), ids=CASES)
def test_the_tightest_limit_holds(tmp_path, groups, files, cores, memory):
    contents = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (cpu_limit(str(tmp_path)), memory_limit(str(tmp_path))) == (cores, memory)


def test_dask_counts_no_fewer_cores_here():
    assert 1 <= threads.cores() <= CPU_COUNT


@pytest.mark.parametrize(
    ("quota", "gibibytes", "cores", "workers"),
    [(2.5, 64, 3, 3), (0.1, 64, 1, 1), (math.inf, 4, 64, 4), (8, 0.25, 8, 1)],
)
def test_workers_fit_the_cores_and_the_memory(monkeypatch, quota, gibibytes, cores, workers):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "cpu_limit", lambda: quota)
    monkeypatch.setattr(threads, "memory_limit", lambda: gibibytes * 2**30)
    assert (threads.cores(), Cluster().width(), Cluster(workers=9).width()) == (cores, workers, 9)

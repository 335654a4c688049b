"""Index on SLURM, with dask-jobqueue: python slurm.py SOURCE STORE

Nodes need this Python environment, and must see SOURCE and STORE under the same names.
"""

import sys
from pathlib import Path
from typing import Any

from dask_jobqueue import SLURMCluster
from distributed import Client

import cbir_tasks as cbir

JOB: dict[str, Any] = {
    "queue": "batch",
    "cores": 16,
    "processes": 16,  # One thread each: a file that kills a worker then costs one partition.
    "memory": "32GB",
    "walltime": "01:00:00",
    # Workers retire before SLURM kills them.
    "worker_extra_args": ["--lifetime", "55m", "--lifetime-stagger", "2m"],
    "job_script_prologue": [
        'export CBIR_CACHE="${TMPDIR:-/tmp}/cbir-$USER"',
        "export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=67108864",
    ],
}


def main(source: str, store: str) -> None:
    # `security` makes TLS keys for this run. They reach the nodes through a shared folder.
    keys = Path.home() / ".cbir-keys"
    keys.mkdir(mode=0o700, exist_ok=True)
    with (
        SLURMCluster(**JOB, security=True, shared_temp_directory=str(keys)) as cluster,
        Client(cluster) as client,
    ):
        cluster.adapt(minimum_jobs=1, maximum_jobs=8)
        print(cbir.index(source, store, client=client))


if __name__ == "__main__":
    main(*sys.argv[1:])

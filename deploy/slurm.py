"""Index on SLURM, with dask-jobqueue: python slurm.py SOURCE STORE

Nodes need this Python environment, and must see SOURCE and STORE under the same names.
"""

import sys
from pathlib import Path
from typing import Any

from dask_jobqueue import SLURMCluster
from distributed import Client

import cbir_tasks as cbir
from cbir_tasks.runtime.tls import Security

MOST_JOBS = 128
JOB: dict[str, Any] = {
    "queue": "batch",
    # dask-jobqueue replaces a job that has ended only if it held a single worker. And with one
    # thread, a file that kills a worker costs one partition.
    "cores": 1,
    "processes": 1,
    "memory": "4GB",
    "walltime": "01:00:00",
    "worker_extra_args": [
        *("--lifetime", "55m", "--lifetime-stagger", "2m"),  # Retire before SLURM kills the job.
        *("--dashboard-address", "127.0.0.1:0"),
    ],
    "job_script_prologue": [
        'export CBIR_CACHE="${TMPDIR:-/tmp}/cbir-$USER"',
        # A worker has nothing to spill, so one that paused for memory would never resume.
        "export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False",
    ],
}


def slurm_cluster() -> SLURMCluster:
    """A cluster that keeps as many jobs as its work needs."""
    # The TLS keys are made for this run. They reach the nodes through a shared folder.
    keys = Path.home() / ".cbir-keys"
    keys.mkdir(mode=0o700, exist_ok=True)
    cluster = SLURMCluster(
        **JOB,
        security=Security.temporary(),
        shared_temp_directory=str(keys),
        scheduler_options={"dashboard_address": "127.0.0.1:0"},  # Its pages have no password.
    )
    cluster.adapt(minimum_jobs=1, maximum_jobs=MOST_JOBS)
    return cluster


def main(source: str, store: str) -> None:
    with slurm_cluster() as cluster, Client(cluster) as client:
        print(cbir.index(source, store, client=client))


if __name__ == "__main__":
    main(*sys.argv[1:])

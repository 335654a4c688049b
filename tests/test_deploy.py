"""The files of deploy/, as far as they can be checked without a container engine or SLURM.

test_flows.py runs prefect.yaml.
"""

import json
import os
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cbir_tasks
from tests.conftest import missing, program
from tests.support.servers import running, write_images

DEPLOY = Path(__file__).parent.parent / "deploy"
SECRETS = {"MINIO_USER": "user", "MINIO_PASSWORD": "password", "PREFECT_LOGIN": "me:password"}


def run(*command, **env):
    env = {name: value for name, value in os.environ.items() if name not in SECRETS} | env
    return subprocess.run(command, cwd=DEPLOY, env=env, capture_output=True, text=True)


def compose(**env):
    command = program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"
    return run(*command, **env)


def test_the_dockerfile_is_clean_and_copies_what_exists():
    done = run(program("hadolint"), "Dockerfile", "Dockerfile.minio")
    assert done.returncode == 0, done.stdout
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    assert ["USER", "10001"] in lines
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for name in (name for line in lines if line[:1] == ["COPY"] for name in line[1:-1]):
        assert (DEPLOY.parent / name).exists() and f"!{name}" in allowed


def test_every_dependency_is_pinned_to_a_version_that_it_accepts():
    lines = (DEPLOY / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    tested = [line for name in extras.keys() - {"neural", "onnx-gpu"} for line in extras[name]]
    for wanted in map(Requirement, project["dependencies"] + tested):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_compose_publishes_only_on_loopback():
    done = compose(**SECRETS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert "ports" not in services["dask-scheduler"]
    assert services["dask-worker"]["image"] == f"cbir:{cbir_tasks.__version__}"


def test_compose_builds_each_image_once_and_pulls_none():
    services = json.loads(compose(**SECRETS).stdout)["services"]
    builders = {name: service for name, service in services.items() if "build" in service}
    tags = [service.get("image", name) for name, service in builders.items()]
    assert len(set(tags)) == len(tags)
    for service in builders.values():
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    for service in (service for service in services.values() if "image" in service):
        assert service["image"] in tags and service["pull_policy"] in ("build", "never")


@pytest.mark.parametrize("lacking", SECRETS)
def test_compose_has_no_default_password(lacking):
    done = compose(**{name: value for name, value in SECRETS.items() if name != lacking})
    assert done.returncode and lacking in done.stderr


def test_the_kubernetes_file_fits_the_schema():
    done = run(program("kubernetes-validate"), "--strict", "kubernetes.yaml")
    assert done.returncode == 0 and "passed" in done.stdout, done.stdout + done.stderr


def test_a_nightly_job_ends_before_the_next_is_due():
    spec = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]
    assert spec["schedule"].endswith(" * * *")
    assert 0 < spec["jobTemplate"]["spec"]["activeDeadlineSeconds"] < 24 * 3600


# These stand in for SLURM. A job is a process group, and its number is the group's.
SLURM = {
    "sbatch": 'cp "$1" job.$$; setsid bash job.$$ >log.$$ 2>&1 & echo $! | tee -a submitted',
    "scancel": 'grep -qx "$1" submitted && kill -9 -- "-$1"',
}
OUTLIVE = """
import os, runpy, sys
from distributed import Client
from tests.support.servers import family, listening, wait_for

example = runpy.run_path(sys.argv[1])
with example["slurm_cluster"]() as cluster, Client(cluster) as client:
    first = wait_for(client.nthreads, "a worker")
    # This is what a worker does at the end of its lifetime.
    client.run(lambda dask_worker: dask_worker.loop.add_callback(dask_worker.close_gracefully))
    wait_for(lambda: client.nthreads().keys() - first.keys(), "a second job")
    job = int(open("submitted").read().split()[-1])
    assert listening(family(os.getpid()) + family(job)) == {"127.0.0.1"}
    print("added", example["cbir"].index("photos", "store", "tiles", client=client)["added"])
"""


def test_the_slurm_example_replaces_a_job_whose_lifetime_is_over(tmp_path):
    if not find_spec("dask_jobqueue"):
        missing("dask-jobqueue")
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    write_images(tmp_path / "photos", classes=1)
    (tmp_path / "tests").symlink_to(DEPLOY.parent / "tests")
    env = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "DASK_JOBQUEUE__SLURM__INTERFACE": "lo",
        "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "100ms",
        "DASK_DISTRIBUTED__ADAPTIVE__TARGET_DURATION": "1h",  # One job at a time is enough.
    }
    log = tmp_path / "driver.log"
    with running([sys.executable, "-c", OUTLIVE, DEPLOY / "slurm.py"], log, env) as driver:
        assert driver.wait() == 0, log.read_text()
    assert "added 4" in log.read_text()
    script = next(tmp_path.glob("job.*")).read_text()
    assert "#SBATCH -p batch" in script and "--nthreads 1" in script and "tls://" in script

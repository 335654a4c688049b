"""The files of deploy/, as far as they can be checked without a container engine or SLURM.

test_flows.py runs prefect.yaml.
"""

import json
import os
import runpy
import subprocess
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cbir_tasks
from tests.conftest import missing, program

DEPLOY = Path(__file__).parent.parent / "deploy"
SECRETS = {"MINIO_USER": "user", "MINIO_PASSWORD": "password", "PREFECT_LOGIN": "me:password"}


def run(*command, **env):
    env = {name: value for name, value in os.environ.items() if name not in SECRETS} | env
    return subprocess.run(command, cwd=DEPLOY, env=env, capture_output=True, text=True)


def compose(**env):
    command = program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"
    return run(*command, **env)


def test_the_dockerfile_is_clean_and_copies_what_exists():
    done = run(program("hadolint"), "Dockerfile")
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
    for wanted in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_compose_publishes_only_on_loopback():
    done = compose(**SECRETS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert "ports" not in services["dask-scheduler"]
    assert services["dask-worker"]["image"] == f"cbir:{cbir_tasks.__version__}"


@pytest.mark.parametrize("lacking", SECRETS)
def test_compose_has_no_default_password(lacking):
    done = compose(**{name: value for name, value in SECRETS.items() if name != lacking})
    assert done.returncode and lacking in done.stderr


def test_the_kubernetes_file_fits_the_schema():
    done = run(program("kubernetes-validate"), "--strict", "kubernetes.yaml")
    assert done.returncode == 0 and "passed" in done.stdout, done.stdout + done.stderr


def test_the_slurm_example_makes_a_job_script():
    if not find_spec("dask_jobqueue"):
        missing("dask-jobqueue")
    from dask_jobqueue.slurm import SLURMJob

    options = runpy.run_path(str(DEPLOY / "slurm.py"))["JOB"]
    script = SLURMJob("tls://127.0.0.1:8786", name="job", **options).job_script()
    assert "#SBATCH -p batch" in script and "--nthreads 1" in script

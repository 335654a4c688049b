"""The flows on a Prefect server, and `cbir run` on its own."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

import cbir_tasks as cbir
from cbir_flows import evaluate_flow, index_flow, pipeline_flow
from cbir_flows.stages import FlowMonitor
from tests.conftest import complaints
from tests.support.servers import (
    alive,
    dask_scheduler,
    family,
    free_port,
    listening,
    prefect_server,
    running,
    wait_for,
    write_images,
)

CBIR = [sys.executable, "-m", "cbir_cli"]
RECIPES = ["tiles-color"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("prefect")
    with prefect_server(home) as url:
        yield url, home


@pytest.fixture
def api(server):
    from prefect import get_client, settings

    with (
        settings.temporary_settings({settings.PREFECT_API_URL: server[0]}),
        get_client(sync_client=True) as client,
    ):
        yield client


@pytest.fixture
def places(tmp_path):
    return str(write_images(tmp_path / "photos")), str(tmp_path / "store")


def of_run(api, kind, state):
    """A run's task runs or artifacts."""
    body = {"flow_runs": {"id": {"any_": [str(state.state_details.flow_run_id)]}}}
    return api.request("POST", f"/{kind}/filter", json=body).json()


def command(*arguments, cwd, **env):
    return subprocess.run(
        [*CBIR, *arguments], cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )


def test_stages_are_task_runs_with_progress_and_summaries(api, places, tmp_path):
    out = str(tmp_path / "out")
    state = pipeline_flow(*places, RECIPES, out=out, keep_days=30, return_state=True)
    summary = json.loads(json.dumps(state.result()))
    assert summary["index"]["added"] == 12 and Path(summary["report"]).exists()
    stages = {"list", "plan", "compute", "commit", "compact", "rank tiles-color", "write report"}

    def done():
        return {
            r["name"] for r in of_run(api, "task_runs", state) if r["state_name"] == "Completed"
        }

    wait_for(lambda: done() >= stages, "the task runs")
    artifacts = of_run(api, "artifacts", state)
    assert {"cbir-index", "cbir-evaluation"} <= {a["key"] for a in artifacts}
    assert {a["data"] for a in artifacts if a["type"] == "progress"} == {100}


def test_the_summary_shows_examples_as_text(api):
    from prefect import flow
    from prefect.logging.handlers import APILogWorker

    @flow
    def summarize(examples):
        FlowMonitor().finished("index", {"added": 1, "moved": 1, "examples": examples})

    counts = "| added | moved |\n| ---: | ---: |\n| 1 | 1 |\n"
    assert of_run(api, "artifacts", summarize([], return_state=True))[0]["data"] == counts
    examples = [
        {"path": "![a](b)|\n<i>.jpg", "change": "added", "before": None},
        {"path": "new.jpg", "change": "moved", "before": "*old*.jpg"},
    ]
    assert of_run(api, "artifacts", summarize(examples, return_state=True))[0]["data"] == (
        f"{counts}\n| path | change | before |\n| --- | --- | --- |\n"
        "| !\\[a\\](b)\\| &lt;i&gt;.jpg | added |  |\n"
        "| new.jpg | moved | \\*old\\*.jpg |\n"
        "\n`cbir changes STORE` lists all changes.\n"
    )
    APILogWorker.drain_all()
    assert [log.message for log in api.read_logs()].count("added 1, moved 1") == 2


def test_subflows_take_options_and_a_client(api, places):
    from distributed import Client
    from prefect import flow

    @flow
    def mine(client):
        counts = index_flow(*places, RECIPES, exclude="class2", client=client)
        return counts, evaluate_flow(places[1], measures=["mAP"])

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with Client(n_workers=1, protocol="tcp://", set_as_default=False, **local) as client:
        counts, rows = mine(client)
    assert counts["added"] == rows[0]["queries"] == 8


@pytest.mark.parametrize(
    ("options", "added"),
    [({}, 12), ({"options": {"include": ["class1/*"]}}, 4)],
)
def test_a_deployment_takes_options(api, places, options, added):
    from prefect.flow_engine import run_flow
    from prefect.flows import load_flow_from_entrypoint
    from prefect.types.entrypoint import EntrypointType

    parameters = {"source": places[0], "store": places[1], "recipes": RECIPES, **options}
    deployment = index_flow.to_deployment(
        f"of-{added}", parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH
    )
    run = api.create_flow_run_from_deployment(deployment.apply())
    assert run_flow(load_flow_from_entrypoint(deployment.entrypoint), run)["added"] == added


def test_prefect_yaml_deploys_and_a_worker_runs_it(api, server, places, tmp_path):
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    api.create_work_pool(WorkPoolCreate(name="cbir", type="process", base_job_template=template))
    shutil.copy(Path(__file__).parents[2] / "deploy/prefect.yaml", tmp_path)
    env = {"PREFECT_API_URL": server[0], "CBIR_SOURCE": places[0], "CBIR_STORE": places[1]}

    def prefect(words):
        with running([sys.executable, "-m", "prefect", *words.split()], tmp_path / "log", env) as p:
            assert p.wait(240) == 0, (tmp_path / "log").read_text()

    with dask_scheduler(tmp_path / "dask") as cluster:
        cluster.worker("only")
        env["CBIR_SCHEDULER"] = cluster.file
        prefect("--no-prompt deploy --all")
        deployment = api.read_deployment_by_name("cbir-pipeline/nightly")
        run = api.create_flow_run_from_deployment(deployment.id, parameters={"recipes": RECIPES})
        prefect("worker start --pool cbir --type process --run-once")
    assert api.read_flow_run(run.id).state.is_completed(), (tmp_path / "log").read_text()
    assert len(cbir.open_store(places[1])) == 12


def test_only_passing_faults_are_retried(api):
    from prefect import flow

    @flow
    def attempts(fault):
        tries = []

        def work():
            tries.append(1)
            if len(tries) == 1:
                raise OSError(fault, os.strerror(fault))

        FlowMonitor().stage("a {stage}", work)
        return len(tries)

    assert attempts(errno.EIO) == 2
    with pytest.raises(PermissionError):
        attempts(errno.EACCES)


def test_a_floor_fails_the_run_after_the_commit(api, places):
    with pytest.raises(cbir.CbirError, match=r"P@10 of tiles-color is 0\.\d+, below 0\.9"):
        pipeline_flow(*places, RECIPES, floors={"p@10": 0.9})
    assert len(cbir.open_store(places[1])) == 12


class Refusing(fsspec.AbstractFileSystem):
    """Quotes the whole URL in its errors, as HTTP clients do."""

    protocol = "refusing"

    def ls(self, path, **_):
        raise PermissionError(f"no access to refusing://{path}")


def test_no_credential_reaches_the_database(api, server, places):
    from prefect.logging.handlers import APILogWorker

    secret = "hunter" + "2"  # Tracebacks quote this file.
    fsspec.register_implementation("refusing", Refusing, clobber=True)
    for source in (f"refusing://me:{secret}@host/a?sig={secret}", f"s3://a/b?secret={secret}"):
        for flow in (index_flow, index_flow.with_options(name="renamed")):
            with pytest.raises(cbir.CbirError):
                flow(source, places[1])
    APILogWorker.drain_all()
    database = b"".join(file.read_bytes() for file in server[1].glob("prefect.db*"))
    assert b"refusing://me@host/a" in database
    assert secret.encode() not in database


def test_commands_use_the_api_of_a_profile(api, server, places, tmp_path):
    (tmp_path / "profiles.toml").write_text(
        f'active = "work"\n[profiles.work]\nPREFECT_API_URL = "{server[0]}"\n'
    )
    done = command("index", *places, "--recipe", *RECIPES, cwd=tmp_path, PREFECT_HOME=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert places[1] in [run.parameters.get("store") for run in api.read_flow_runs()]


def test_run_indexes_an_unlabelled_folder(server, places, tmp_path):
    flat = shutil.copytree(Path(places[0], "class0"), tmp_path / "flat")
    done = command(
        "run", flat, "--recipe", *RECIPES, "--workers", "0", cwd=tmp_path, PREFECT_API_URL=server[0]
    )
    assert done.returncode == 0, done.stderr
    assert "4 added" in done.stdout and "cbir evaluate flat.cbir --labels" in done.stdout


@pytest.mark.parametrize("fault", ["recipe", "api"])
def test_run_tells_of_a_fault_in_two_lines(server, places, tmp_path, fault):
    url = server[0] if fault == "recipe" else f"http://127.0.0.1:{free_port()}/api"
    done = command(
        "run", places[0], "--recipe", "tils", "--json", cwd=tmp_path, PREFECT_API_URL=url
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert len(complaints(done)) <= 2, done.stderr
    assert ("Did you mean" if fault == "recipe" else "Cannot reach") in done.stderr


def test_run_needs_nothing_and_ctrl_c_leaves_nothing(tmp_path):
    arguments = ["run", "--recipe", "tiles", "--workers", "1", "--json"]
    with running([*CBIR, *arguments], tmp_path / "log") as run:

        def has_worker():  # Workers are forked from a server, whose command line they keep.
            return sum("forkserver" in str(each.cmdline()) for each in family(run.pid)) > 1

        wait_for(lambda: run.poll() or has_worker(), "a worker")
        processes = family(run.pid)
        assert listening(processes) == {"127.0.0.1"}
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) == 130
    wait_for(lambda: not alive(processes), "its processes to end", 30)
    log = (tmp_path / "log").read_text()
    assert "Traceback" not in log and log.splitlines()[-1].startswith("Error: Interrupted"), log

    done = command(*arguments, cwd=tmp_path)
    assert "only a sample" in done.stderr and "Traceback" not in done.stderr
    summary = json.loads(done.stdout)
    assert summary["evaluation"][0]["mAP"] > 0.5 and Path(summary["report"]).exists()

"""A `dask scheduler` and `dask worker` processes, over TLS, that share only S3 with the driver."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import dask
import distributed
import pytest

import cbir_tasks as cbir
from tests.conftest import program
from tests.support.servers import (
    dask_scheduler,
    family,
    listening,
    signed_in_minio,
    wait_for,
    write_images,
)

RECIPE = "tiles-color"
_CONNECT = "distributed.comm.timeouts.connect"
MINE = """
import cbir_tasks

@cbir_tasks.descriptor("mean_color")
def mean_color(tile):
    return tile.rgb.mean(axis=(0, 1))
"""
MY_RECIPE = 'name = "mine"\n[[groups]]\ndescriptors = [{name="mean_color"}]\n'


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with signed_in_minio(tmp_path_factory.mktemp("s3"), program("minio")) as server:
        server.fs.mkdir("shared")
        yield server


@pytest.fixture(scope="module")
def photos(s3, tmp_path_factory):
    folder = write_images(tmp_path_factory.mktemp("photos"), classes=8, each=25)
    s3.fs.put(str(folder), "shared/photos", recursive=True)
    return s3.url("shared/photos")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Dask's configuration for TLS, in this process and as variables for others."""
    folder = tmp_path_factory.mktemp("tls")
    key, cert = str(folder / "key.pem"), str(folder / "cert.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=cbir"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    settings = {"distributed.comm.require-encryption": True, "distributed.comm.tls.ca-file": cert}
    for role in ("scheduler", "worker", "client"):
        settings[f"distributed.comm.tls.{role}.cert"] = cert
        settings[f"distributed.comm.tls.{role}.key"] = key
    variables = {
        "DASK_" + name.replace(".", "__").replace("-", "_").upper(): str(value)
        for name, value in settings.items()
    }
    return settings, variables


@pytest.fixture(scope="module")
def scheduler(s3, tls, tmp_path_factory):
    with dask_scheduler(tmp_path_factory.mktemp("dask"), tls[1], "tls") as scheduler:
        yield scheduler


@pytest.fixture
def cluster(scheduler, tls):
    """The scheduler, with no workers."""
    with (
        dask.config.set(tls[0]),
        distributed.Client(scheduler_file=scheduler.file, set_as_default=False) as client,
    ):
        scheduler.client = client
        with scheduler.stack:
            yield scheduler
        wait_for(lambda: not client.nthreads(), "the workers to leave")


@pytest.fixture
def store(s3):
    return s3.url(f"shared/{uuid.uuid4().hex}")


class Cues(cbir.Monitor):
    """Does something at the first note, and at the first progress of a named stage."""

    def __init__(self, **cues):
        self.cues = cues

    def note(self, text):
        if "no workers" in text:
            self.cues.pop("waiting", list)()

    @contextmanager
    def progress(self, name, total):
        yield lambda amount: self.cues.pop(name.split()[0], list)()


def same(found, expected):
    return [
        {name: pytest.approx(row[name]) for name in ("queries", "mAP", "P@10")} for row in expected
    ] == [{name: row[name] for name in ("queries", "mAP", "P@10")} for row in found]


def test_workers_come_late_and_are_killed_and_nothing_changes(cluster, photos, store, tmp_path):
    workers = []

    def replace():
        workers.append(cluster.worker(f"w{len(workers)}"))
        if len(workers) > 1:
            workers[-2].kill()

    cues = Cues(waiting=replace, Indexing=replace)
    summary = cbir.index(photos, store, RECIPE, scheduler=cluster.file, monitor=cues)
    assert (summary["added"], summary["skipped"], cues.cues) == (200, 0, {})
    assert cluster.client.scheduler.address.startswith("tls://")
    assert listening(family(cluster.process.pid) + family(workers[-1].pid)) == {"127.0.0.1"}

    cbir.index(photos, tmp_path / "local", RECIPE, workers=0)
    cues = Cues(Ranking=replace)
    plain = cbir.evaluate(store, client=cluster.client, monitor=cues)
    assert not cues.cues
    assert same(plain, cbir.evaluate(tmp_path / "local", workers=0))

    with pytest.MonkeyPatch.context() as patch:  # The cache would hand over the cluster's graph.
        patch.setenv("CBIR_CACHE", str(tmp_path / "cache"))
        expected = cbir.evaluate(tmp_path / "local", workers=0, rerank=True)
    address = cluster.client.scheduler.address
    assert same(cbir.evaluate(store, scheduler=address, rerank=True), expected)
    assert list((cluster.folder / "w2/cache/entries").glob("view-*"))


def test_a_users_own_descriptor_travels_to_workers(cluster, photos, s3, tls, tmp_path):
    cluster.worker("plain")
    (tmp_path / "plugin.py").write_text(MINE)
    (tmp_path / "mine.toml").write_text(MY_RECIPE)
    stores = [s3.url(f"shared/own-{n}") for n in range(2)]
    (tmp_path / "script.py").write_text(
        f"{MINE}\nimport json\nprint(json.dumps(["
        f"cbir_tasks.index({photos!r}, {stores[0]!r}, 'mine.toml', scheduler={cluster.file!r}),"
        f"cbir_tasks.index({photos!r}, 'local', 'mine.toml', workers=1)]))"
    )

    def run(*arguments, **env):
        env = os.environ | tls[1] | env
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert [summary["added"] for summary in run("script.py")] == [200, 200]
    command, rest = ["-m", "cbir_cli"], ["--scheduler", cluster.file, "--json"]
    index = ["index", photos, stores[1], "--recipe", "mine.toml"]
    assert run(*command, *index, *rest, CBIR_PLUGINS="plugin.py")["added"] == 200
    assert run(*command, "evaluate", stores[1], *rest, CBIR_PLUGINS="plugin.py")[0]["mAP"] > 0.5


def test_a_worker_that_cannot_see_is_an_error_and_skips_nothing(cluster, photos, store, tmp_path):
    cluster.worker("blind", {"AWS_SECRET_ACCESS_KEY": "wrong"})
    with pytest.raises(cbir.CbirError, match="cannot see the store"):
        cbir.index(photos, store, RECIPE, client=cluster.client)
    with pytest.raises(cbir.CbirError, match="cannot see the source"):
        cbir.index(photos, tmp_path / "store", RECIPE, client=cluster.client)
    for place in (store, tmp_path / "store"):
        summary = cbir.index(photos, place, RECIPE, workers=0)
        assert (summary["added"], summary["skipped"]) == (200, 0)
    with pytest.raises(cbir.CbirError, match=r"worker .* credentials"):
        cbir.evaluate(store, client=cluster.client)


def test_a_worker_with_other_code_is_refused(cluster, photos, store, tmp_path):
    copy = shutil.copytree(Path(cbir.__file__).parent, tmp_path / "cbir_tasks")
    (copy / "newer.py").write_text("NEW = True\n")
    cluster.worker("other", {"PYTHONPATH": str(tmp_path)})
    with pytest.raises(cbir.CbirError, match=r"has cbir version .* Install"):
        cbir.index(photos, store, RECIPE, client=cluster.client)


def test_a_scheduler_that_is_absent_or_lost(photos, store, tmp_path):
    with pytest.raises(cbir.CbirError, match="No scheduler file"):
        cbir.index(photos, store, RECIPE, scheduler=tmp_path / "scheduler.json")
    with dask_scheduler(tmp_path) as doomed, dask.config.set({_CONNECT: "3s"}):
        with pytest.raises(cbir.CbirError, match="Lost the Dask scheduler"):
            cues = Cues(waiting=doomed.process.kill)
            cbir.index(photos, store, RECIPE, scheduler=doomed.file, monitor=cues)
        with pytest.raises(cbir.CbirError, match="Cannot join"):
            cbir.index(photos, store, RECIPE, scheduler=doomed.file)


def test_a_client_without_the_certificates_is_told_so(scheduler, photos, store):
    with dask.config.set({_CONNECT: "2s"}), pytest.raises(cbir.CbirError, match="TLS"):
        cbir.index(photos, store, RECIPE, scheduler=scheduler.file)

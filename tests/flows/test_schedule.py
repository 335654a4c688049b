"""`cbir schedule` with nothing else running. CBIR_PROGRAM names another install's `cbir`."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest

import cbir_tasks as cbir
from tests.conftest import complaints
from tests.support.servers import (
    alive,
    family,
    free_port,
    listening,
    running,
    wait_for,
    write_images,
)

PROGRAM = os.environ.get("CBIR_PROGRAM")
CBIR = [PROGRAM] if PROGRAM else [sys.executable, "-m", "cbir_cli"]
LOGIN = ("me", "my own")

# A descriptor that holds a run for as long as the test wants.
GATED = """
import pathlib, time
import cbir_tasks

@cbir_tasks.descriptor("gated")
def gated(tile):
    while pathlib.Path({gate!r}).exists():
        pathlib.Path({gate!r} + "-reached").touch()
        time.sleep(0.1)
    return tile.rgb.mean(axis=(0, 1))
"""


@contextmanager
def scheduled(folder, port, *arguments):
    env = {"PREFECT_HOME": str(folder / "prefect"), "CBIR_PLUGINS": str(folder / "gated.py")}
    env["PREFECT_SERVER_API_AUTH_STRING"] = ":".join(LOGIN)
    command = [*CBIR, "schedule", "photos", "store", "--recipe", "gated.toml", "--port", port]
    with running([*command, *arguments], folder / "log", env) as process:

        def until(condition, what):
            def check():
                assert process.poll() is None, (folder / "log").read_text()
                return condition()

            return wait_for(check, what)

        yield process, until


def runs(port, state):
    body = {"flow_runs": {"state": {"type": {"any_": [state]}}}}
    with suppress(httpx.TransportError):
        url = f"http://127.0.0.1:{port}/api/flow_runs/filter"
        return httpx.post(url, json=body, auth=LOGIN, trust_env=False).raise_for_status().json()
    return []


def test_a_schedule_fires_never_overlaps_and_survives_a_kill(tmp_path):
    port, gate = free_port(), tmp_path / "gate"
    write_images(tmp_path / "photos")
    (tmp_path / "gated.py").write_text(GATED.format(gate=str(gate)))
    (tmp_path / "gated.toml").write_text(
        'name = "gated"\n[[groups]]\ndescriptors = [{name="gated"}]\n'
    )
    gate.touch()
    with scheduled(tmp_path, port, "--every", "5s") as (process, until):
        until((tmp_path / "gate-reached").exists, "the first run")
        before = len(runs(port, "CANCELLED"))
        until(lambda: len(runs(port, "CANCELLED")) > before, "a run to give way")
        assert len(runs(port, "RUNNING")) == 1
        processes = family(process.pid)
        assert listening(processes) == {"127.0.0.1"}
        page = httpx.get(f"http://127.0.0.1:{port}/ui-settings", trust_env=False)
        assert page.json()["api_url"] == f"http://127.0.0.1:{port}/api"
        assert not list((tmp_path / "prefect").glob("cbir-password-*"))
        process.kill()
    wait_for(lambda: not alive(processes), "its processes to end", 60)

    gate.unlink()
    again = ["--every", "5s", "--keep-days", "0", "--floor", "P@10=0.2"]
    with scheduled(tmp_path, port, *again) as (process, until):
        until(lambda: runs(port, "COMPLETED"), "a run after the restart")
        assert len(runs(port, "CRASHED")) == 1
        assert len(cbir.open_store(tmp_path / "store")) == 12

        second = subprocess.run(
            [*CBIR, "schedule", "photos", "store", "--every", "1h", "--port", str(free_port())],
            env=os.environ | {"CBIR_PLUGINS": "gated.py"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Another `cbir schedule`" in second.stderr

        # With classes of two, P@10 is at most 0.1.
        for file in (tmp_path / "photos").glob("*/[23].png"):
            file.unlink()
        failed = until(lambda: runs(port, "FAILED"), "a run under the floor")
        assert "below 0.2" in failed[0]["state"]["message"]
        info = cbir.open_store(tmp_path / "store").info()
        assert 1 not in [event["snapshot"] for event in info["snapshots"]]

        assert "BelowFloorError(" not in (tmp_path / "log").read_text()
        processes = family(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) in (0, 130)
    wait_for(lambda: not alive(processes), "its processes to end", 60)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["photos", "store"], "--cron or --every"),
        (["photos", "store", "--every", "5"], "with a unit"),
        (["photos", "store", "--cron", "nightly"], "'0 2 * * *'"),
        (["photos", "store", "--every", "1h", "--timezone", "Mars"], "time zone"),
        (["photos", "store", "--every", "1h", "--floor", "mAP=60"], "from 0 to 1"),
        (["absent", "store", "--every", "1h"], "not a folder"),
    ],
)
def test_what_would_fail_every_night_is_refused_at_once(tmp_path, arguments, words):
    write_images(tmp_path / "photos", 1, 1)
    done = subprocess.run(
        [*CBIR, "schedule", *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.returncode and words in done.stderr
    assert len(complaints(done)) <= 2

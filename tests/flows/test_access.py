"""The Prefect servers that cbir starts are for their owner alone, and end well."""

import json
import os
import re
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.conftest import program
from tests.flows.test_schedule import CBIR, GATED
from tests.support.servers import alive, family, free_port, running, wait_for, write_images
from tests.support.strangers import curl


class Schedule(NamedTuple):
    process: subprocess.Popen
    folder: Path
    origin: str
    password: str


@pytest.fixture(scope="module")
def schedule(tmp_path_factory):
    """A schedule with no set-up, in the middle of a run. Its home and database began public."""
    folder, port = tmp_path_factory.mktemp("schedule"), free_port()
    write_images(folder / "photos", 1, 2)
    (folder / "gated.py").write_text(GATED.format(gate=str(folder / "gate")))
    (folder / "gated.toml").write_text('name = "g"\n[[groups]]\ndescriptors = [{name="gated"}]\n')
    (folder / "gate").touch()
    (folder / "prefect").mkdir(0o755)
    (folder / "prefect/prefect.db").touch(0o644)
    env = {"PREFECT_HOME": str(folder / "prefect"), "CBIR_PLUGINS": str(folder / "gated.py")}
    env["TMPDIR"] = str(folder)
    options = ["--recipe", "gated.toml", "--every", "5s", "--port", port]
    with running([*CBIR, "schedule", "photos", "store", *options], folder / "log", env) as process:
        wait_for(lambda: process.poll() or (folder / "gate-reached").exists(), "a run")
        log = (folder / "log").read_text()
        assert process.poll() is None, log
        password = Path(re.search("password: cat (.+)", log)[1]).read_text().strip()
        yield Schedule(process, folder, f"http://127.0.0.1:{port}", password)


def test_the_api_needs_the_password(schedule):
    url = f"{schedule.origin}/api/deployments/count"
    assert curl(url, "-XPOST", "--user", schedule.password) == (200, b"1")
    assert curl(url, "-XPOST", "--user", "cbir:wrong")[0] == 401
    assert curl(url, "-XPOST", stranger=True)[0] == 401


@pytest.mark.parametrize(
    "route", ["events/in", "events/out", "logs/out", "task_runs/subscriptions/scheduled"]
)
def test_websockets_need_the_password(schedule, route):
    url = f"{schedule.origin.replace('http', 'ws')}/api/{route}"

    def sign_in(token):
        with connect(url, subprotocols=["prefect"], proxy=None, open_timeout=120) as line:
            line.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(line.recv(120))["type"]

    assert sign_in(schedule.password) == "auth_success"
    with pytest.raises(ConnectionClosed):
        sign_in(None)
    with pytest.raises(InvalidStatus), connect(url, proxy=None, open_timeout=120):
        pass


def test_the_owner_signs_in_to_the_ui(schedule):
    from playwright.sync_api import sync_playwright

    executable = program("chromium", "chromium-browser")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable, args=offline).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{schedule.origin}/deployments")
        page.locator("input[type=password]").fill(schedule.password)
        page.keyboard.press("Enter")
        assert page.get_by_text("cbir-pipeline").first.inner_text() == "cbir-pipeline"


def test_the_owner_s_commands_find_the_password_and_others_are_told(schedule, tmp_path):
    def index(home):
        env = {"PREFECT_API_URL": f"{schedule.origin}/api", "PREFECT_HOME": str(home)}
        command = [*CBIR, "index", schedule.folder / "photos", tmp_path / "store", "--dry-run"]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)

    assert index(schedule.folder / "prefect").returncode == 0
    assert "Set PREFECT_API_AUTH_STRING" in index(tmp_path).stderr


def test_the_password_is_in_one_file_and_the_files_are_private(schedule):
    secret = schedule.password.partition(":")[2]
    files = [file for file in schedule.folder.rglob("*") if file.is_file()]
    holders = [file.name for file in files if secret.encode() in file.read_bytes()]
    assert holders == [f"cbir-password-{schedule.origin.rpartition(':')[2]}"]
    assert secret not in str([each.cmdline() for each in alive(family(schedule.process.pid))])
    modes = {file.name: file.stat().st_mode & 0o77 for file in schedule.folder.glob("prefect/*")}
    assert "prefect.db" in modes and set(modes.values()) == {0}, modes
    assert not (schedule.folder / "runner_storage").exists()


def test_a_killed_server_ends_the_schedule_and_its_run(schedule):
    """It is the last to use the schedule."""
    processes = family(schedule.process.pid)
    next(each for each in alive(processes) if "server_process" in str(each.cmdline())).kill()
    assert schedule.process.wait(120) == 1
    wait_for(lambda: not alive(processes), "its processes to end", 60)
    log = (schedule.folder / "log").read_text()
    assert "Traceback" not in log, log
    assert log.splitlines()[-1].startswith("Error: The Prefect server has died"), log


def test_a_server_that_holds_the_port_is_sent_nothing(tmp_path):
    write_images(tmp_path / "photos", 1, 1)
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        options = ["--every", "1h", "--port", str(squatter.getsockname()[1])]
        command = [*CBIR, "schedule", "photos", "store", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()
    assert done.returncode == 1 and done.stderr.endswith("Choose another with --port.\n")


def test_a_schedule_ends_when_the_user_s_own_api_stays_away():
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    script = """
import time
from cbir_flows import outages
outages.PATIENCE = 0.5
with outages.ending_with(None, lambda text: print(text, flush=True)):
    time.sleep(120)
"""
    with HTTPServer(("127.0.0.1", 0), Hello) as api:
        env = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{api.server_port}/api"}
        child = subprocess.Popen([sys.executable, "-c", script], env=env, stdout=subprocess.PIPE)
        api.timeout = 10
        for _ in range(15):  # That outlasts its patience.
            api.handle_request()
        assert child.poll() is None
    assert child.communicate(timeout=120)[0].startswith(b"Error: Cannot reach the Prefect API")
    assert child.returncode == 1


HOST = """
import asyncio, os, socket
import httpx, psutil, pytest
from cbir_flows import index_flow, private_server
from cbir_tasks import CbirError
from prefect import flow, get_client
from prefect.settings import get_current_settings

def state():
    names = [name for name in os.environ if "PREFECT" in name or "proxy" in name]
    return {name: os.environ[name] for name in names}, get_current_settings().model_dump()

def note_api(*_):
    urls.append(get_current_settings().api.url)

async def as_a_notebook():
    return index("photos", "store", ["tiles-color"], workers=0)

@flow
def mine():
    return index("photos", "store", workers=0)

before, urls, index = state(), [], index_flow.with_options(on_completion=[note_api])
assert asyncio.run(as_a_notebook())["added"] == 2
assert httpx.post(f"{urls[0]}/flow_runs/filter", trust_env=False).status_code == 401
with private_server(), get_client(sync_client=True) as client:
    assert mine()["unchanged"] == 2
    assert len(client.read_flow_runs()) == 3
assert urls[0] == urls[1] and state() == before

[server] = psutil.Process().children()
with pytest.raises(CbirError, match="server has died"), private_server():
    server.kill()
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", httpx.URL(urls[0]).port))
    with get_client(sync_client=True) as client:
        client.hello()
assert state() == before
"""


def test_flows_called_from_python_share_a_private_server_and_change_no_setting(tmp_path):
    write_images(tmp_path / "photos", 1, 2)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        env = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": "a.invalid"}
        env |= {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_CLIENT_MAX_RETRIES": "0"}
        with running([sys.executable, "-c", HOST], tmp_path / "log", env) as host:
            assert host.wait(240) == 0, (tmp_path / "log").read_text()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert not re.search("Warning|WARNING|Traceback|View at", (tmp_path / "log").read_text())

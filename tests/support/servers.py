"""Real servers on loopback, as plain context managers: MinIO, Dask and Prefect."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return value


def alive(processes):
    """Those of the psutil processes that still run."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def listening(processes):
    """The addresses on which these processes accept connections."""
    hosts = set()
    for process in processes:
        with suppress(psutil.Error):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return hosts


@contextmanager
def running(command, log, env=None, cwd=None):
    """A process in a group of its own, killed at the end with all that it started."""
    Path(log).parent.mkdir(parents=True, exist_ok=True)
    with Path(log).open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | (env or {}),
            cwd=cwd or Path(log).parent,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        for member in family(process.pid) if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def _await_http(url, process, log):
    def answers():
        assert process.poll() is None, Path(log).read_text()
        with suppress(httpx.TransportError):
            return httpx.get(url, timeout=5, trust_env=False).is_success

    wait_for(answers, url)


@dataclass
class Minio:
    endpoint: str
    key: str
    secret: str

    @property
    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def fs(self):
        import s3fs

        return s3fs.S3FileSystem(
            key=self.key, secret=self.secret, endpoint_url=self.endpoint, use_listings_cache=False
        )

    def url(self, path, profile=None):
        return f"s3://{path}?endpoint={self.endpoint}" + (f"&profile={profile}" if profile else "")


@contextmanager
def minio(folder, program="minio", key="testkey", secret="testsecret123"):
    """An empty S3 server with its data in `folder`."""
    address, log = f"127.0.0.1:{free_port()}", Path(folder, "minio.log")
    env = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
    env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command = [program, "server", "data", "--address", address, "--certs-dir", "certs"]
    with running(command, log, env) as process:
        _await_http(f"http://{address}/minio/health/cluster", process, log)
        yield Minio(f"http://{address}", key, secret)


@contextmanager
def signed_in_minio(folder, program):
    """An empty S3 server whose keys are in this process's environment until it ends."""
    import pytest

    from cbir_tasks.files.locations import forget_connections

    with minio(folder, program) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
    forget_connections()


@dataclass
class Dask:
    folder: Path
    env: dict
    protocol: str
    process: subprocess.Popen
    stack: ExitStack = field(default_factory=ExitStack)

    @property
    def file(self):
        return str(self.folder / "scheduler.json")

    def worker(self, name, env=None):
        """Start a worker with its own cache and working folder. It ends with the scheduler."""
        home = self.folder / name
        command = [*_DASK, "worker", "--scheduler-file", self.file, "--name", name, "--no-nanny"]
        command += ["--nthreads", 1, "--protocol", self.protocol, *_LOOPBACK]
        env = self.env | {"CBIR_CACHE": str(home / "cache")} | (env or {})
        return self.stack.enter_context(running(command, home / "log", env))


_DASK = [sys.executable, "-m", "dask"]
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_scheduler(folder, env=None, protocol="tcp"):
    """A `dask scheduler` with no workers yet."""
    file = Path(folder, "scheduler.json")
    command = [*_DASK, "scheduler", "--scheduler-file", file, "--port", 0, "--protocol", protocol]
    with running([*command, *_LOOPBACK], Path(folder, "scheduler.log"), env) as process:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
        cluster = Dask(Path(folder), env or {}, protocol, process)
        with cluster.stack:
            yield cluster


@contextmanager
def prefect_server(folder):
    """The API's URL of a server with a new database in `folder`."""
    port, log = free_port(), Path(folder, "server.log")
    env = {"PREFECT_HOME": str(folder), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui"]
    with running([*command, "--host", "127.0.0.1", "--port", port], log, env) as process:
        _await_http(f"http://127.0.0.1:{port}/api/health", process, log)
        yield f"http://127.0.0.1:{port}/api"


def write_images(folder, classes=3, each=4, seed=0):
    """Small noisy pictures, a folder for each color."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(seed)
    for group in range(classes):
        color = random.integers(0, 160, 3)
        Path(folder, f"class{group}").mkdir(parents=True, exist_ok=True)
        for number in range(each):
            pixels = color + random.integers(0, 40, 3) + random.integers(0, 56, (48, 64, 3))
            Image.fromarray(pixels.astype("uint8")).save(f"{folder}/class{group}/{number}.png")
    return Path(folder)

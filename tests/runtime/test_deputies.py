"""A worker that also runs other people's tasks, under a memory limit."""

import os
import struct
import sys
import time
import zlib

import distributed
import psutil
import pytest

import cbir_tasks as cbir
from cbir_tasks.runtime import deputies
from cbir_tasks.runtime.cluster import Cluster
from tests.support.album import HANG, HANG_WITH_GIL, album_fixture, recipe  # noqa: F401
from tests.support.servers import alive, dask_scheduler, running, wait_for


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its one worker has two threads, a nanny, and less memory than a large picture takes."""
    with dask_scheduler(tmp_path_factory.mktemp("dask")) as scheduler:
        command = [sys.executable, "-m", "dask", "worker", "--scheduler-file", scheduler.file]
        command += ["--nthreads", 2, "--memory-limit", "400MB", "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (
            running(command, scheduler.folder / "worker.log"),
            distributed.Client(scheduler_file=scheduler.file, set_as_default=False) as client,
        ):
            client.wait_for_workers(1)
            yield client


def black_png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    packer, row = zlib.compressobj(1), bytes(1 + 3 * width)
    rows = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def test_a_picture_of_108_megapixels_is_indexed(album, client):
    album.write("large.png", black_png(12000, 9000))
    before = client.run(os.getpid)
    assert cbir.index(album.source, album.store, recipe(), client=client)["added"] == 1
    assert (album.stored(), client.run(os.getpid)) == ({"large.png": [0, 0, 0]}, before)


def test_a_hang_ends_no_one_elses_task(album, client, monkeypatch):
    def bystander(flag):
        while not flag.exists():
            time.sleep(0.05)
        return os.getpid()

    monkeypatch.setattr("cbir_tasks.indexing.computing._DEATHS", 1)
    album.fill(2)
    for shade in (HANG, HANG_WITH_GIL):
        album.put(f"bad {shade}.bmp", 9, shade)
    (worker,) = client.run(os.getpid).values()
    theirs = client.submit(bystander, album.folder / "done")
    fragile = recipe("fragile", "fragile", notes=str(album.folder))
    album.index(fragile, workers=None, client=client, image_timeout=1, partition_size=1)
    (album.folder / "done").touch()
    assert theirs.result() == worker
    assert (list(album.stored()), len(album.skipped())) == (["000.bmp", "001.bmp"], 2)


def test_a_deputy_serves_again_hands_back_faults_and_then_retires(client):
    def pid_of(_, divisor):
        return os.getpid() // divisor

    def run(divisor):
        return next(Cluster(client=client).map(pid_of, None, [divisor], here=False))[1]

    deputy = psutil.Process(run(1))
    with pytest.raises(ZeroDivisionError, match=r"(?s)On the worker.*pid_of"):
        run(0)
    client.run(setattr, deputies, "_IDLE_SECONDS", 0.1)
    assert run(1) == deputy.pid
    wait_for(lambda: not alive([deputy]), "the deputy to retire", 30)
    assert run(1) != deputy.pid

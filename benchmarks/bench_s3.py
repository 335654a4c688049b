"""Sources and stores on MinIO, which shares this machine's cores, behind a delay."""

import itertools
import os
import socket
import sys
from contextlib import contextmanager
from dataclasses import replace

import cbir_tasks as cbir
from tests.support.servers import free_port, minio, running, wait_for

from . import slow_proxy
from .harness import CBIR, DATA, Row, command, duration, faster, seconds
from .inputs import crops

_LISTING = (
    "import s3fs, sys; s3fs.S3FileSystem(endpoint_url=sys.argv[1]).find('photos', detail=True)"
)


@contextmanager
def delayed(server, delay, scratch):
    port = free_port()
    words = [sys.executable, slow_proxy.__file__, port, server.endpoint.rpartition(":")[2], delay]
    with running(words, scratch / f"proxy{port}.log"), socket.socket() as probe:
        wait_for(lambda: probe.connect_ex(("127.0.0.1", port)) == 0, "the proxy")
        yield replace(server, endpoint=f"http://127.0.0.1:{port}")


@contextmanager
def bucket(scratch, folder):
    with minio(scratch / "minio") as server:
        os.environ.update(server.environment)
        for name in ("photos", "stores"):
            server.fs.mkdir(name)
        server.fs.put(f"{folder}/", "photos", recursive=True, batch_size=16)
        with delayed(server, 0.03, scratch) as far, delayed(server, 0, scratch) as near:
            yield far, near


def bench_listing(scratch):
    with bucket(scratch, crops(scratch / "photos", 20_000, (48, 32))) as (far, _):
        places = far.url("photos"), far.url("stores/a")
        cbir.index(*places, "hu")
        times = seconds(
            lambda: command(CBIR, "index", *places),
            lambda: command(sys.executable, "-c", _LISTING, far.endpoint),
        )
        yield faster(
            "No change in 20,000 keys, 30 ms away, against a script that lists them", *times, 1
        )


def bench_first_run(scratch):
    numbers = itertools.count()
    with bucket(scratch, crops(scratch / "photos", 6000)) as servers:

        def index(server):
            return lambda: command(
                CBIR, "index", server.url("photos"), server.url(f"stores/{next(numbers)}")
            )

        yield faster(
            "A first run on 6,000 images, 30 ms away, against no delay",
            *seconds(*map(index, servers), repeat=2),
            0.8,
        )

        store, image = servers[0].url("stores/0"), DATA / "corel1k/700.jpg"
        first, later = (
            seconds(lambda: command(CBIR, "query", store, image), repeat=1)[0] for _ in "12"
        )
        fs = servers[0].fs
        fs.rm(fs.find("stores/0/segments"))
        answered = len(cbir.open_store(store).query(image)) == 10
        took = f"{duration(first)}, then {duration(later)}"
        outcome = "answers with the remote features deleted" if answered else "fails"
        yield Row("`cbir query` on that store", took, "", outcome, "fetched once", answered)

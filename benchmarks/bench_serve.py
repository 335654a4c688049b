"""`cbir serve` under 16 clients, while the store is indexed again and again."""

import http.client
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import psutil

from .harness import CBIR, DATA, Row, command

CLIENTS = 16
SECONDS = float(os.environ.get("CBIR_SERVE_SECONDS", 60))
_HELD_BACK, _ADDED = 200, 5


def bench_serve(scratch):
    source, store, log = scratch / "photos", scratch / "store", scratch / "log"
    photos = sorted((DATA / "corel1k").rglob("*.jpg"))
    random.Random(0).shuffle(photos)
    spare, indexed = photos[:_HELD_BACK], photos[_HELD_BACK:]
    paths = [f"{number:04}.jpg" for number in range(len(indexed))]
    source.mkdir()
    for photo, path in zip(indexed, paths, strict=True):
        shutil.copyfile(photo, source / path)
    command(CBIR, "index", source, store, "--workers", 0)
    uploads = [photo.read_bytes() for photo in spare[:32]]

    with log.open("w") as output:
        server = subprocess.Popen([CBIR, "serve", store, "--port", "0"], stderr=output)
    try:
        port = _port(server, log)
        end, memory = time.monotonic() + SECONDS, []
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            writer = pool.submit(_reindex, source, store, spare, end)
            clients = [pool.submit(_client, port, paths, uploads, end, n) for n in range(CLIENTS)]
            while time.monotonic() < end:
                memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
                time.sleep(SECONDS / 240)
        writer.result()
    finally:
        server.terminate()
        server.wait()

    outcomes = sum((client.result()[0] for client in clients), Counter())
    snapshots = set().union(*(client.result()[1] for client in clients))
    failed = outcomes.total() - outcomes[200]
    work = f"`cbir serve`, {CLIENTS} clients for {SECONDS:g} s beside a re-index"
    done = f"{outcomes.total():,} requests, {len(snapshots)} snapshots"
    faults = "".join(f"; {n} x {kind}" for kind, n in outcomes.items() if kind != 200)
    met = not failed and len(snapshots) > 1
    yield Row(f"{work}: failures", done, "", f"{failed} failed{faults}", "none", met)
    # The first sixth is left out: threads start and the thumbnail cache fills.
    sixth = max(len(memory) // 6, 1)
    first, last = statistics.median(memory[sixth : 2 * sixth]), statistics.median(memory[-sixth:])
    start = f"{first:.0f} MB at the start ({memory[0]:.0f} MB idle)"
    ratio = last / first
    finish = f"{last:.0f} MB at the end"
    yield Row(f"{work}: memory", finish, start, f"{ratio:.2f}x", "within 1.1x", ratio <= 1.1)


def _port(server, log):
    while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/", log.read_text())):
        if server.poll() is not None:
            raise RuntimeError(f"cbir serve failed:\n{log.read_text()}")
        time.sleep(0.1)
    return int(found[1])


def _reindex(source, store, spare, end):
    """Clients ask only for the first files, so these may come and go."""
    turn = 0
    while time.monotonic() < end:
        for old in source.glob("new-*"):
            old.unlink()
        for number in range(turn * _ADDED, (turn + 1) * _ADDED):
            shutil.copyfile(spare[number % len(spare)], source / f"new-{number}.jpg")
        command(CBIR, "index", source, store, "--workers", 0)
        turn += 1


def _client(port, paths, uploads, end, seed):
    chance, outcomes, snapshots = random.Random(seed), Counter(), set()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        while time.monotonic() < end:
            route, fields, body = chance.choice(
                [
                    ("images", {"offset": chance.randrange(len(paths))}, None),
                    ("thumbnail", {"path": chance.choice(paths)}, None),
                    ("search", {"id": chance.choice(paths), "k": 60}, None),
                    ("search", {"k": 60}, chance.choice(uploads)),
                ]
            )
            try:
                target = f"/api/{route}?{urlencode(fields)}"
                connection.request("POST" if body else "GET", target, body)
                response = connection.getresponse()
                answer = response.read()
            except (OSError, http.client.HTTPException) as error:
                outcomes[type(error).__name__] += 1
                connection.close()
                continue
            outcomes[response.status] += 1
            if response.status == 200 and route != "thumbnail":
                snapshots.add(json.loads(answer)["snapshot"])
    return outcomes, snapshots

"""A source of tiny flat pictures, whose right features are known without computing them."""

import copy
import io
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.descriptors import registry
from cbir_tasks.files import storage
from cbir_tasks.files.names import to_text
from cbir_tasks.store.manifest import stored_form
from cbir_tasks.store.snapshot import Snapshot
from cbir_tasks.views.choosing import choose_recipe
from cbir_tasks.views.raw import RawValues

PLUGIN = Path(__file__).with_name("color_plugin.py")
CRASH, HANG, HANG_WITH_GIL, PREEMPT, GREEDY = range(201, 206)
LISTED = ("added", "changed", "moved", "returned", "unchanged", "stale", "skipped", "damaged")
COPIES = stored_form(cbir.load_recipe("copies")).fingerprints
CBIR = sys.executable, "-m", "cbir_cli"


def picture(number, blue=0):
    """Pictures have the same size in bytes if their numbers are both odd or both even."""
    data = io.BytesIO()
    Image.new("RGB", (4, 4 + number % 2), (number % 256, number // 256, blue)).save(data, "BMP")
    return data.getvalue()


def recipe(name="color", descriptor="color", weight=1.0, **parameters):
    group = {"weight": weight, "descriptors": [{"name": descriptor, **parameters}]}
    return cbir.parse_recipe({"name": name, "groups": [group]})


def counts(summary):
    """The counts that are not 0."""
    return {name: summary[name] for name in (*LISTED, "removed", "computed") if summary[name]}


def tree(folder):
    """What any write under a folder would change."""
    statuses = {path: path.stat() for path in [folder, *folder.rglob("*")]}
    return {path: (each.st_size, each.st_mtime_ns) for path, each in statuses.items()}


class Album:
    def __init__(self, folder):
        self.folder, self.source, self.store = folder, folder / "photos", folder / "store"
        self.source.mkdir(parents=True)
        self._clock = itertools.count(1_600_000_000)

    def write(self, path, data):
        (self.source / path).parent.mkdir(parents=True, exist_ok=True)
        (self.source / path).write_bytes(data)
        self.touch(path)

    def put(self, path, number, blue=0):
        self.write(path, picture(number, blue))

    def fill(self, count, folder="", first=0):
        for number in range(first, first + count):
            self.put(f"{folder}{number:03}.bmp", number)

    def touch(self, path):
        os.utime(self.source / path, (next(self._clock),) * 2)

    def move(self, path, to):
        (self.source / to).parent.mkdir(parents=True, exist_ok=True)
        (self.source / path).rename(self.source / to)

    def remove(self, *paths):
        for path in paths:
            (self.source / path).unlink()

    def index(self, recipes=None, **options):
        recipes = recipe() if recipes is None else recipes
        return cbir.index(self.source, self.store, recipes, **{"workers": 0} | options)

    def open(self, snapshot=None):
        return cbir.open_store(self.store, snapshot)

    def manifest(self):
        return Snapshot.open(self.store).manifest

    def stored(self, name=None, snapshot=None):
        """Each image's values."""
        contents = Snapshot.open(self.store, snapshot)
        if not (paths := contents.paths.to_pylist()):
            return {}
        values = RawValues(contents, choose_recipe(contents, name)).read(np.arange(len(paths)))
        return dict(zip(paths, values.tolist(), strict=True))

    def expected(self, gain=1):
        """What `stored` must give after a complete run."""
        contents = {path: path.read_bytes() for path in self.source.rglob("*.bmp")}
        return {
            to_text(path.relative_to(self.source).as_posix()): [gain * v for v in data[56:53:-1]]
            for path, data in contents.items()
            if data.startswith(b"BM")  # Its first pixel is at byte 54, as blue, green and red.
        }

    def skipped(self):
        return {row["path"]: row["reason"] for row in self.open().skipped().to_pylist()}

    def chunks(self):
        """Those of the recipes' features."""
        chunks = self.store.glob("segments/*/*.zarr/c.*")
        return sorted(chunk for chunk in chunks if chunk.parent.parent.name not in COPIES)

    def segments(self):
        """The most segments that any feature has."""
        return max(len(f.segments) for f in self.manifest().features.values())

    def receipts(self):
        return sorted(self.store.glob("work/*.parquet"))

    def index_command(self, descriptor="color", *options):
        file = self.folder / f"{descriptor}.toml"
        notes = f", notes = {json.dumps(str(self.folder))}" * (descriptor == "fragile")
        file.write_text(f'[[groups]]\ndescriptors = [{{ name = "{descriptor}"{notes} }}]')
        return [*CBIR, "index", self.source, self.store, "--recipe", file, "--json", *options]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


class Killed(BaseException):
    """Stands for the end of the process."""


@contextmanager
def failing_from(step, fault):
    """Let so many changes to the disk pass, and fail all later ones. Yields the failed calls.

    Clean-up fails too, as after a kill. A fault that ends the block is swallowed.
    """
    left, struck, earlier = itertools.count(step, -1), [], set(threading.enumerate())

    def guarded(function):
        def call(*arguments, **options):
            if next(left) <= 0:
                struck.append(function)
                raise copy.copy(fault)
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "_write_through", guarded(storage._write_through))
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, guarded(getattr(Path, name)))
        with suppress(type(fault)):
            yield struck
        # Partitions in flight must meet the fault too, not write on after it is lifted.
        patience = time.monotonic() + 10
        while set(threading.enumerate()) - earlier and time.monotonic() < patience:
            time.sleep(0.001)


@contextmanager
def plugged_in():
    """Register the plugin's descriptors, here and in subprocesses, for this long only."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_added", {})
        patch.setenv("CBIR_PLUGINS", str(PLUGIN))
        # What an fsync guards against is a power cut, which no test brings about.
        patch.setattr(os, "fsync", lambda descriptor: None)
        registry._load_plugins.cache_clear()
        registry.all_descriptors()
        yield
    registry._load_plugins.cache_clear()


@pytest.fixture(name="album")
def album_fixture(tmp_path):
    with plugged_in():
        yield Album(tmp_path)

"""After any history, a complete run leaves a store that answers as a fresh index would, and
what users attached is with its picture."""

import itertools
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import cbir_tasks as cbir
from cbir_tasks.store import revising
from tests.support.album import LISTED, Album, Killed, failing_from, plugged_in, recipe

# Few names and few contents, so that they collide often.
NAMES = ["a.bmp", "b.bmp", "d/a.bmp", "d/e/c.bmp", "d e/a.bmp", "é.bmp"]
paths = st.sampled_from(NAMES)
numbers = st.integers(0, 7)
gains = st.sampled_from([1, 2, 3])
sizes = st.sampled_from([1, 2, None])


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.album = Album(Path(tempfile.mkdtemp()))
        self.seen = {}

    def teardown(self):
        shutil.rmtree(self.album.folder)

    def run(self, gain, **options):
        return self.album.index(recipe(f"x{gain}", gain=gain), allow_removals=True, **options)

    def some_file(self, choice):
        files = sorted(self.album.source.rglob("*.bmp"))
        return files[choice % len(files)] if files else None

    @initialize()
    def start(self):
        self.album.fill(3)
        self.run(1, partition_size=1)

    @rule(files=st.dictionaries(paths, numbers, min_size=1, max_size=3))
    def put(self, files):
        for path, number in files.items():
            self.album.put(path, number)

    @rule(choice=numbers, to=paths, edit=st.sampled_from(["move", "remove", "touch", "break"]))
    def edit(self, choice, to, edit):
        if not (file := self.some_file(choice)):
            return
        if edit == "move":
            self.album.move(file, to)
        elif edit == "break":
            self.album.write(file, b"junk")
        else:
            getattr(self.album, edit)(file)

    @rule(gain=gains, size=sizes, step=st.integers(0, 30))
    def crash_a_run(self, gain, size, step):
        with failing_from(step, Killed()):
            self.run(gain, partition_size=size)

    @rule(days=st.sampled_from([0, 30]), step=st.integers(0, 60))
    def compact_and_perhaps_crash(self, days, step):
        with failing_from(step, Killed()):
            cbir.compact(self.album.store, keep_days=days)

    @rule(choice=numbers, action=st.sampled_from([cbir.restore, cbir.pin]))
    def go_back_or_pin(self, choice, action):
        history = self.album.manifest().history
        action(self.album.store, history[choice % len(history)].snapshot)

    @rule(gain=gains, size=sizes, rehash=st.booleans(), drop=st.booleans())
    def index(self, gain, size, rehash, drop):
        album = self.album
        dropped = album.open().recipes[:drop]
        summary = self.run(gain, partition_size=size, rehash=rehash, drop_recipes=dropped)
        files = len(list(album.source.rglob("*.bmp")))
        expected = album.expected()
        assert sum(summary[name] for name in LISTED) == files
        unusable = summary["skipped"] + summary["damaged"]
        assert len(album.skipped()) == unusable == files - len(expected)
        assert self.run(gain)["snapshot"] == summary["snapshot"]
        for name in album.open().recipes:
            assert album.stored(name) == album.expected(int(name[1]))
        if expected:
            fresh = Path(tempfile.mkdtemp(dir=album.folder))
            cbir.index(album.source, fresh, recipe(f"x{gain}", gain=gain), workers=0)
            ours, theirs = album.open(), cbir.open_store(fresh)
            assert ours.table().equals(theirs.table())
            asked = {"vector": np.ones(3), "recipe": f"x{gain}"}
            assert ours.query(**asked) == theirs.query(**asked)

    @invariant()
    def kept_snapshots_never_change(self):
        for event in self.album.manifest().history:
            values = self.album.stored(snapshot=event.snapshot)
            assert self.seen.setdefault(event.snapshot, values) == values


@dataclass
class Known:
    """An image as the oracle knows it. Its path is None while it is missing."""

    path: str | None
    picture: int | None
    tag: int | None = None


class Attachments(RuleBasedStateMachine):
    """No two files hold one picture, so there is never a doubt which image a file is."""

    def __init__(self):
        super().__init__()
        self.album = Album(Path(tempfile.mkdtemp()))
        self.files, self.broken, self.away = {}, set(), []
        self.numbers, self.excluded = itertools.count(), False
        self.known, self.vectors, self.shown = [], set(), {}
        self.snapshot = 0

    def teardown(self):
        shutil.rmtree(self.album.folder)

    def place(self, path, picture):
        """Put a picture at a path. What was there goes away, and may return."""
        self.take(path, self.away)
        self.files[path] = picture
        self.album.put(path, picture)

    def take(self, path, into):
        if path in self.files:
            into.append(self.files.pop(path))
            self.broken.discard(path)
            self.album.remove(path)

    def committed(self):
        self.snapshot = self.album.manifest().snapshot

    @initialize()
    def start(self):
        for path in NAMES[:4]:
            self.put(path)
        self.index(None, 1000)
        self.attach(True)

    @rule(path=paths)
    def put(self, path):
        self.place(path, next(self.numbers))

    @rule(gone=st.lists(paths, max_size=4))
    def take_away(self, gone):
        for path in gone:
            self.take(path, self.away)

    @rule(choice=numbers, path=paths)
    def bring_back(self, choice, path):
        if self.away:
            self.place(path, self.away.pop(choice % len(self.away)))

    @rule(order=st.permutations(NAMES))
    def rename_all(self, order):
        pictures = {path: self.files.get(path) for path in NAMES}
        for path in NAMES:
            self.take(path, [])
        for path, to in zip(NAMES, order, strict=True):
            if pictures[path] is not None:
                self.place(to, pictures[path])

    @rule(path=paths)
    def cut_short_or_mend(self, path):
        if path in self.broken:
            self.broken.remove(path)
            self.album.put(path, self.files[path])
        elif path in self.files:
            self.broken.add(path)
            self.album.write(path, b"BM")

    @rule(exclude=st.sampled_from([None, None, True, False]), step=st.sampled_from([9, 30, 1000]))
    def index(self, exclude, step):
        patterns = {None: {}, True: {"exclude": "d"}, False: {"clear_patterns": True}}[exclude]
        with failing_from(step, Killed()):
            self.album.index(allow_removals=True, **patterns)
        if self.album.manifest().snapshot == self.snapshot:
            return
        self.excluded = self.excluded if exclude is None else exclude
        listed = [p for p in self.files if not (self.excluded and p.startswith("d/"))]
        self.shown = {path: self.files[path] for path in listed if path not in self.broken}
        by_content = {image.picture: image for image in self.known}
        unclaimed = [image for image in self.known if image.picture not in self.shown.values()]
        by_path = {image.path: image for image in unclaimed}
        for image in self.known:
            image.path = None
        for path in listed:
            picture = self.shown.get(path)
            image = (picture is not None and by_content.get(picture)) or by_path.get(path)
            if not image:
                self.known.append(image := Known(path, None))
            image.path, image.picture = path, image.picture if picture is None else picture
        self.committed()

    @rule(vectors=st.booleans())
    def attach(self, vectors):
        if not self.shown:
            return
        images = [image for image in self.known if image.path in self.shown]
        for image in images:
            image.tag = next(self.numbers)
        names = [image.path for image in images]
        cbir.annotate(self.album.store, {"path": names, "tag": [image.tag for image in images]})
        self.committed()
        if vectors:
            cbir.import_vectors([[image.picture] for image in images], self.album.store, names, "v")
            self.vectors = set(self.shown.values())
            self.committed()

    @rule(forget=st.sampled_from([False, False, False, True]), step=st.sampled_from([9, 1000]))
    def compact(self, forget, step):
        with failing_from(step, Killed()):
            cbir.compact(self.album.store, keep_days=0, forget_missing=forget)
        if self.album.manifest().snapshot != self.snapshot:
            if forget:
                self.known = [image for image in self.known if image.path in self.shown]
                self.vectors &= set(self.shown.values())
            self.committed()

    @invariant()
    def what_was_attached_is_with_its_picture(self):
        table = self.album.open().table(["path", "tag"]).to_pydict()
        tags = {image.path: image.tag for image in self.known if image.path in self.shown}
        assert dict(zip(*table.values(), strict=True)) == tags
        np.testing.assert_equal(
            self.album.stored("v"),
            {path: [n if n in self.vectors else np.nan] for path, n in self.shown.items()},
        )


@pytest.mark.parametrize("machine", [History, Attachments])
def test_any_history(machine, monkeypatch):
    monkeypatch.setattr(revising, "PART_ROWS", 3)
    monkeypatch.setattr(revising, "HEAD_ROWS", (3, 3))
    with plugged_in():
        run_state_machine_as_test(
            machine, settings=settings(max_examples=30, stateful_step_count=25)
        )

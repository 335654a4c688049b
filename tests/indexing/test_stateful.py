"""After any history, a complete run leaves a store that answers as a fresh index would."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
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
from tests.support.album import LISTED, Album, Killed, failing_from, plugged_in, recipe

# Few names and few contents, so that they collide often.
paths = st.sampled_from(["a.bmp", "b.bmp", "d/a.bmp", "d/e/c.bmp", "d e/a.bmp", "é.bmp"])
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
        assert len(album.skipped()) == summary["skipped"] == files - len(expected)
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


def test_a_store_answers_as_a_fresh_index_would():
    with plugged_in():
        run_state_machine_as_test(
            History, settings=settings(max_examples=30, stateful_step_count=25)
        )

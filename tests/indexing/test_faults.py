"""Crashes, hangs, full disks and races cost work at most, never a snapshot or a good image."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Barrier

import psutil
import pytest

import cbir_tasks as cbir
from cbir_tasks import CbirError
from cbir_tasks.files.storage import LocalFiles, open_files
from cbir_tasks.indexing.partition import compute_partition
from cbir_tasks.runtime.cluster import Cluster
from cbir_tasks.runtime.watchdog import WorkerDied
from cbir_tasks.store import commits, compaction
from cbir_tasks.store.receipts import read_receipts, work_files
from tests.support.album import (  # noqa: F401
    CRASH,
    GREEDY,
    HANG,
    HANG_WITH_GIL,
    PREEMPT,
    Killed,
    album_fixture,
    counts,
    failing_from,
    recipe,
    run,
)
from tests.support.servers import wait_for

KILL_AT = """
import itertools, os, sys
from cbir_cli import main

left = itertools.count(int(sys.argv.pop(1)), -1)
os.fsync = lambda descriptor: next(left) > 0 or os.kill(os.getpid(), 9)
main()
"""


@pytest.fixture
def outdated(album):
    """A store whose source has since gained six new contents, in three partitions of two."""
    album.fill(4)
    album.index()
    album.fill(6, first=10)
    album.remove("000.bmp")
    return album


def finished(album):
    """How many images the partitions that are marked complete have described."""
    files = open_files(album.store)
    receipts = read_receipts(files, work_files(files, ".parquet"))
    return sum(max((f.segments[0].rows for f in r.features.values()), default=0) for r in receipts)


def check_recovery(album, old):
    """Check that a whole snapshot is there and no finished work is redone. Returns what is."""
    committed = album.open().snapshot == 2
    assert album.stored() == (album.expected() if committed else old)
    left = 0 if committed else 6 - finished(album)
    assert album.index()["computed"] == left
    assert album.stored() == album.expected()
    assert (cbir.verify(album.store)["damaged"], album.receipts()) == ([], [])
    return left


def fresh_copies(album):
    """0, 1, 2 and so on, each time with the store as it is now."""
    original = album.store
    for step in itertools.count():
        album.store = shutil.copytree(original, album.folder / f"copy {step}")
        yield step


def test_kill_9_at_many_points(outdated):
    old, redone = outdated.stored(), set()
    for step in fresh_copies(outdated):
        command = outdated.index_command("color", "--workers", "0", "--partition-size", "2")
        status = run(sys.executable, "-c", KILL_AT, str(4 * step), *command[3:]).returncode
        redone.add(check_recovery(outdated, old))
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert redone > {0, 6}


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_index_run_that_fails_at_any_write(outdated, fault):
    old, redone = outdated.stored(), set()
    for step in fresh_copies(outdated):
        with failing_from(step, fault) as struck:
            outdated.index(partition_size=2)
        redone.add(check_recovery(outdated, old))
        if not struck:
            break
    assert redone > {0, 6}


def test_a_first_run_that_fails_at_any_write(album):
    album.fill(2)
    for step in itertools.count():
        album.store = album.folder / f"store {step}"
        with failing_from(step, Killed()) as struck:
            album.index()
        assert album.index()["snapshot"] == 1
        assert album.stored() == album.expected()
        if not struck:
            break
    assert step > 5


def test_a_compaction_that_fails_at_any_write(outdated):
    outdated.index(partition_size=2)
    for step in fresh_copies(outdated):
        with failing_from(step, Killed()) as struck:
            cbir.compact(outdated.store, keep_days=0)
        assert outdated.stored() == outdated.expected()
        assert cbir.verify(outdated.store)["damaged"] == []
        cbir.compact(outdated.store, keep_days=0)
        assert outdated.segments() == 1
        assert outdated.stored() == outdated.expected()
        if not struck:
            break
    assert step > 5


def test_a_full_disk_is_told_in_a_line(outdated):
    script = KILL_AT.replace("os.kill(os.getpid(), 9)", "open('/dev/full', 'wb', 0).write(b'.')")
    old = outdated.stored()
    result = run(sys.executable, "-c", script, "3", *outdated.index_command()[3:])
    assert result.returncode == 1
    last = result.stderr.splitlines()[-1]
    assert last.startswith(f"Error: {outdated.store}") and "No space left on device" in last
    assert not list(outdated.store.rglob("*.draft"))
    assert check_recovery(outdated, old) == 6


def test_a_stage_that_is_run_again_keeps_its_finished_partitions(outdated):
    class Retrying(cbir.Monitor):
        def stage(self, name, work):
            if name == "compute":
                with failing_from(16, OSError(errno.EIO, "I/O error")) as struck:
                    work()
                assert struck
            return work()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cbir_tasks.runtime.cluster.tasks_at_once", lambda: 1)
        summary = outdated.index(monitor=Retrying(), partition_size=2)
    assert (summary["computed"], len(outdated.chunks()) <= 5) == (6, True)
    assert outdated.stored() == outdated.expected()


class Before(cbir.Monitor):
    """Does something once, just before a run's stage."""

    def __init__(self, stage, action):
        self.actions = {stage: action}

    def stage(self, name, work):
        self.actions.pop(name, lambda: None)()
        return work()


def die():
    raise Killed


def interrupt(album, **options):
    """Leave a run with its partitions done and nothing committed."""
    with pytest.raises(Killed):
        album.index(monitor=Before("commit", die), partition_size=2, **options)


@pytest.mark.parametrize("victim", ["receipt", "page of a receipt", "chunk"])
def test_damaged_unfinished_work_is_done_again(outdated, victim):
    committed = outdated.chunks()
    interrupt(outdated)
    file = outdated.receipts()[0]
    if victim == "chunk":
        next(chunk for chunk in outdated.chunks() if chunk not in committed).write_bytes(b"")
    elif victim == "receipt":
        file.write_bytes(b"")
    else:
        file.write_bytes(file.read_bytes().replace(b".bmp", b".bmq", 3))
    assert outdated.index()["computed"] == 2
    assert outdated.stored() == outdated.expected()


def test_finished_work_serves_files_that_moved_and_not_those_that_changed(outdated):
    interrupt(outdated)
    outdated.move("010.bmp", "moved.bmp")
    outdated.put("011.bmp", 21)
    assert outdated.index()["computed"] == 1
    assert outdated.stored() == outdated.expected()


def test_work_for_another_recipe_waits_for_its_run(outdated):
    interrupt(outdated, recipes=recipe("double", gain=2))
    assert outdated.index()["computed"] == 0
    assert outdated.index(recipe("double", gain=2))["computed"] == 0
    assert outdated.stored("double") == outdated.expected(gain=2)


def test_compaction_keeps_resumable_work_however_old(outdated):
    interrupt(outdated)
    for file in outdated.store.rglob("*"):
        os.utime(file, (time.time() - 7 * 86400,) * 2)
    cbir.compact(outdated.store, keep_days=0)
    assert outdated.index()["computed"] == 0
    assert outdated.stored() == outdated.expected()


@pytest.mark.parametrize("stage", ["list", "plan", "compute", "commit"])
@pytest.mark.parametrize("rival", ["index", "compact", "both"])
def test_a_writer_that_loses_a_race_plans_again(album, stage, rival):
    album.fill(4)
    album.index(partition_size=1)
    album.put("new.bmp", 9)
    album.put("copy.bmp", 0)

    def race():
        if rival != "compact":
            album.put("later.bmp", 10)
            album.index(recipe("double", gain=2))
        if rival != "index":
            cbir.compact(album.store, keep_days=0)

    assert album.index(monitor=Before(stage, race))["computed"] <= 2
    assert album.stored() == album.expected()
    assert rival == "compact" or album.stored("double") == album.expected(gain=2)
    assert cbir.verify(album.store)["damaged"] == []


def test_a_compaction_that_loses_a_race_deletes_nothing_needed(outdated, monkeypatch):
    old = outdated.stored()
    outdated.index(exclude="00*", allow_removals=True)
    rivals = [lambda: cbir.restore(outdated.store, 1)]

    def commit(*arguments):
        while rivals:
            rivals.pop()()
        return commits.commit(*arguments)

    monkeypatch.setattr(compaction, "commit", commit)
    assert cbir.compact(outdated.store, keep_days=0)["snapshot"] == 4
    assert outdated.stored() == old


def test_a_writer_that_keeps_losing_says_so(outdated, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(LocalFiles, "claim", lambda *_: False)
    with pytest.raises(CbirError, match="Other writers keep changing"):
        outdated.index()
    assert finished(outdated) == 6


def test_one_of_many_claims_wins(tmp_path):
    files, start = open_files(tmp_path), Barrier(8)

    def claim(name, data):
        start.wait()
        return files.claim(name, data)

    with ThreadPoolExecutor(8) as pool:
        for name in map(commits.manifest_name, range(10)):
            won = list(pool.map(claim, [name] * 8, [bytes([n]) for n in range(8)]))
            assert (sum(won), files.read(name)) == (1, bytes([won.index(True)]))


def test_racing_writers_and_compactions_all_take_effect(album):
    album.fill(6)
    album.index(partition_size=1)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(album.index, recipe(f"x{gain}", gain=gain)) for gain in (2, 3, 4)]
        jobs.append(pool.submit(cbir.compact, album.store, keep_days=0))
    for job in jobs:
        job.result()
    for gain in (2, 3, 4):
        assert album.stored(f"x{gain}") == album.expected(gain)


def test_results_do_not_depend_on_workers_or_partitions(album):
    album.fill(12)
    album.put("twin.bmp", 3)
    album.write("broken.bmp", b"junk")
    answers = []
    for workers, size in ((0, None), (0, 1), (2, 5)):
        album.store = album.folder / f"{workers} {size}"
        album.index("tiles", workers=workers, partition_size=size)
        answers.append((album.stored(), album.skipped(), album.open().query(id="001.bmp")))
    assert answers[0] == answers[1] == answers[2]


def fragile(album, **parameters):
    return recipe("fragile", "fragile", notes=str(album.folder), **parameters)


class Flaky(Cluster):
    """Its workers are threads, which die when `dies` says so of a partition's paths."""

    def __init__(self, dies):
        super().__init__(workers=1)
        self.dies = dies

    def attempt(self, function, context, items, *, here):
        for item in items:
            paths = item["path"].to_pylist() if function is compute_partition else []
            yield item, WorkerDied() if self.dies(paths) else function(context, item)

    def index(self, album):
        return cbir.index(album.source, album.store, recipe(), client=self, partition_size=10)


def test_the_file_that_kills_is_found_and_its_neighbors_are_kept(album):
    album.fill(30)
    tries = []
    summary = Flaky(lambda paths: tries.append(paths) or "013.bmp" in paths).index(album)
    assert counts(summary) == {"added": 29, "skipped": 1, "computed": 29}
    assert list(album.skipped()) == ["013.bmp"]
    assert tries.count(["013.bmp"]) >= 3
    assert sum("003.bmp" in paths for paths in tries) == 1


def test_an_unfinished_runs_verdict_on_a_file_does_not_bind_another_recipe(album):
    album.fill(2)
    cluster = Flaky(lambda paths: "001.bmp" in paths)
    cluster.monitor = Before("commit", die)
    with pytest.raises(Killed):
        cluster.index(album)
    assert album.index(recipe("double", gain=2))["added"] == 2


def test_preemption_drops_no_image(album):
    album.fill(30)
    for run_of_deaths in (1, 2):
        album.store = album.folder / f"store {run_of_deaths}"
        luck = itertools.cycle([True] * run_of_deaths + [False])
        assert Flaky(lambda paths, luck=luck: next(luck)).index(album)["added"] == 30


def test_no_image_is_blamed_while_all_workers_die(album):
    album.fill(3)
    with pytest.raises(CbirError, match="Workers keep dying"):
        Flaky(lambda paths: True).index(album)
    assert album.index()["added"] == 3


def test_a_descriptor_that_always_crashes_is_not_the_images_fault(album):
    album.fill(1)
    with pytest.raises(CbirError, match="Workers keep dying"):
        album.index(fragile(album, always=True), workers=1)
    assert album.receipts() == []


def test_a_preempted_worker_costs_only_its_partition(album):
    album.fill(5)
    album.put("unlucky.bmp", 9, PREEMPT)
    for name in ("preempt 1", "preempt 2", "preempt 3"):
        (album.folder / name).touch()
    summary = album.index(fragile(album), workers=1, partition_size=2)
    assert counts(summary) == {"added": 6, "computed": 6}
    assert not list(album.folder.glob("preempt*"))


@pytest.mark.parametrize(("shade", "workers"), [(HANG, None), (GREEDY, None), (HANG_WITH_GIL, 1)])
def test_a_file_that_hangs_or_exhausts_memory_is_skipped(album, shade, workers, monkeypatch):
    monkeypatch.setattr("cbir_tasks.indexing.computing._DEATHS", 1)
    album.fill(2)
    album.put("bad.bmp", 9, shade)
    try:
        summary = album.index(fragile(album), workers=workers, image_timeout=1, partition_size=1)
    finally:
        (album.folder / "release").touch()
    assert counts(summary) == {"added": 2, "skipped": 1, "computed": 2}
    assert "crashed or hung" in album.skipped()["bad.bmp"]


def test_after_a_crash_in_the_calling_process_the_next_run_uses_workers(album):
    album.fill(2)
    album.put("bad.bmp", 9, CRASH)
    command = album.index_command("fragile", "--partition-size", "1")
    assert run(*command).returncode == -signal.SIGKILL
    result = run(*command)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["added"] == 2
    assert album.skipped() == {"bad.bmp": "crashed or hung a worker 3 times in a row"}
    assert not list(album.store.glob("work/*.here"))
    assert counts(album.index(())) == {"unchanged": 2, "skipped": 1}
    album.index(drop_recipes="fragile")
    assert album.stored() == album.expected()


@contextmanager
def stuck_run(album, workers):
    """A command whose last image hangs, and all its processes."""
    album.put("z.bmp", 9, HANG)
    command = album.index_command("fragile", "--workers", workers, "--partition-size", "1")
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as driver:
        family = [driver]
        try:
            while not (album.folder / "hanging").exists():
                assert driver.poll() is None, driver.stderr.read()
                time.sleep(0.05)
            family += driver.children(recursive=True)
            yield driver, family
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_scheduler_is_told_in_two_lines(album):
    album.fill(1)
    with stuck_run(album, "1") as (driver, family):
        next(each for each in family if "runtime.local_cluster" in str(each.cmdline())).kill()
        errors = driver.communicate(timeout=120)[1]
        assert (driver.returncode, len(errors.splitlines())) == (1, 2), errors
        assert errors.startswith("Error: Lost the Dask scheduler")
        wait_for(lambda: not any(map(alive, family)), "the workers to end", 60)


@pytest.mark.parametrize(("workers", "how"), [("0", "Ctrl-C"), ("1", "Ctrl-C"), ("1", "kill -9")])
def test_a_stopped_run_leaves_no_process(album, workers, how):
    album.fill(3)
    with stuck_run(album, workers) as (driver, family):
        if how == "Ctrl-C":
            os.killpg(driver.pid, signal.SIGINT)
            errors = driver.communicate(timeout=60)[1]
            assert (driver.returncode, "Traceback" in errors) == (130, False), errors
        else:
            driver.kill()
        patience = time.monotonic() + 60
        while any(map(alive, family)):
            assert time.monotonic() < patience
            time.sleep(0.05)
    (album.folder / "release").touch()
    left = 4 - finished(album)
    assert album.index(fragile(album))["computed"] == left

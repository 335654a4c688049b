"""Snapshots, verification, compaction and the format."""

import json
import os
import shutil
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

import cbir_tasks as cbir
from cbir_tasks import CbirError
from cbir_tasks.files import storage
from cbir_tasks.files.storage import new_name, open_files
from cbir_tasks.store import commits, merging, retention, verification
from tests.support.album import CBIR, COPIES, album_fixture, counts, run, tree  # noqa: F401


@pytest.fixture
def three(album):
    """Three snapshots, of two, four and six images, with a segment from each."""
    for first in (0, 2, 4):
        album.fill(2, first=first)
        album.index()
    return album


@pytest.fixture
def wait_days(album, monkeypatch):
    """A function that lets time pass: for commits, for their expiry, and for the store's files."""
    clock, write = Clock(monkeypatch), storage._write_through

    def write_then(path, data):
        write(path, data)
        os.utime(path, (clock.time(),) * 2)

    monkeypatch.setattr(storage, "_write_through", write_then)
    return clock.move


class Clock:
    """This machine's clock, as commits and their expiry see it."""

    def __init__(self, monkeypatch):
        self.ahead = 0
        for module, name in ((commits, "datetime"), (retention, "time")):
            monkeypatch.setattr(module, name, self)

    def move(self, days):
        self.ahead += days * 86400

    def time(self):
        return time.time() + self.ahead

    def now(self, zone):
        return datetime.fromtimestamp(self.time(), zone)


def kept(album):
    return [event["snapshot"] for event in album.open().info()["snapshots"]]


def manifest_file(album, snapshot):
    return album.store / commits.manifest_name(snapshot)


def age(folder, days):
    for file in folder.rglob("*"):
        os.utime(file, (time.time() - days * 86400,) * 2)


def test_earlier_snapshots_answer_as_they_did(three):
    assert kept(three) == [1, 2, 3]
    assert three.open(1).query(id="001.bmp")["path"].to_pylist() == ["000.bmp"]
    with pytest.raises(CbirError, match="Snapshot 4 does not exist"):
        three.open(4)


def test_readers_write_nothing(three):
    before = tree(three.store)
    three.open().query(id="001.bmp")
    cbir.verify(three.store)
    assert tree(three.store) == before


def test_a_restored_snapshot_outlives_its_original_and_can_be_updated(three):
    first = three.stored(snapshot=1)
    assert cbir.restore(three.store, 1) == 4
    assert kept(three) == [1, 2, 3, 4]
    cbir.compact(three.store, keep_days=0)
    assert three.stored() == first
    with pytest.raises(CbirError, match="Snapshot 1 has expired"):
        cbir.restore(three.store, 1)
    assert counts(three.index()) == {"unchanged": 2, "added": 4, "computed": 4}
    assert three.stored() == three.expected()


def test_a_pinned_snapshot_stays_until_unpinned(three):
    second = three.stored(snapshot=2)
    assert cbir.pin(three.store, 2) == cbir.pin(three.store, 2) == 2
    cbir.restore(three.store, 1)
    cbir.compact(three.store, keep_days=0)
    assert (kept(three), three.stored(snapshot=2)) == ([2, 6], second)
    cbir.pin(three.store, 2, pinned=False)
    cbir.compact(three.store, keep_days=0)
    assert (kept(three), len(three.chunks())) == ([8], 1)


def test_a_snapshot_expires_30_days_after_it_was_replaced(three, wait_days):
    wait_days(100)
    three.put("new.bmp", 9)
    three.index()
    wait_days(29)
    assert cbir.compact(three.store, tolerate=16)["expired_snapshots"] == 2
    assert kept(three) == [3, 4, 5]
    wait_days(2)
    cbir.compact(three.store, tolerate=16)
    assert kept(three) == [4, 5, 6]


def test_a_slow_writers_clock_expires_nothing(three, monkeypatch, wait_days):
    wait_days(-40)  # Its files get that time too.
    three.put("new.bmp", 9)
    three.index()
    wait_days(40)
    cbir.compact(three.store, tolerate=16)
    assert kept(three) == [1, 2, 3, 4]


def test_the_stores_clock_outvotes_a_wrong_one(three, monkeypatch):
    clock = Clock(monkeypatch)
    clock.move(-100)
    assert cbir.restore(three.store, 3) == 4
    clock.move(60)  # Still slow, but not so that the history shows it.
    assert cbir.restore(three.store, 3) == 5
    for days in (40, 400):
        clock.move(days)
        assert cbir.compact(three.store, tolerate=16)["expired_snapshots"] == 0


def test_an_expired_number_cannot_be_won_again(three):
    files = open_files(three.store)
    slow = commits.read_manifest(files, 1)
    cbir.compact(three.store, keep_days=0)
    assert json.loads(manifest_file(three, 2).read_text()) == {"expired": True}
    with pytest.raises(commits.ConflictError):
        commits.commit(files, slow, "index")


def test_compaction_merges_and_leaves_open_readers_alone(three):
    reader = three.open()
    assert cbir.compact(three.store)["merged_segments"] == 3 * (1 + len(COPIES))
    assert three.segments() == 1
    assert reader.query(id="001.bmp") == three.open().query(id="001.bmp")
    assert cbir.compact(three.store, keep_days=0)["freed_bytes"] > 0
    assert (len(three.chunks()), three.stored()) == (1, three.expected())
    before = tree(three.store)
    cbir.compact(three.store, keep_days=0)
    assert three.index()["computed"] == 0
    assert tree(three.store) == before


def test_merging_fills_segments_and_drops_dead_rows(album, monkeypatch):
    monkeypatch.setattr(merging, "SEGMENT_BYTES", 4 * 12)
    album.fill(9)
    album.index()
    album.fill(6, first=10)
    album.put("copy.bmp", 8)
    album.remove(*(f"00{number}.bmp" for number in range(5)))
    album.index(partition_size=1, allow_removals=True)
    cbir.compact(album.store, keep_days=0)
    assert sorted(chunk.stat().st_size // 12 for chunk in album.chunks()) == [2, 4, 4]
    assert album.stored() == album.expected()


@pytest.mark.parametrize("module", [commits, verification])
def test_a_compaction_just_before_a_read_is_no_damage(three, monkeypatch, module):
    read, rivals = module.read_manifest, [lambda: cbir.compact(three.store, keep_days=0)]

    def late(*arguments):
        while rivals:
            rivals.pop()()
        return read(*arguments)

    monkeypatch.setattr(module, "read_manifest", late)
    assert cbir.verify(three.store)["damaged"] == []
    assert kept(three) == [4]


def test_clean_up_deletes_only_our_own_leftovers_and_only_old_ones(three):
    feature = three.chunks()[0].parent.parent.relative_to(three.store)
    theirs = [
        *("notes.txt", "catalogs/mine.parquet", "manifests/README", f"{feature}/mine.zarr/c.0.0.0"),
        *(f"work/{'x' * 32}.here", f"work/{'x' * 32}.parquet"),
        f"{three.chunks()[0].parent.relative_to(three.store)}/notes.txt",
    ]
    ours = [
        f"{feature}/{new_name()}.zarr/c.0.0.0",
        f"catalogs/{new_name()}.parquet",
        f"catalogs/.{new_name()}.draft",
        f"manifests/.{new_name()}.draft/manifest.json",
    ]
    open_files(three.store).write(dict.fromkeys(theirs + ours, b"data"))
    three.put("new.bmp", 9)
    three.index()
    cbir.compact(three.store, keep_days=0)
    assert all((three.store / name).exists() for name in theirs + ours)
    age(three.store, 100)
    cbir.compact(three.store, keep_days=0)
    assert [name for name in theirs + ours if (three.store / name).exists()] == theirs
    assert three.stored() == three.expected()


def test_a_year_of_nightly_runs_stays_small_and_then_comes_to_rest(album, wait_days):
    album.fill(20)
    for night in range(0, 365, 2):
        album.put(f"{night % 20:03}.bmp", 100 + night)
        album.put(f"new/{night}.bmp", 1000 + night)
        album.index()
        cbir.compact(album.store, tolerate=16)
        assert album.segments() <= 16
        wait_days(2)
    assert album.stored() == album.expected()
    assert len(kept(album)) <= 32
    assert len(album.chunks()) <= 40
    assert len(list(album.store.glob("catalogs/*"))) <= 20
    numbers = []
    for _ in range(4):
        numbers.append(cbir.compact(album.store, tolerate=16)["snapshot"])
        wait_days(31)
    assert numbers[-2] == numbers[-1]
    assert len(list(album.store.glob("catalogs/*"))) == 1


HARMS = {
    "missing": Path.unlink,
    "empty": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-4]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_bad_chunk_is_an_error_until_repaired(three, harm):
    chunk = three.chunks()[0]
    HARMS[harm](chunk)
    for reading in (three.stored, lambda: cbir.compact(three.store)):
        with pytest.raises(CbirError, match=r"(missing|damaged).*cbir verify"):
            reading()
    (found,) = cbir.verify(three.store)["damaged"]
    assert (three.store / found["file"], found["snapshots"][-1]) == (chunk, 3)
    assert cbir.verify(three.store, repair=True)["snapshot"] == 4
    assert len(three.open().query(vector=[0, 0, 0])) == 4
    assert counts(three.index()) == {"unchanged": 6, "computed": 2}
    assert three.stored() == three.expected()
    cbir.compact(three.store, keep_days=0)
    assert cbir.verify(three.store)["damaged"] == []


@pytest.mark.parametrize("harm", HARMS)
def test_verify_checks_what_zarr_would_read(three, harm):
    HARMS[harm](metadata := three.chunks()[0].with_name("zarr.json"))
    assert [three.store / row["file"] for row in cbir.verify(three.store)["damaged"]] == [metadata]
    result = cbir.verify(three.store, repair=True)
    assert (result["damaged"], [three.store / n for n in result["rewritten"]]) == ([], [metadata])
    assert zarr.open_array(metadata.parent, mode="r").shape == (2, 1, 3)
    assert (three.index()["snapshot"], cbir.verify(three.store)["damaged"]) == (3, [])


def test_repair_drops_imported_vectors_only_when_told_to(three):
    earlier = set(three.chunks())
    cbir.import_vectors(np.arange(6.0)[:, None], three.store, sorted(three.expected()), "mine")
    (chunk,) = set(three.chunks()) - earlier
    vectors, data = three.stored("mine"), chunk.read_bytes()
    chunk.with_name("zarr.json").unlink()
    assert cbir.verify(three.store, repair=True)["damaged"] == []
    assert three.stored("mine") == vectors

    chunk.unlink()
    earlier.pop().unlink()
    result = run(*CBIR, "verify", three.store, "--repair")
    assert (result.returncode, "--drop-imported" in result.stderr) == (1, True)
    assert three.index()["computed"] == 2
    chunk.write_bytes(data)  # From a backup.
    assert three.stored("mine") == vectors

    chunk.unlink()
    assert run(*CBIR, "verify", three.store, "--drop-imported").returncode == 0
    assert np.isnan(list(three.stored("mine").values())).all()


def test_any_flipped_bit_of_a_manifest_is_noticed(three):
    file, files = manifest_file(three, 3), open_files(three.store)
    sound = file.read_bytes()
    for bit in [*range(8 * 50), *range(8 * 50, 8 * len(sound), 61)]:
        data = bytearray(sound)
        data[bit // 8] ^= 1 << bit % 8
        file.write_bytes(data)
        with pytest.raises(CbirError, match="damaged"):
            commits.read_manifest(files, 3)
    shutil.copy(manifest_file(three, 2), file)
    assert run(*CBIR, "verify", three.store).returncode == 1


def test_a_leftover_receipt_does_not_undo_a_repair(album, monkeypatch):
    album.fill(2)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        album.index()
    HARMS["zeroed"](album.chunks()[0])
    cbir.verify(album.store, repair=True)
    assert album.index()["computed"] == 2
    assert album.stored() == album.expected()


def test_a_damaged_catalog_takes_a_restore(three):
    HARMS["cut"](three.store / three.manifest().catalog.name)
    with pytest.raises(CbirError, match="damaged"):
        three.index()
    with pytest.raises(CbirError, match="cbir restore"):
        cbir.verify(three.store, repair=True)
    cbir.restore(three.store, 2)
    assert three.index()["computed"] == 2


def test_a_damaged_manifest_is_mended_as_the_error_says(three):
    for number in (1, 3):
        HARMS["cut"](manifest_file(three, number))
    with pytest.raises(CbirError, match="delete its folder"):
        three.open()
    shutil.rmtree(manifest_file(three, 3).parent)
    assert cbir.verify(three.store)["damaged"][0]["snapshots"] == [1]
    with pytest.raises(CbirError, match="--keep-days 0"):
        cbir.compact(three.store)
    cbir.compact(three.store, keep_days=0)
    assert cbir.verify(three.store)["damaged"] == []
    three.index()
    assert three.stored() == three.expected()


def test_the_verify_command_fails_on_damage(three):
    three.chunks()[0].unlink()
    result = run(*CBIR, "verify", three.store, "--json")
    assert (result.returncode, len(json.loads(result.stdout)["damaged"])) == (1, 1)
    assert run(*CBIR, "verify", three.store, "--repair").returncode == 0


def test_a_newer_format_is_refused_by_all_and_left_alone(three):
    manifest_file(three, 3).write_text('{"format": 3, "other": "fields"}')
    before = tree(three.store)
    for use in (cbir.open_store, cbir.verify, cbir.compact, cbir.pin, lambda _: three.index()):
        with pytest.raises(CbirError, match=r"format 3.*Upgrade"):
            use(three.store)
    assert tree(three.store) == before


def test_plain_zarr_and_parquet_read_a_store(three):
    manifest = json.loads(max(three.store.glob("manifests/*/manifest.json")).read_text())
    catalog = pq.read_table(three.store / manifest["catalog"]["name"]).to_pylist()
    ((key,),) = manifest["recipes"][0]["features"]
    feature = manifest["features"][key]
    values = {}
    for segment in feature["segments"]:
        array = zarr.open_array(three.store / f"segments/{key}/{segment['name']}.zarr", mode="r")
        values |= dict(enumerate(array[:, 0].tolist(), segment["first"]))
    assert {row["path"]: values[row[key]] for row in catalog} == three.expected()

"""An index run's cost follows what changed, and it never loses images silently."""

import errno
import json
import os
import shutil
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cbir_tasks as cbir
from cbir_tasks import CbirError
from cbir_tasks.descriptors import registry
from cbir_tasks.files.locations import Location
from cbir_tasks.indexing import partition
from tests.support.album import LISTED, Album, album_fixture, counts, picture, recipe, run, tree  # noqa: F401


@pytest.fixture
def six(album):
    album.fill(6)
    assert counts(album.index()) == {"added": 6, "computed": 6}
    return album


@pytest.fixture
def reads(monkeypatch):
    """`reads.count` has the reads of each image, and `reads.faults` the errors still to raise."""
    read = Location.read

    def spy(location, name=""):
        if name.endswith(".bmp"):
            spy.count[name] += 1
            if spy.faults.get(name):
                raise spy.faults[name].pop()
        return read(location, name)

    spy.count, spy.faults = Counter(), {}
    monkeypatch.setattr(Location, "read", spy)
    monkeypatch.setattr(partition, "_PAUSES", (0, 0, None))
    return spy


def denied():
    return [PermissionError(errno.EACCES, "Access denied")] * 99


def swap(album):
    for path, to in (("000.bmp", "x"), ("001.bmp", "000.bmp"), ("x", "001.bmp")):
        album.move(path, to)


EDITS = {
    "add": (lambda a: a.put("new.bmp", 9), {"added": 1, "unchanged": 6, "computed": 1}),
    "change": (lambda a: a.put("000.bmp", 8), {"changed": 1, "unchanged": 5, "computed": 1}),
    "move": (lambda a: a.move("000.bmp", "z/a.bmp"), {"moved": 1, "unchanged": 5}),
    "copy": (lambda a: a.put("copy.bmp", 0), {"added": 1, "unchanged": 6}),
    "touch": (lambda a: a.touch("000.bmp"), {"unchanged": 6}),
    "swap": (swap, {"moved": 2, "unchanged": 4}),
    "remove": (lambda a: a.remove("000.bmp"), {"removed": 1, "unchanged": 5}),
    "overwrite": (
        lambda a: a.move("000.bmp", "001.bmp"),
        {"moved": 1, "removed": 1, "unchanged": 4},
    ),
    "move and copy": (
        lambda a: (a.move("000.bmp", "a.bmp"), a.put("b.bmp", 0)),
        {"moved": 1, "added": 1, "unchanged": 5},
    ),
    "add twins": (
        lambda a: (a.put("a.bmp", 9), a.put("b.bmp", 9)),
        {"added": 2, "unchanged": 6, "computed": 1},
    ),
    "add broken": (lambda a: a.write("a.bmp", b""), {"skipped": 1, "unchanged": 6}),
    "break": (lambda a: a.write("000.bmp", b"junk"), {"damaged": 1, "unchanged": 5}),
}


@pytest.mark.parametrize("name", EDITS)
def test_counts(six, reads, name):
    edit, expected = EDITS[name]
    edit(six)
    summary = six.index()
    assert counts(summary) == expected
    assert sum(summary[name] for name in LISTED) == len(list(six.source.rglob("*.bmp")))
    assert six.stored() == six.expected()
    before = tree(six.store), reads.count.copy()
    assert six.index()["snapshot"] == summary["snapshot"] == 2
    assert (tree(six.store), reads.count) == before


def test_a_broken_file_is_tried_again_when_it_changes_or_on_request(six, reads):
    six.write("a.bmp", b"junk")
    six.index()
    assert list(six.skipped()) == ["a.bmp"]
    assert counts(six.index()) == {"unchanged": 6, "skipped": 1}
    six.index(retry_skipped=True)
    assert reads.count == {"a.bmp": 2}
    six.put("a.bmp", 9)
    assert counts(six.index()) == {"added": 1, "unchanged": 6, "computed": 1}
    assert six.skipped() == {}


def test_a_run_with_no_change_loads_nothing_heavy(album):
    album.fill(2)
    album.index("tiles")
    script = "import sys, cbir_tasks; cbir_tasks.index(*sys.argv[1:]); print(*sys.modules)"
    modules = set(run(sys.executable, "-c", script, album.source, album.store).stdout.split())
    assert "pyarrow" in modules
    assert not modules & {"numba", "cv2", "dask", "distributed", "prefect", "zarr", "PIL"}


def test_include_and_exclude(six):
    assert counts(six.index(exclude="00[01].*")) == {"removed": 2, "unchanged": 4}
    summary = six.index(include=["000.bmp", "00[2-4].bmp"], exclude="004.bmp")
    assert counts(summary) == {"returned": 1, "removed": 2, "unchanged": 2, "computed": 1}
    assert list(six.stored()) == ["000.bmp", "002.bmp", "003.bmp"]


def test_a_store_remembers_its_patterns_until_they_are_changed_or_cleared(six, caplog):
    six.index(exclude="000.*")
    assert counts(six.index()) == {"unchanged": 5}
    assert counts(six.index(include="00[0-3].*")) == {"unchanged": 3, "removed": 2}
    assert "from --exclude '000.*' to --include '00[0-3].*' --exclude '000.*'" in caplog.text
    assert six.index()["snapshot"] == 3
    about = six.open().info()
    assert (about["include"], about["exclude"]) == (["00[0-3].*"], ["000.*"])
    with pytest.raises(CbirError, match=r"no images in .* with --include nothing --exclude"):
        six.index(include="nothing")
    six.index(clear_patterns=True, exclude="005.*")
    assert list(six.stored()) == [f"00{number}.bmp" for number in range(5)]
    six.index(clear_patterns=True)
    assert six.index()["unchanged"] == 6


def test_rehash_catches_an_edit_that_kept_size_and_time(six):
    file = six.source / "000.bmp"
    moment = file.stat().st_mtime_ns
    file.write_bytes(picture(8))
    os.utime(file, ns=(moment, moment))
    assert counts(six.index()) == {"unchanged": 6}
    assert counts(six.index(rehash=True)) == {"changed": 1, "unchanged": 5, "computed": 1}
    assert six.stored() == six.expected()


def test_a_rehash_that_finds_nothing_commits_nothing(album):
    album.put("a.bmp", 1)
    album.put("b.bmp", 1)
    album.index(partition_size=1)
    assert album.index(rehash=True)["snapshot"] == 1


def test_a_dry_run_reads_no_image_and_writes_nothing(six, reads):
    six.remove("000.bmp", "001.bmp", "002.bmp", "004.bmp")
    six.put("new.bmp", 9)
    before = tree(six.folder)
    plan = six.index(dry_run=True)
    assert (plan["read_examples"], plan["vanished_paths"]) == (["new.bmp"], 4)
    assert plan["surely_removed"] == 3
    assert cbir.index(six.source, six.folder / "other", dry_run=True)["to_read"] == 3
    assert (tree(six.folder), reads.count) == (before, {})


def test_a_new_recipe_computes_only_what_is_missing(six):
    first = six.chunks()
    groups = [{"descriptors": ["color", {"name": "color", "gain": 2}]}]
    summary = six.index(cbir.parse_recipe({"name": "both", "groups": groups}))
    assert counts(summary) == {"unchanged": 6, "computed": 6}
    assert list(first[0].parent.parent.glob("*/c.*")) == first
    assert six.stored("both")["005.bmp"] == [5, 0, 0, 10, 0, 0]
    assert six.open().recipes == ["color", "both"]


def test_changed_weights_and_recipes_of_known_features_read_no_image(six, reads):
    assert six.index([recipe(weight=2), recipe("again")])["snapshot"] == 2
    assert six.manifest().recipes[0].recipe.groups[0].weight == 2
    assert six.index((), drop_recipes="color")["snapshot"] == 3
    assert (six.open().recipes, reads.count) == (["again"], {})
    with pytest.raises(CbirError, match="would leave no recipe"):
        six.index((), drop_recipes="again")


def test_a_new_version_of_a_descriptor_is_never_mixed_with_the_old(six, reads):
    doubled = replace(registry._added["color"], target=lambda t, gain: 2.0 * t.rgb[0, 0], version=2)
    registry._added["color"] = doubled
    reads.faults["001.bmp"] = denied()
    assert counts(six.index(())) == {"unchanged": 5, "stale": 1, "computed": 5}
    assert np.isnan(six.stored()["001.bmp"]).all()
    reads.faults.clear()
    assert counts(six.index(())) == {"unchanged": 6, "computed": 1}
    assert six.stored() == six.expected(gain=2)
    assert six.stored(snapshot=1) == six.expected()


def test_a_descriptor_that_changes_shape_without_a_new_version_is_refused(six):
    registry._added["color"] = replace(registry._added["color"], target=lambda t, gain: [1, 2])
    six.put("a.bmp", 9)
    with pytest.raises(CbirError, match="raise its version"):
        six.index()
    registry._added["color"] = replace(registry._added["color"], target=lambda t, gain: t.rgb[0, 0])
    assert six.index()["added"] == 1
    assert six.stored() == six.expected()


def test_annotations_and_imported_vectors_follow_their_files(six):
    paths = sorted(six.expected())
    six.write("was broken.bmp", b"junk")
    six.index()
    stars = pa.table({"path": paths, "stars": [0, 1, 2, 3, 4, float("nan")]})
    pq.write_table(stars, six.folder / "stars.parquet")
    cbir.annotate(six.store, six.folder / "stars.parquet")
    last = cbir.import_vectors(np.arange(6.0)[:, None], six.store, paths, "mine")["snapshot"]
    assert six.index()["snapshot"] == six.index(rehash=True)["snapshot"] == last
    six.move("001.bmp", "was broken.bmp")
    six.put("002.bmp", 20)
    six.touch("003.bmp")
    six.index()
    stars = dict(
        zip(*six.open().table().select(["path", "stars"]).to_pydict().values(), strict=True)
    )
    assert [stars[path] for path in ("was broken.bmp", "002.bmp", "003.bmp")] == [1, 2, 3]
    mine = six.stored("mine")
    assert (mine["was broken.bmp"], mine["003.bmp"]) == ([1], [3])
    assert np.isnan(mine["002.bmp"]).all()


def test_a_passing_fault_is_retried_within_the_run(six, reads):
    six.put("a.bmp", 9)
    reads.faults["a.bmp"] = [TimeoutError(), OSError(errno.EIO, "I/O error")]
    assert counts(six.index()) == {"added": 1, "unchanged": 6, "computed": 1}
    assert reads.count == {"a.bmp": 3}


def test_an_unreadable_file_keeps_its_features_and_is_tried_on_each_run(six, reads):
    old = six.expected()
    six.put("000.bmp", 8)
    six.put("archived.bmp", 9)
    reads.faults |= {"000.bmp": denied(), "archived.bmp": denied()}
    for _ in range(2):
        summary = six.index()
        assert counts(summary) == {"unchanged": 5, "stale": 1, "skipped": 1}
        assert (summary["snapshot"], summary["failed_reads"]) == (2, 2)
    assert six.stored() == old
    assert six.skipped() == {"archived.bmp": "cannot be read: Access denied"}
    reads.faults.clear()
    assert counts(six.index()) == {"added": 1, "changed": 1, "unchanged": 5, "computed": 2}
    assert six.stored() == six.expected()


def test_many_failed_reads_fail_the_run_and_keep_the_rest(six, reads):
    six.fill(10, first=10)
    reads.faults |= {f"0{number}.bmp": denied() for number in range(12, 20)}
    with pytest.raises(cbir.IncompleteError, match=r"8 files .*012.bmp .*Access denied") as caught:
        six.index()
    assert counts(caught.value.summary) == {"added": 2, "unchanged": 6, "skipped": 8, "computed": 2}
    assert len(six.open()) == 8
    assert six.index(max_failed_reads=8)["failed_reads"] == 8
    reads.faults.clear()
    assert six.index()["computed"] == 8


def test_files_that_stay_unreadable_raise_the_alarm_once_and_stop_no_upkeep(six, reads, caplog):
    def night():
        return cbir.pipeline(six.source, six.store, evaluate=False, keep_days=0, workers=0)["index"]

    def fail(numbers):
        for number in numbers:
            six.put(f"{number:03}.bmp", number + 100)
            reads.faults[f"{number:03}.bmp"] = denied()

    six.fill(20, first=30)
    fail([0, 1, *range(10, 14)])
    with pytest.raises(cbir.IncompleteError, match="6 files"):
        night()
    assert [event.action for event in six.manifest().history] == ["compact"]
    assert (night()["failed_reads"], night()["stale"]) == (6, 2)
    assert "one of 6 failed reads" in caplog.text
    # A few more each night add up to another alarm.
    fail(range(14, 17))
    night()
    fail(range(17, 20))
    with pytest.raises(cbir.IncompleteError, match=r"6 files .* 014.bmp"):
        night()
    assert night()["failed_reads"] == 12
    reads.faults.clear()
    assert night()["computed"] == 12
    fail([0, 1, *range(10, 14)])
    with pytest.raises(cbir.IncompleteError):
        night()


def test_an_unreadable_file_does_not_lose_its_id_to_a_copy(six, reads):
    six.put("copy.bmp", 0)
    reads.faults["000.bmp"] = denied()
    assert counts(six.index(rehash=True)) == {"added": 1, "stale": 1, "unchanged": 5}


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda a: shutil.rmtree(a.source), "not a folder that exists"),
        (lambda a: a.remove(*a.expected()), "no images.*--allow-removals"),
        (lambda a: a.remove(*sorted(a.expected())[:4]), "4 of the store's 6.*--allow-removals"),
        (lambda a: [a.write(path, b"encrypted") for path in a.expected()], "6 of the store's 6"),
        (lambda a: (a.remove(*a.expected()), a.fill(6, first=10)), "6 of the store's 6"),
    ],
)
def test_a_great_loss_must_be_confirmed(six, harm, message):
    old = six.expected()
    harm(six)
    with pytest.raises(CbirError, match=message):
        six.index()
    assert (six.open().snapshot, six.stored()) == (1, old)
    six.source.mkdir(exist_ok=True)
    assert six.index(allow_removals=True)["computed"] == 0
    assert six.stored() == six.expected()
    six.put("after.bmp", 30)
    six.index()
    assert six.stored() == six.expected()


def test_half_may_go_unconfirmed(six):
    six.remove("000.bmp", "001.bmp", "002.bmp")
    assert six.index()["removed"] == 3


def test_an_empty_source_makes_no_store(album):
    with pytest.raises(CbirError, match="Found no images"):
        album.index()
    assert not album.store.exists()


def test_a_renamed_top_folder_is_a_move(album):
    album.fill(6, "2024/")
    album.index()
    album.move("2024", "archive")
    assert counts(album.index()) == {"moved": 6}


def test_nothing_under_an_unlistable_folder_is_removed(album, monkeypatch):
    album.fill(4, "a/deep/")
    album.fill(2, "a b/", first=10)
    album.index()
    album.remove("a b/010.bmp")
    scandir = os.scandir

    def failing(folder):
        if folder == album.source / "a":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing)
        summary = album.index(rehash=True)
    assert (counts(summary), summary["unlisted_folders"]) == ({"unchanged": 1, "removed": 1}, 1)
    assert album.stored() == album.expected()


def test_nothing_under_a_link_to_an_absent_mount_is_removed(six):
    mount = Album(six.folder / "mount")
    mount.fill(8, first=10)
    (six.source / "nas").symlink_to(mount.source)
    assert six.index()["images"] == 14
    mount.source.rename(mount.folder / "away")
    summary = six.index()
    assert (summary["snapshot"], summary["images"], summary["unlisted_folders"]) == (2, 14, 1)


def test_another_source_takes_relocate(six):
    six.source = six.source.rename(six.folder / "elsewhere")
    with pytest.raises(CbirError, match="--relocate"):
        six.index()
    assert counts(six.index(relocate=True)) == {"unchanged": 6}
    assert six.open().info()["source"] == str(six.source)


def test_a_store_must_not_hold_other_files(six):
    six.store = six.folder / "papers"
    six.store.mkdir()
    (six.store / ".DS_Store").touch()
    (six.store / "thesis.tex").touch()
    before = tree(six.store)
    with pytest.raises(CbirError, match=r"thesis\.tex"):
        six.index()
    assert tree(six.store) == before
    (six.store / "thesis.tex").unlink()
    assert six.index()["added"] == 6


def test_names_need_not_be_utf8(album):
    album = Album(album.folder / os.fsdecode(b"caf\xe9"))
    for number, name in enumerate(
        [b"\xe9/\xff.bmp", b"\\xe9.bmp", b"line\nbreak.bmp", b"[1]*.bmp"]
    ):
        album.put(os.fsdecode(name), number)
    assert album.index()["added"] == 4
    assert album.stored() == album.expected()
    assert album.open().thumbnail("\\xe9/\\xff.bmp")
    assert album.index()["snapshot"] == 1


def test_the_command_prints_the_counts(album):
    album.fill(2)
    album.write("a.bmp", b"")
    summary = json.loads(run(*album.index_command()).stdout)
    assert (summary["snapshot"], counts(summary)) == (1, {"added": 2, "skipped": 1, "computed": 2})

"""What users attached stays with its picture, and `changes` tells what became of each."""

import json
import os
import shutil

import numpy as np
import pytest

import cbir_tasks as cbir
from tests.support.album import CBIR, album_fixture, counts, picture, run  # noqa: F401


def attach(album):
    """Each image gets its place in the order of paths as its tag and as its vector."""
    paths = album.open().table("path")[0].to_pylist()
    cbir.annotate(album.store, {"path": paths, "tag": list(range(len(paths)))})
    cbir.import_vectors(np.arange(len(paths))[:, None], album.store, paths, "mine")
    return album


def attached(album):
    tags, vectors = album.open().table("tag")[0].to_pylist(), album.stored("mine")
    return {
        path: (tag, None if np.isnan(vector) else vector)
        for tag, (path, (vector,)) in zip(tags, vectors.items(), strict=True)
    }


def changes(album, *snapshots):
    return [tuple(row.values()) for row in cbir.changes(album.store, *snapshots).to_pylist()]


@pytest.fixture
def tagged(album):
    album.fill(4, "a/")
    album.fill(2, "nas/", first=4)
    album.index()
    return attach(album)


@pytest.mark.parametrize("back", ["nas", "elsewhere"])
def test_images_that_were_away_return_with_all_that_they_had(tagged, back):
    before, ids = attached(tagged), tagged.open().table("image_id")[0]
    away = (tagged.source / "nas").rename(tagged.folder / "away")
    summary = tagged.index()
    assert (summary["removed"], summary["missing"]) == (2, 2)
    assert changes(tagged) == [("nas/004.bmp", "removed", None), ("nas/005.bmp", "removed", None)]
    cbir.compact(tagged.store, keep_days=0)
    assert tagged.index()["missing"] == tagged.open().info()["missing"] == 2

    shutil.copytree(away, tagged.source / back, copy_function=shutil.copyfile)
    summary = tagged.index()
    assert (summary["returned"], summary["added"], summary["missing"]) == (2, 0, 0)
    assert attached(tagged) == {path.replace("nas", back): pair for path, pair in before.items()}
    assert tagged.open().table("image_id")[0] == ids
    moved_from = None if back == "nas" else "nas/004.bmp"
    assert changes(tagged)[0] == (f"{back}/004.bmp", "returned", moved_from)


def test_vectors_outlive_the_absence_of_all_their_images(tagged):
    before = attached(tagged)
    away = tagged.source.rename(tagged.folder / "away")
    tagged.source.mkdir()
    tagged.index(allow_removals=True)
    cbir.compact(tagged.store, keep_days=0)
    away.rename(tagged.source)
    assert (tagged.index()["returned"], attached(tagged)) == (6, before)


def test_renumbering_moves_every_picture(tagged):
    for number in (3, 2, 1, 0):
        tagged.move(f"a/00{number}.bmp", f"a/00{number + 1}.bmp")
    tagged.put("a/000.bmp", 50)
    assert counts(tagged.index()) == {"moved": 4, "added": 1, "unchanged": 2, "computed": 1}
    assert list(attached(tagged).values()) == [(None, None), *((n, n) for n in range(6))]


@pytest.mark.parametrize("copied", [False, True])
def test_identical_files_keep_their_own_tags_when_their_folder_is_renamed(album, copied):
    for path in ("a/x.bmp", "a/y.bmp", "b/x.bmp"):
        album.put(path, 1)
    album.index()
    attach(album)
    album.move("a", "z")
    if copied:  # They have new times, and only their names tell them apart.
        album.touch("z/y.bmp")
        album.touch("z/x.bmp")
    else:
        album.move("b", "a")
        album.move("z", "b")
        album.move("b/y.bmp", "0.bmp")
    album.index()
    found = attached(album)
    if copied:
        assert found == {"b/x.bmp": (2, 2), "z/x.bmp": (0, 0), "z/y.bmp": (1, 1)}
    else:  # Between two paths that both still hold that content, nothing tells of a move.
        assert found == {"0.bmp": (1, 1), "a/x.bmp": (0, 0), "b/x.bmp": (2, 2)}


@pytest.mark.parametrize("half", [picture(1)[:30], picture(77)])
def test_a_file_that_was_caught_half_written_keeps_its_vector(tagged, half):
    before = attached(tagged)
    tagged.write("a/001.bmp", half)
    tagged.index()
    assert attached(tagged).get("a/001.bmp", (1, None)) == (1, None)
    cbir.compact(tagged.store, keep_days=0)
    tagged.put("a/001.bmp", 1)
    assert (tagged.index()["missing"], attached(tagged)) == (0, before)
    assert tagged.manifest().departed == []


def test_a_damaged_file_is_named_and_its_picture_may_turn_up_elsewhere(tagged, caplog):
    tagged.write("a/001.bmp", picture(1)[:30])
    summary = tagged.index()
    assert summary["examples"] == [{"path": "a/001.bmp", "change": "damaged", "before": None}]
    assert "a/001.bmp was an image and is now damaged" in caplog.text
    again = tagged.index()
    assert (again["snapshot"], counts(again)) == (
        summary["snapshot"],
        {"unchanged": 5, "damaged": 1},
    )
    assert tagged.skipped()["a/001.bmp"].startswith("damaged: ")

    tagged.put("from backup.bmp", 1)
    assert counts(tagged.index()) == {"unchanged": 5, "returned": 1, "skipped": 1, "computed": 1}
    assert attached(tagged)["from backup.bmp"] == (1, 1)
    assert changes(tagged) == [("from backup.bmp", "returned", "a/001.bmp")]


def test_an_edit_keeps_the_tag_and_a_copy_gets_the_vector(tagged):
    tagged.write("a/001.bmp", b"")
    tagged.put("copy.bmp", 2)
    tagged.index()
    tagged.put("a/001.bmp", 60)
    assert tagged.index()["changed"] == 1
    found = attached(tagged)
    assert (found["a/001.bmp"], found["copy.bmp"]) == ((1, None), (None, 2))


def test_a_new_picture_at_a_departed_ones_path_inherits_nothing(tagged):
    tagged.remove("a/001.bmp")
    tagged.index()
    tagged.put("a/001.bmp", 61)
    assert (tagged.index()["added"], attached(tagged)["a/001.bmp"]) == (1, (None, None))


def test_annotating_meanwhile_keeps_the_values_of_the_missing(tagged):
    tagged.remove("a/001.bmp")
    tagged.index()
    cbir.annotate(tagged.store, {"path": ["a/000.bmp"], "tag": [0.5], "other": ["x"]})
    tagged.put("a/001.bmp", 1)
    tagged.index()
    assert tagged.open().table(["tag", "other"])[:2].to_pydict() == {
        "tag": [0.5, 1],
        "other": ["x", None],
    }


def test_the_missing_and_the_damaged_are_forgotten_on_request(tagged):
    tagged.remove("a/000.bmp")
    tagged.write("a/001.bmp", b"")
    tagged.index()
    assert "Forgot 2" in run(*CBIR, "compact", tagged.store, "--forget-missing").stdout
    tagged.fill(2, "a/")
    assert tagged.index()["added"] == 2
    assert list(attached(tagged).values())[:3] == [(None, None), (None, None), (2, 2)]
    assert min(tagged.open().table("image_id")[0][:2].to_pylist()) > 5


def test_a_store_of_vectors_remembers_the_columns_of_rows_that_an_import_left_out(tmp_path):
    cbir.import_vectors([[1], [2]], tmp_path, ["a", "b"], "mine")
    cbir.annotate(tmp_path, {"path": ["a", "b"], "tag": [1, 2]})
    cbir.import_vectors([[3], [4]], tmp_path, ["b", "c"], "mine")
    assert cbir.changes(tmp_path)["change"].to_pylist() == ["removed", "added"]
    cbir.import_vectors([[5], [6]], tmp_path, ["c", "a"], "mine")
    store = cbir.open_store(tmp_path)
    assert store.table(["path", "tag"]).to_pydict() == {"path": ["a", "c"], "tag": [1, None]}
    assert store.features().compute().tolist() == [[6], [5]]


def test_changes_span_several_nights_and_look_past_upkeep(tagged):
    assert [change for _, change, _ in changes(tagged, 0, 1)] == ["added"] * 6
    tagged.move("a/000.bmp", "b.bmp")
    tagged.put("passing.bmp", 70)
    tagged.index()
    tagged.put("b.bmp", 71)
    tagged.remove("passing.bmp")
    tagged.move("a/001.bmp", "c.bmp")
    tagged.index()
    cbir.compact(tagged.store)
    moved = ("c.bmp", "moved", "a/001.bmp")
    assert changes(tagged) == [("passing.bmp", "removed", None), ("b.bmp", "changed", None), moved]
    assert changes(tagged, 1) == [("b.bmp", "changed", "a/000.bmp"), moved]
    printed = json.loads(run(*CBIR, "changes", tagged.store, "3", "4", "--json").stdout)
    assert [row["change"] for row in printed] == ["moved", "added"]
    with pytest.raises(cbir.CbirError, match="Snapshot 9 does not exist"):
        changes(tagged, 9)


@pytest.mark.parametrize("then", ["nothing", "a new first", "the last overwritten"])
def test_renumbering_is_seen_among_files_of_one_size_and_time(album, then):
    def put(number, picture):
        album.put(f"a/{number}.bmp", picture)
        os.utime(album.source / f"a/{number}.bmp", (1e9, 1e9))

    for number in range(5):
        put(number, 2 * number)
    album.index()
    attach(album)
    last = 3 if then == "the last overwritten" else 4
    for number in range(last, -1, -1):
        album.move(f"a/{number}.bmp", f"a/{number + 1}.bmp")
    if then == "a new first":
        put(0, 50)
    summary = album.index()
    assert (summary["moved"], summary["unchanged"]) == (last + 1, 0)
    assert album.stored() == album.expected()
    assert [attached(album)[f"a/{n + 1}.bmp"] for n in range(4)] == [(n, n) for n in range(4)]
    assert album.index()["snapshot"] == summary["snapshot"]


def test_a_copy_that_has_no_vector_does_not_end_the_memory_of_it(album):
    album.fill(3)
    album.put("copy.bmp", 0)
    album.index()
    cbir.import_vectors([[7]], album.store, ["000.bmp"], "mine")
    for edit in (("put", "000.bmp", 8), ("touch", "copy.bmp"), ("put", "000.bmp", 0)):
        getattr(album, edit[0])(*edit[1:])
        album.index()
    assert album.stored("mine")["000.bmp"] == [7]


def test_changes_that_are_no_longer_known_are_not_called_none(tagged):
    cbir.compact(tagged.store, keep_days=0)
    with pytest.raises(cbir.CbirError, match="no longer known"):
        changes(tagged)
    assert len(changes(tagged, 0)) == 6

"""Several sources in one store."""

import json
import shutil

import pytest

import cbir_tasks as cbir
from tests.support.album import CBIR, album_fixture, counts, picture, recipe, run  # noqa: F401
from tests.support.shards import write_shard


@pytest.fixture
def two(album):
    album.fill(2, "a/")
    album.fill(8, "b/", 10)
    return album


def index(album, *names, **options):
    places = [album.source / name for name in names]
    return cbir.index(places, album.store, recipe(), workers=0, **options)


def paths(album):
    return album.open().table("path")[0].to_pylist()


def test_each_source_has_its_folder_and_full_paths_find_their_images(two):
    two.put("x/a/000.bmp", 50)
    shard = write_shard(two.source / "s.tar", {"1.bmp": picture(60)})
    index(two, "a", "x/a", "s.tar", "a")
    assert paths(two) == ["a/000.bmp", "a/001.bmp", "a~2/000.bmp", "s.tar/1.bmp"]
    store = two.open()
    full = store.full_paths(paths(two))
    assert full[2:] == [f"{two.source}/x/a/000.bmp", f"{shard}/1.bmp"]
    assert all(map(store.thumbnail, full))
    assert store.select(folder=two.source / "x/a").tolist() == [2]
    cbir.annotate(two.store, {"path": full, "n": range(4)})
    assert two.open().table("n")[0].to_pylist() == [0, 1, 2, 3]
    assert index(two, "s.tar", "x/a", "a")["snapshot"] == 2


def test_a_source_is_added_later_without_a_change_to_the_first(two, caplog):
    index(two, "a")
    with pytest.raises(cbir.CbirError, match=r"To add it, give both: cbir index \S+/a \S+/b STORE"):
        index(two, "b")
    assert counts(index(two, "a", "b")) == {"added": 8, "unchanged": 2, "computed": 8}
    assert paths(two)[:3] == ["000.bmp", "001.bmp", "@b/010.bmp"]

    (two.source / "a").rename(two.source / "away")
    two.put("b/new.bmp", 70)
    assert (index(two, "b")["images"], "/a stay as they are" in caplog.text) == (11, True)
    (two.source / "away").rename(two.source / "a")
    two.move("b/010.bmp", "a/b/010.bmp")
    assert counts(index(two, "a", "b")) == {"moved": 1, "unchanged": 10}
    two.put("a/@b/010.bmp", 80)
    with pytest.raises(cbir.CbirError, match="has a folder @b"):
        index(two, "a", "b")


def test_each_source_is_guarded_by_itself(two):
    two.fill(3, "a/", 2)
    index(two, "a", "b")
    two.remove("a/000.bmp", "a/001.bmp", "a/002.bmp")
    with pytest.raises(cbir.CbirError, match=r"remove 3 of \S+/a's 5 images"):
        index(two, "a", "b")
    two.remove("a/003.bmp", "a/004.bmp")
    with pytest.raises(cbir.CbirError, match=r"Found no images in \S+/a,"):
        index(two, "a", "b")
    (two.source / "a").rmdir()
    with pytest.raises(cbir.CbirError, match="not a folder that exists"):
        index(two, "a", "b", allow_removals=True)
    assert two.open().snapshot == 1


@pytest.mark.parametrize("later", [False, True])
def test_a_source_is_moved_or_dropped(two, later):
    if later:
        index(two, "a")
    index(two, "a", "b")
    before = paths(two)
    (two.source / "b").rename(two.source / "c")
    assert counts(index(two, "a", "c", relocate=True)) == {"unchanged": 10}
    assert paths(two) == before and all(map(two.open().thumbnail, before))
    with pytest.raises(cbir.CbirError, match="not clear which"):
        index(two, "d", relocate=True)
    with pytest.raises(cbir.CbirError, match="is no source of the store"):
        index(two, "a", drop_sources=two.source / "b")
    assert counts(index(two, "a", drop_sources=two.source / "c")) == {"unchanged": 2, "removed": 8}
    assert two.open().sources == [str(two.source / "a")]


def test_copies_of_one_shard_in_two_sources_are_kept_apart(album):
    for number in range(3):
        write_shard(album.source / f"a/{number}.tar", {"x.bmp": picture(number)})
    shutil.copytree(album.source / "a", album.source / "b")
    index(album, "a/*.tar", "b/*.tar")
    album.remove("b/1.tar")
    assert counts(index(album, "a/*.tar", "b/*.tar")) == {"unchanged": 5, "removed": 1}


def test_one_file_in_two_sources_is_never_offered_for_removal(two):
    index(two, "", "a")
    copies = two.open().duplicates(max_distance=0)
    assert set(copies["kind"].to_pylist()) == {"original", "link"}
    assert copies["frees"].null_count == len(copies)


def test_the_commands(two):
    for name in ("a/clip.MOV", "b/x.xmp", "b/y.xmp", "b/README", "b/.hidden.txt"):
        two.write(name, b"x")
    done = run(*CBIR, "index", two.source / "a", two.source / "b", two.store, "--recipe", "tiles")
    assert "Passed over, as no images: 2 .xmp, 1 .mov, 1 other" in done.stdout
    assert f"Source    {two.source}/b, as b/" in run(*CBIR, "info", two.store).stdout
    listed = run(*CBIR, "list", two.store, "--folder", "a", "--where", "height = 5", "--json")
    assert [row["path"] for row in json.loads(listed.stdout)] == ["a/001.bmp"]
    assert (
        run(*CBIR, "list", two.store, "--glob", "017*", "-0").stdout == f"{two.source}/b/017.bmp\0"
    )
    header, first, *_ = run(*CBIR, "list", two.store).stdout.splitlines()
    assert (header.split(), first.split()[0]) == (
        ["path", "size", "modified", "width", "height"],
        "a/000.bmp",
    )

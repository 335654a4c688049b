"""Which files a listing finds, and what it says of those it cannot see."""

import errno
import os
import unicodedata
from types import SimpleNamespace

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cbir_tasks as cbir
from cbir_tasks import CbirError
from cbir_tasks.files.locations import Location
from cbir_tasks.files.names import to_name, to_text
from cbir_tasks.sources.listing import tabulate
from cbir_tasks.sources.source import Patterns
from cbir_tasks.sources.trees import open_tree
from tests.support.servers import write_images


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"123")


def listed(root, **patterns):
    return open_tree(Location.of(root)).list(Patterns(**patterns)).files["path"].to_pylist()


@pytest.fixture(params=["disk", "memory"])
def place(request, tmp_path):
    """A function that makes a source of these paths."""
    url = str(tmp_path) if request.param == "disk" else f"memory://{tmp_path.name}"
    fs, root = fsspec.core.url_to_fs(url)

    def source(*paths):
        for path in paths:
            fs.makedirs(f"{root}/{path}".rpartition("/")[0], exist_ok=True)
            fs.pipe_file(f"{root}/{path}", b"123")
        return url

    yield source
    fs.rm(root, recursive=True)


def test_images_are_found_by_suffix_and_sorted(place):
    source = place("b/z.JPG", "b.png", "a b/[1].heic", "notes.txt", "dir.jpg/x.webp", "jpg")
    assert listed(source) == ["a b/[1].heic", "b.png", "b/z.JPG", "dir.jpg/x.webp"]


def test_hidden_files_and_the_litter_of_nas_boxes_are_passed_over(place):
    folders = ".git", "@eaDir", "#recycle", "$RECYCLE.BIN", "a/@Recycle", "a/#snapshot", "__MACOSX"
    source = place("a/1.jpg", "a/._1.jpg", "@home/2.jpg", *(f"{f}/x/1.jpg" for f in folders))
    assert listed(source) == ["@home/2.jpg", "a/1.jpg"]


def test_a_source_may_lie_in_a_hidden_folder(tmp_path):
    make(tmp_path, ".cache/a.jpg")
    assert listed(tmp_path / ".cache") == ["a.jpg"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.PNG", {"a/b/2.png"}),
        ("b", {"a/b/2.png", "b/3.jpg"}),
        ("/b", {"b/3.jpg"}),
        ("./b/", {"b/3.jpg"}),
        ("a/*.jpg", {"a/1.jpg"}),
        ("a/**/*.*g", {"a/1.jpg", "a/b/2.png"}),
        ("[12].*", {"a/1.jpg", "a/b/2.png"}),
        ("[!12].jpg", {"b/3.jpg", "[2019-2020] é/4.jpg"}),
        ("[2019-2020] é", {"[2019-2020] é/4.jpg"}),
        (unicodedata.normalize("NFD", "*é"), {"[2019-2020] é/4.jpg"}),
        ("(+\\", set()),
        ("\udce9", set()),
    ],
)
def test_patterns(place, pattern, matched):
    paths = {"a/1.jpg", "a/b/2.png", "b/3.jpg", "[2019-2020] é/4.jpg"}
    source = place(*paths)
    assert set(listed(source, include=[pattern])) == matched
    assert set(listed(source, exclude=[pattern])) == paths - matched


@pytest.fixture(params=["distinct inodes", "equal inodes"])
def inodes(request, monkeypatch):
    """Over NFS, the subvolumes of btrfs share a device and their inode numbers."""
    stat = os.stat

    def same_inode(*arguments, **options):
        status = stat(*arguments, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ino": 256})

    if request.param == "equal inodes":
        monkeypatch.setattr(os, "stat", same_inode)


def test_every_folder_is_listed(tmp_path, inodes):
    make(tmp_path, *(paths := ["a/1.jpg", "a/a/1.jpg", "b/1.jpg"]))
    assert listed(tmp_path) == paths


def test_links_are_followed_without_looping_or_listing_a_folder_twice(tmp_path, inodes):
    make(tmp_path, "photos/z/1.jpg", "elsewhere/2.jpg", "beside.jpg")
    links = {
        "alias": "z",
        "z/up": "..",
        "z/above": "../..",
        "self": "self",
        "out": "../elsewhere",
        "out2": "../elsewhere",
        "linked.jpg": "z/1.jpg",
        "../elsewhere/back": "../photos",
    }
    for name, target in links.items():
        (tmp_path / "photos" / name).symlink_to(target)
    listing = open_tree(Location.of(tmp_path / "photos")).list(Patterns())
    assert listing.files["path"].to_pylist() == ["linked.jpg", "out/2.jpg", "z/1.jpg"]
    assert listing.files["size"].to_pylist() == [3, 3, 3]
    assert listing.unlisted == {}


def test_a_folder_is_listed_once_through_a_linked_source_and_a_link_to_its_parent(tmp_path):
    make(tmp_path, "photos/1.jpg", "elsewhere/inner/2.jpg", "elsewhere/3.jpg")
    links = {"source": "photos", "photos/a": "../elsewhere/inner", "photos/b": "../elsewhere"}
    for name, target in (links | {"photos/self": "../source"}).items():
        (tmp_path / name).symlink_to(target)
    assert listed(tmp_path / "source") == ["1.jpg", "a/2.jpg", "b/3.jpg"]


def test_a_file_dated_2300_is_indexed_and_its_edit_seen(tmp_path):
    folder, store = write_images(tmp_path / "photos", classes=1), tmp_path / "store"
    file, moment = folder / "class0/0.png", 10_413_792_000
    os.utime(file, (moment, moment))
    assert cbir.index(folder, store, "tiles")["added"] == 4
    assert cbir.index(folder, store)["snapshot"] == 1
    late = cbir.open_store(store).query(id="class0/1.png", where=["date > 2200-01-01"])
    assert late["path"].to_pylist() == ["class0/0.png"]
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    os.utime(file, (moment + 1, moment + 1))
    assert cbir.index(folder, store)["changed"] == 1


def test_times_beyond_64_bits_keep_their_side_and_stay_distinct():
    times = [-(10**20), -(2**63) - 1, -(2**63), None, 0, 2**63 - 1, 2**63, 10**20]
    files = tabulate(("a.jpg", 1, time, None) for time in times)
    kept = files["modified"].cast("int64").to_pylist()
    assert kept[2:6] == times[2:6] and files["etag"][2:6].null_count == 4
    assert max(kept[:2]) < -9e18 and min(kept[6:]) > 9e18
    assert len(set(zip(kept, files["etag"].to_pylist(), strict=True))) == len(times)


def test_dangling_links_are_reported_and_pipes_left_alone(tmp_path):
    (tmp_path / "mount").symlink_to("absent")
    (tmp_path / "gone.jpg").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe.jpg")
    listing = open_tree(Location.of(tmp_path)).list(Patterns())
    assert listing.files.select(["path", "size"]).to_pylist() == [
        {"path": "gone.jpg", "size": None}
    ]
    assert listing.unlisted == {"mount": "no such file or folder"}


def test_a_folder_that_fails_is_reported_unless_excluded(tmp_path, monkeypatch):
    make(tmp_path, "a/1.jpg", "b/2.jpg")
    scandir = os.scandir

    def failing(folder):
        if folder.name == "b":
            raise OSError(errno.ESTALE, "Stale file handle")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", failing)
    listing = open_tree(Location.of(tmp_path)).list(Patterns())
    assert listing.files["path"].to_pylist() == ["a/1.jpg"]
    assert listing.unlisted == {"b": "Stale file handle"}
    assert open_tree(Location.of(tmp_path)).list(Patterns(exclude=["b"])).unlisted == {}


@pytest.mark.parametrize("name", ["absent", "file.jpg"])
def test_a_source_must_be_a_folder(tmp_path, name):
    make(tmp_path, "file.jpg")
    with pytest.raises(CbirError, match="not a folder that exists"):
        listed(tmp_path / name)


@given(st.lists(st.sampled_from([b"\\", b"x", b"e9", b"5c", b"\xe9", b"\xc3", b"\xa9", b"\n"])))
def test_any_name_becomes_valid_text_and_comes_back(pieces):
    name = os.fsdecode(b"".join(pieces))
    assert to_name(to_text(name).encode().decode()) == name

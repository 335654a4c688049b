"""The cache under damage, under its size limit, and among several users."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xxhash

import cbir_tasks as cbir
from cbir_tasks.evaluation import job
from cbir_tasks.files import seals
from cbir_tasks.files.cache import cache_folder, cached, check_cache, discard, open_cached
from cbir_tasks.files.cache_folders import cache_limit
from cbir_tasks.files.storage import open_files
from cbir_tasks.store.reading import Reader
from tests.conftest import missing
from tests.support.vectors import vector_store

VECTORS = np.random.default_rng(0).normal(size=(4200, 6))
LARGE = 5 * 1024**2


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def put(key, size=1000):
    return cached(key, lambda folder: (folder / "data").write_bytes(bytes(size)))


def names(root):
    return sorted(entry.name for entry in (root / "entries").iterdir())


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 64
    file.write_bytes(data)


def rot(file):
    """Flip a bit as a disk does, which leaves the time of modification."""
    before = file.stat()
    flip(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def answer(place):
    store = cbir.open_store(place)
    return [store.query(vector=VECTORS[:2], k=3, rerank=rerank) for rerank in (False, True)]


@pytest.mark.parametrize("damage", [cut, rot, Path.unlink])
def test_a_damaged_view_codes_or_graph_is_rebuilt(root, tmp_path, damage):
    vector_store(tmp_path / "store", VECTORS)
    expected = answer(tmp_path / "store")
    kinds = ["*.codes", "*.rows", "*.graph", "*.npz", "record.json", ".files.sealed"]
    for kind, pick in itertools.product(kinds, (min, max)):
        sound = (file := pick(root.rglob(kind))).read_bytes()
        damage(file)
        assert answer(tmp_path / "store") == expected
        assert check_cache() == []
        assert kind not in kinds[:2] or sound in [each.read_bytes() for each in root.rglob(kind)]


def test_a_large_file_is_read_only_if_it_was_touched_or_the_cache_is_checked(root, monkeypatch):
    file, _ = put("model-a", LARGE) / "data", put("model-b", LARGE)
    hashed, checksum = [], seals._checksum
    monkeypatch.setattr(seals, "_checksum", lambda path: hashed.append(path) or checksum(path))
    cached("model-a", pytest.fail)
    assert hashed == []
    os.utime(file, (1, 1))
    for _ in range(2):
        cached("model-a", pytest.fail)
    assert hashed == [file]
    flip(file)
    assert (put("model-a", LARGE) / "data").read_bytes() == bytes(LARGE)
    assert check_cache() == []
    rot(file)
    assert (check_cache(), names(root)) == (["model-a"], ["model-b"])


def test_files_in_subfolders_are_checked_too():
    def build(folder):
        (folder / "inner").mkdir()
        (folder / "inner/data").write_text("whole")

    cut(cached("model-a", build) / "inner/data")
    assert (cached("model-a", build) / "inner/data").read_text() == "whole"


@pytest.mark.parametrize("damage", [cut, rot, Path.unlink])
def test_a_damaged_fetched_file_is_fetched_again(root, tmp_path, damage):
    files, data = open_files(f"memory://{tmp_path.name}"), os.urandom(LARGE)
    files.write({"blob": data})
    asked = "blob", len(data), xxhash.xxh3_64_hexdigest(data)
    Reader(files, cache=True).read(*asked)
    damage(file := next(root.glob("entries/file-*/[!.]*")))
    assert [Reader(files, cache=True).read(*asked) == data for _ in range(2)] == [True, True]
    files.delete(["blob"])
    assert file.read_bytes() == data


def test_an_evaluation_scores_damaged_checkpoints_again(root, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    store, _ = vector_store(tmp_path / "store", VECTORS[:400], np.arange(400) % 5)
    expected = cbir.evaluate(store).summary()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "RecipeResult", interrupt)
        cbir.evaluate(store)
    first, second, third, *_ = root.glob("evaluations/*/*")
    rot(first)
    assert check_cache() == [str(first.relative_to(root))]
    cut(second)
    rot(third)
    assert cbir.evaluate(store).summary() == expected


def test_an_entry_that_is_evicted_before_it_is_read_is_built_again():
    def read(folder):
        while evictions:
            discard(evictions.pop())
        return (folder / "data").read_text()

    put("file-a")
    evictions = ["file-a"]
    assert open_cached("file-a", lambda folder: (folder / "data").write_text("new"), read) == "new"


def test_one_of_many_who_want_an_entry_builds_it():
    built = []
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: cached("view-a", built.append), range(12)))
    assert len(built) == 1


def test_a_view_its_codes_and_its_graph_stay_until_another_view_is_used(
    root, tmp_path, monkeypatch
):
    monkeypatch.setenv("CBIR_CACHE_GB", "1kB")
    for name, vectors in {"a": VECTORS, "b": -VECTORS}.items():
        vector_store(tmp_path / name, vectors)
    answer(tmp_path / "a")
    built = {file: file.stat().st_mtime_ns for file in root.glob("entries/*/*")}
    first = names(root)
    assert len(first) == 2
    for key in ("file-catalog", "model-network"):
        put(key)
        answer(tmp_path / "a")
    assert {file: file.stat().st_mtime_ns for file in built} == built
    answer(tmp_path / "b")
    assert len(names(root)) == 2 and not set(names(root)) & set(first)


def test_the_least_recently_used_go_first(root, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE_GB", "35kB")
    for moment, key in enumerate(["file-a", "file-b", "file-c"]):
        os.utime(put(key, 10_000), (moment, moment))
    put("file-a")
    put("file-d", 10_000)
    assert names(root) == ["file-a", "file-c", "file-d"]


SIZES = {"20": 20e9, "20GB": 20e9, " 20 gb ": 20e9, "20G": 20e9, "": 20e9, "0": 0, ".5": 5e8}
SIZES |= {"500MB": 5e8, "1.5TB": 1.5e12, "2GiB": 2**31, "2Gi": 2**31, "1e3": 1e12, "1e-3": 1e6}
SIZES |= {"inf": np.inf}


@pytest.mark.parametrize("text", SIZES)
def test_the_size_is_read_as_people_write_it(monkeypatch, text):
    monkeypatch.setenv("CBIR_CACHE_GB", text)
    assert cache_limit() == SIZES[text]


@pytest.mark.parametrize("text", ["lots", "-1", "nan", "1,500", "20 apples", "GB"])
def test_any_other_size_is_refused_before_anything_is_built(monkeypatch, text):
    monkeypatch.setenv("CBIR_CACHE_GB", text)
    with pytest.raises(cbir.CbirError, match=f"CBIR_CACHE_GB must be a size .* not '{text}'"):
        cached("view-a", pytest.fail)


def test_a_write_that_fails_names_the_cache_and_leaves_no_entry(root):
    script = """
import resource, numpy
from cbir_tasks.files.cache import cached, save_array
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
cached("view-a", lambda folder: save_array(folder / "a.npy", numpy.zeros(300)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"Cannot use the cache {root}: File too large." in done.stderr.splitlines()[-1]
    assert names(root) == []


def test_old_entries_make_room_on_a_full_disk(root):
    def build(folder):
        if "file-old" in names(root) or folder.name.startswith("view-huge"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    put("file-old")
    cached("view-a", build)
    assert names(root) == ["view-a"]
    with pytest.raises(cbir.CbirError, match=f"the cache {root}: No space left"):
        cached("view-huge", build)


def test_the_cache_is_not_blamed_for_a_store(tmp_path):
    with pytest.raises(FileNotFoundError, match="segment"):
        cached("view-a", lambda _: (tmp_path / "segment").read_bytes())


def test_a_file_is_refused_as_the_cache(root):
    root.write_text("mine")
    with pytest.raises(cbir.CbirError, match=f"the cache {root}: It is a file"):
        put("view-a")


@pytest.fixture
def machine(monkeypatch):
    """A folder that all users can reach, with a shared cache, homes, and temporary files."""
    if os.geteuid():
        missing("root, to act as other users")
    put("load-modules")  # Other users may be unable to read this Python's files.
    folder = Path(tempfile.mkdtemp())
    for each in (folder, folder / "shared", folder / "homes", folder / "tmp"):
        each.mkdir(exist_ok=True)
        each.chmod(0o1777)
    monkeypatch.setenv("CBIR_CACHE", str(folder / "shared"))
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp"))
    yield folder
    shutil.rmtree(folder)


@contextmanager
def user(number, machine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(machine / f"homes/{number}"))
        os.setresuid(number, number, 0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)


@pytest.mark.parametrize("made", ["by the administrator", "by the first user"])
def test_users_of_a_shared_cache_keep_out_of_each_others_entries(machine, made):
    if made == "by the first user":
        (machine / "shared").rmdir()
    with user(5001, machine):
        first = put("view-a", 1)
    with user(5002, machine):
        assert (put("view-a", 2) / "data").read_bytes() == bytes(2)
        with pytest.raises(PermissionError):
            (first / "data").read_bytes()
        with pytest.raises(PermissionError):
            (first.parent / "view-b").mkdir()
    with user(5001, machine):
        assert cached("view-a", pytest.fail) == first
    assert first.is_relative_to(machine / "shared")


def test_a_folder_that_another_user_made_in_our_name_is_not_used(machine):
    with user(5002, machine):
        (machine / "shared/cbir-5001/entries").mkdir(parents=True)
        for folder in ("cbir-5001", "cbir-5001/entries"):
            (machine / "shared" / folder).chmod(0o777)
    with user(5001, machine):
        assert put("view-a").is_relative_to(machine / "homes/5001")


def test_a_read_only_cache_is_passed_over(machine, caplog):
    (machine / "shared").chmod(0o555)
    with user(5001, machine):
        assert put("view-a") == cached("view-a", pytest.fail)
    used = machine / "homes/5001/cbir"
    assert caplog.messages == [f"Cannot write to the cache {machine}/shared. Using {used} instead."]
    (machine / "homes").chmod(0o555)
    with user(5002, machine):
        assert put("view-a") == machine / "tmp/cbir-5002/entries/view-a"


def test_folders_that_others_could_read_are_closed(root):
    (root / "entries").mkdir(0o755, parents=True)
    root.chmod(0o755)
    assert cache_folder("entries").stat().st_mode & 0o777 == 0o700

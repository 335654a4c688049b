"""Archives, whose readers share one file position."""

import io
import random
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.local import LocalFileOpener

import cbir_tasks as cbir
from cbir_tasks.files.locations import forget_connections
from cbir_tasks.sources.source import Patterns, Wanted
from cbir_tasks.sources.trees import open_tree
from tests.support.servers import write_images


@pytest.fixture(autouse=True)
def closed_archives():
    yield
    forget_connections()


def pack(file, members, year=2020):
    """The URL of a new archive, which is of the kind that the file's suffix names."""
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return f"zip://::{file}"
    with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), (year - 1970) * 31_556_952
            archive.addfile(member, io.BytesIO(data))
    return f"tar://::{file}"


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_threads_each_get_the_bytes_that_they_ask_for(tmp_path, monkeypatch, name):
    def slow_read(self, *size):
        time.sleep(0.001)  # Another thread may now move the position.
        return self.f.read(*size)

    monkeypatch.setattr(LocalFileOpener, "read", slow_read)
    members = {f"{n:02}.jpg": random.Random(n).randbytes(9000) for n in range(16)}
    url = pack(tmp_path / name, members)
    assert list(open_tree(url).read_each([Wanted(name, 9000) for name in members])) == list(
        members.values()
    )
    with ThreadPoolExecutor(8) as pool:
        read = pool.map(lambda path: open_tree(url).read(Wanted(path)), members)
        assert list(read) == list(members.values())


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_names_may_begin_with_a_dot_and_a_slash(tmp_path, name):
    members = {"./a.jpg": b"1", "./b/c.jpg": b"2", "b/d.jpg": b"3", "./b/d.jpg": b"3"}
    source = open_tree(pack(tmp_path / name, members | {"./.hidden/e.jpg": b"4"}))
    paths = source.list(Patterns()).files["path"].to_pylist()
    assert paths == ["a.jpg", "b/c.jpg", "b/d.jpg"]
    assert [source.read(Wanted(path)) for path in paths] == [b"1", b"2", b"3"]
    assert source.list(Patterns(exclude=["/b"])).files["path"].to_pylist() == ["a.jpg"]
    with pytest.raises(FileNotFoundError):
        source.read(Wanted("absent.jpg"))


@pytest.mark.parametrize("year", [1600, 2300])
def test_a_tar_of_a_far_date_gives_what_its_folder_does_and_its_edit_is_seen(tmp_path, year):
    folder = write_images(tmp_path / "photos")
    members = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.png")}
    stores = tmp_path / "of-tar", tmp_path / "of-folder"
    assert cbir.index(pack(tmp_path / "a.tar", members, year), stores[0], "tiles")["added"] == 12
    cbir.index(folder, stores[1], "tiles")
    ours, wanted = (cbir.open_store(store).query(id="class0/0.png", k=12) for store in stores)
    assert ours.equals(wanted)

    members["class1/1.png"] = members["class1/1.png"][:-1] + b"!"
    summary = cbir.index(pack(tmp_path / "a.tar", members, year + 1), stores[0])
    assert (summary["changed"], summary["unchanged"]) == (1, 11)

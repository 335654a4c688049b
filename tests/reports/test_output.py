"""Writing over an earlier report."""

import errno
import os
import resource
import shutil
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import cbir_tasks as cbir
from cbir_tasks.files.locations import forget_connections
from cbir_tasks.files.storage import new_name, open_files
from cbir_tasks.reports import output
from cbir_tasks.reports.cards import Card
from cbir_tasks.reports.ownership import RECORD
from cbir_tasks.reports.sheets import Sheet
from tests.conftest import program
from tests.support.servers import minio
from tests.support.vectors import vector_store

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures/report-0.1.0"
EARLIER = {"report.html": b"1", "qrels.txt": b"2", "a[1].run": b"3"}
LATER = {"report.html": b"4", "summary.csv": b"5"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return vector_store(tmp_path_factory.mktemp("store"), np.eye(6), np.arange(6) // 3)[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3"), program("minio"), "writer", "writer-secret") as s3:
        s3.fs.mkdir("reports")
        yield s3
    forget_connections()


@pytest.fixture(params=["disk", "disk without links", "bucket"])
def out(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if request.param == "disk without links":
        monkeypatch.setattr(os, "link", refuse)
    if request.param != "bucket":
        return tmp_path / "out [1]"
    server = request.getfixturevalue("server")
    (tmp_path / "keys").write_text(
        f"[writer]\naws_access_key_id={server.key}\naws_secret_access_key={server.secret}\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    return server.url(f"reports/{new_name()}", "writer")


def write(out, contents):
    with output.output_folder(out) as folder:
        open_files(folder).write(contents)


def held(out, hidden=True):
    files = open_files(out)
    return {name: files.read(name) for name in files.walk("") if hidden or name[0] != "."}


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_the_earlier_report(store, tmp_path):
    cbir.evaluate(store, out=tmp_path, trec=10)
    before = held(tmp_path)
    with pytest.raises(cbir.CbirError, match="Cannot write the report"), files_of_at_most(5000):
        cbir.evaluate(store, out=tmp_path, measures="P@1")
    assert held(tmp_path) == before


@pytest.mark.parametrize("name", ["sheet.html", "sheet.png", "sheet.jpg"])
def test_a_full_disk_leaves_the_earlier_sheet(tmp_path, name):
    sheet = Sheet("Images", [("all", [Card("a", "a")])], 0)
    (tmp_path / name).write_bytes(b"earlier")
    (tmp_path / name).chmod(0o600)
    with pytest.raises(cbir.CbirError, match="Cannot write"), files_of_at_most(100):
        sheet.save(tmp_path / name)
    assert held(tmp_path) == {name: b"earlier"}
    sheet.save(tmp_path / name)
    status = (tmp_path / name).stat()
    assert (status.st_size > 100, status.st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("killed", [False, True])
def test_a_fault_at_any_move(out, monkeypatch, killed):
    """A fault brings the earlier report back. After a kill, the next run knows what is left."""
    move = output._move

    def failing(step, moves, *arguments):
        number = next(moves)
        if number == step or (killed and number > step):
            raise KeyboardInterrupt
        move(*arguments)

    for step in range(99):
        write(out, EARLIER)
        before = held(out)
        assert before.keys() == {*EARLIER, RECORD}
        with monkeypatch.context() as patch:
            patch.setattr(output, "_move", partial(failing, step, count()))
            if killed:
                patch.setattr(output.ExitStack, "callback", lambda *_: None)
            try:
                write(out, LATER)
            except KeyboardInterrupt:
                assert killed or held(out) == before
            else:
                break
    assert 4 <= step < 9
    assert held(out, hidden=False) == LATER


def test_only_our_unchanged_files_go(out):
    write(out, EARLIER)
    theirs = {"notes.txt": b"mine", "bm25.run": b"mine", "qrels.txt": b"edited"}
    open_files(out).write(theirs)
    write(out, LATER)
    assert held(out, hidden=False) == LATER | theirs
    before = held(out)
    with pytest.raises(cbir.CbirError, match=r"would replace .*qrels\.txt"):
        write(out, EARLIER)
    assert held(out) == before


def test_qrels_that_serve_as_labels_stay(store, tmp_path):
    cbir.evaluate(store, out=tmp_path, trec=10)
    labels = (tmp_path / "qrels.txt").read_bytes()
    cbir.evaluate(store, tmp_path / "qrels.txt", out=tmp_path, trec=10)
    with pytest.raises(cbir.CbirError, match="would replace"):
        cbir.evaluate(store, tmp_path / "qrels.txt", out=tmp_path, trec=10, sample=2)
    cbir.evaluate(store, tmp_path / "qrels.txt", out=tmp_path)
    assert (tmp_path / "qrels.txt").read_bytes() == labels
    assert not (tmp_path / "v.run").exists()


@pytest.mark.parametrize("own_qrels", [False, True])
def test_the_files_of_the_first_release_are_known(out, own_qrels):
    theirs = {
        "bm25.run": b"a/1 Q0 a/2 1 7.5 bm25\na/2 Q0 a/1 1 3.5 bm25\n",
        "kept.run": (FIRST_RELEASE / "old.run").read_bytes(),
        "report.md": b"# My findings\n",
    }
    theirs |= {"qrels.txt": b"a/1 0 a/2 1\n"} if own_qrels else {}
    open_files(out).write(held(FIRST_RELEASE) | theirs)
    write(out, LATER)
    assert held(out, hidden=False) == LATER | theirs


def test_what_a_killed_job_left_goes_after_a_day(tmp_path):
    for name in ("old", "running"):
        shutil.copytree(FIRST_RELEASE, tmp_path / f".cbir-draft-{name}")
    os.utime(tmp_path / ".cbir-draft-old", (0, 0))
    write(tmp_path, LATER)
    assert {file.name for file in tmp_path.iterdir()} == {*LATER, RECORD, ".cbir-draft-running"}

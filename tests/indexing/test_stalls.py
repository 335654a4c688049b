"""Reads that never return. A FIFO, swapped in after the listing, stands for a dead mount."""

import os
import threading
import time
from contextlib import suppress

import pytest

import cbir_tasks as cbir
from cbir_tasks.indexing import reading
from cbir_tasks.runtime.errands import Errand, Stalled
from cbir_tasks.sources.source import Patterns, Wanted
from cbir_tasks.sources.trees import open_tree
from tests.support.album import album_fixture, picture  # noqa: F401


class Blocking(cbir.Monitor):
    """Within `with`, these files are FIFOs from the stage "compute" on."""

    def __init__(self, *files):
        self.files = files

    def __enter__(self):
        return self

    def stage(self, name, work):
        for file in self.files if name == "compute" else ():
            file.rename(file.with_suffix(".kept"))
            os.mkfifo(file)
        return work()

    def __exit__(self, *_):
        for file in self.files:
            fifo = file.rename(file.with_suffix(".fifo"))
            file.with_suffix(".kept").rename(file)
            with suppress(OSError):  # This frees the threads that wait, if there are any.
                os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_read_that_blocks_costs_only_its_file_and_only_for_that_run(album, workers):
    album.fill(3)
    album.index()
    old = album.stored()["001.bmp"]
    album.put("001.bmp", 77)
    album.fill(20, first=10)
    with Blocking(album.source / "001.bmp", album.source / "013.bmp") as monitor:
        summary = album.index(monitor=monitor, workers=workers, image_timeout=1, partition_size=99)
    assert (summary["added"], summary["stale"], summary["failed_reads"]) == (19, 1, 2)
    assert album.skipped()["013.bmp"] == "cannot be read: no answer for 1 s"
    assert album.stored()["001.bmp"] == old
    assert album.index()["computed"] == 2
    assert album.stored() == album.expected()


@pytest.mark.parametrize("partition_size", [5, 999])
def test_a_mount_that_hangs_ends_the_run(album, partition_size):
    album.fill(2)
    album.index()
    album.fill(200, "mount/", first=10)
    with (
        Blocking(*album.source.glob("mount/*")) as monitor,
        pytest.raises(cbir.CbirError, match=r"does not answer.*mount/\d+\.bmp. Check its mount"),
    ):
        album.index(monitor=monitor, image_timeout=0.1, partition_size=partition_size)
    assert (album.open().snapshot, len(album.stored())) == (1, 2)


def trickle(fifo, data, pause):
    with fifo.open("wb", 0) as stream:
        for byte in data:
            stream.write(bytes([byte]))
            time.sleep(pause)


def test_a_slow_read_goes_on_for_as_long_as_bytes_arrive(tmp_path):
    data = picture(1)
    os.mkfifo(tmp_path / "slow.bmp")
    threading.Thread(target=trickle, args=(tmp_path / "slow.bmp", data, 0.02), daemon=True).start()
    assert list(reading.read_each(open_tree(tmp_path), [Wanted("slow.bmp", len(data))], 0.7)) == [
        data
    ]


def test_a_large_read_may_be_silent_for_longer():
    assert Errand(lambda: time.sleep(0.3) or b"data").start().read(10**8, 0.01) == b"data"


@pytest.mark.parametrize("poll", [None, 0.001])
def test_a_read_that_never_ends_is_given_up_even_if_it_polls(poll):
    def stuck():
        while not over.wait(poll):
            pass

    over = threading.Event()
    with pytest.raises(Stalled):
        Errand(stuck).start().read(0, 0.01)
    over.set()


def test_a_listing_that_hangs_is_an_error(album, monkeypatch):
    album.fill(2)
    source, over = open_tree(album.source), threading.Event()
    assert len(reading.answered(source, lambda: source.list(Patterns()), 1).files) == 2
    monkeypatch.setattr(reading, "IMAGE_TIMEOUT", 0.1)
    with pytest.raises(cbir.CbirError, match=r"photos gave no answer for .* Check its mount"):
        reading.answered(source, over.wait, 0.1)
    over.set()

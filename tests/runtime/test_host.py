"""The library changes nothing in the program that calls it."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.images.decoding import decode
from tests.conftest import complaints
from tests.support.servers import write_images

SCRIPT = """
import logging, os, signal, sys, warnings
# These change the process themselves when they are imported, as they would for any caller.
import aiobotocore.session, botocore.parsers, botocore.session, cv2, dask.array, distributed
import numba.np.arraymath, pillow_heif, pyarrow.compute, s3fs, scipy.sparse.csgraph, scipy.special
import threadpoolctl
from PIL import Image

Image.init()
print("The script starts.")

def state():
    return repr([
        Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN), pillow_heif.options.DECODE_THREADS,
        warnings.filters, sys.meta_path, sys.modules["__main__"].__spec__, dict(os.environ),
        numba.config.CACHE_DIR, cv2.getNumThreads(), threadpoolctl.threadpool_info(),
        logging.getLogger("distributed").propagate, signal.pthread_sigmask(signal.SIG_BLOCK, []),
        dask.config.config, botocore.parsers.DEFAULT_TIMESTAMP_PARSER,
        [
            vars(session().get_component("response_parser_factory"))
            for session in (botocore.session.Session, aiobotocore.session.AioSession)
        ],
    ])

numba.njit(lambda: 0)()
before = state()
import cbir_tasks as cbir
from cbir_tasks.files.locations import Location

Location.of("s3://bucket?endpoint=http://127.0.0.1:1")  # This opens no connection.
for workers in (0, 1):
    assert cbir.index("photos", f"store{workers}", "tiles-color", workers=workers)["added"] == 13
store = cbir.open_store("store1")
store.show(store.query("photos/class0/phone.heic"))
store.duplicates()
cbir.evaluate(store, out="report")
print(before)
print(state())
"""


def run(folder, script):
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, complaints(done)) == (0, [])
    return done.stdout.splitlines()


def test_a_script_without_a_main_guard_runs_once_and_keeps_its_settings(tmp_path):
    import pillow_heif

    photos = write_images(tmp_path / "photos")
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), "red")).save(photos / "class0/phone.heic")
    start, before, after = run(tmp_path, SCRIPT)
    assert (start, after) == ("The script starts.", before)


def test_numba_finds_its_blas_but_not_in_a_process_of_our_own(tmp_path):
    script = """
import sys, numpy
from cbir_tasks.runtime.tuning import tune_own_process
{}
from cbir_tasks.descriptors.counting import count_bytes
count_bytes(numpy.zeros(9, "u1"))
print("scipy.linalg" in sys.modules)
import scipy.linalg
"""
    assert run(tmp_path, script.format("")) == ["True"]
    assert run(tmp_path, script.format("tune_own_process()")) == ["False"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF"])
@pytest.mark.parametrize("limit", [100, 3000])
def test_the_hosts_pixel_limit_changes_no_result(monkeypatch, kind, limit):
    """Above the limit Pillow warns, which is an error here. Above twice the limit it refuses."""
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    expected = decode(file.getvalue()).pixels
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    np.testing.assert_array_equal(decode(file.getvalue()).pixels, expected)
    with pytest.raises(cbir.CbirError, match="over the limit of 4,000 pixels"):
        decode(file.getvalue(), max_pixels=4000)

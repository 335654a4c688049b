import os
import subprocess
import sys

SCRIPT = """
import os, pathlib, cbir_tasks
# Root may write anywhere, so the install is only said to be read-only.
install, access = pathlib.Path(cbir_tasks.__file__).parent, os.access
os.access = lambda path, mode, **more: path != install and access(path, mode, **more)
from cbir_tasks.descriptors.counting import count_bytes, np
count_bytes(np.zeros(9, np.uint8))
print(sum(count_bytes.stats.cache_hits.values()))
"""


def test_a_read_only_install_compiles_once(tmp_path):
    environment = os.environ | {"CBIR_CACHE": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-c", SCRIPT]
    assert [int(subprocess.check_output(command, env=environment)) for _ in range(2)] == [0, 1]
    assert list(tmp_path.glob("kernels/*/counting.*"))

"""A small package of kernels, run in new processes while its files and its cache change."""

import json
import os
import subprocess
import sys

import pytest

FILES = {
    "__init__.py": "",
    "numbers.py": "FACTOR = 2\nUNUSED = 0\n",
    "vector.py": """
from numba import types
from numba.extending import intrinsic

class Emitter:
    def combine(self, builder, a, b):
        return builder.add(a, b)

@intrinsic
def combine(_, a, b):
    return types.int64(a, b), lambda _, builder, __, both: Emitter().combine(builder, *both)
""",
    "inner.py": """
from cbir_tasks.kernels.compiling import kernel
from .numbers import FACTOR
from .vector import combine

@kernel
def inner(x):
    return combine(x * FACTOR, x)
""",
    "outer.py": """
from cbir_tasks.kernels.compiling import kernel
from . import inner

@kernel
def outer(x):
    return inner.inner(x) + 1
""",
}
SCRIPT = """
import json, logging
logging.basicConfig(format="%(message)s")
logging.getLogger("cbir").setLevel("INFO")
from toy.outer import outer
{}
print(json.dumps([outer(10), "loaded" if outer.stats.cache_hits else "compiled"]))
"""


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / "toy" / name).write_text(text)
    return tmp_path / "toy"


def run(toy, first=""):
    """The kernel's result, and whether it was compiled or loaded."""
    environment = os.environ | {"CBIR_CACHE": str(toy.parent / "cache"), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", SCRIPT.format(first)]
    done = subprocess.run(command, env=environment, cwd=toy.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert [line[:9] for line in done.stderr.splitlines()] == ["Compiling"] * ("compiled" in result)
    return result


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_kernel_is_compiled_again_only_if_something_in_it_changed(toy):
    assert run(toy) == [31, "compiled"]
    edit(toy / "numbers.py", "UNUSED = 0", "UNUSED = 1")
    edit(toy / "outer.py", "@kernel", "# A comment.\n@kernel")
    assert run(toy) == [31, "loaded"]
    edit(toy / "vector.py", "builder.add", "builder.sub")
    # This edit lands after the import, as a `git pull` does under a running server.
    assert run(toy, "open('toy/numbers.py', 'w').write('FACTOR = 5')") == [11, "compiled"]
    assert run(toy) == [41, "compiled"]


def test_a_read_only_install_compiles_once_and_again_after_damage(toy):
    # Root may write anywhere, so the install is only said to be read-only.
    read_only = (
        "import os; access = os.access; "
        "os.access = lambda path, mode: not str(path).endswith('toy') and access(path, mode)"
    )
    assert [run(toy, read_only)[1] for _ in range(2)] == ["compiled", "loaded"]
    assert not (toy / "__pycache__").exists()
    (saved,) = toy.parent.glob("cache/kernels/*/outer.*")
    saved.write_bytes(saved.read_bytes()[:-100])
    assert run(toy, read_only) == [31, "compiled"]


def test_our_kernels_have_the_same_stamps_in_every_process():
    """Otherwise one would be compiled by every run."""
    script = """
import importlib, pathlib, cbir_tasks
from cbir_tasks.kernels.stamps import stamp
root = pathlib.Path(cbir_tasks.__file__).parent
for file in sorted(root.rglob("*.py")):
    if "kernel\\ndef " in file.read_text():
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        for thing in vars(importlib.import_module(name)).values():
            if hasattr(thing, "py_func"):
                print(name, thing.__name__, stamp(thing).hex())
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    )
    assert first == second
    assert "neighbors.codes scan" in first

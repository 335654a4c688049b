import importlib.util
import shutil
import warnings

import pytest

from cbir_tasks.descriptors.neural import converted, converter
from tests.conftest import missing


@pytest.fixture(scope="session", autouse=True)
def libraries():
    if not all(map(importlib.util.find_spec, ["onnxruntime", "timm", "transformers"])):
        missing("the extra `neural`")


@pytest.fixture
def converting_here(monkeypatch):
    """Convert in this process, which has imported torch already, and where tests can patch."""
    from cbir_tasks.descriptors.neural.converting import convert

    for name, value in converter.EXPORTABLE.items():
        monkeypatch.setenv(name, value)

    def quietly(*arguments):
        with warnings.catch_warnings(action="ignore"):
            convert(*arguments)

    monkeypatch.setattr(converted, "convert_apart", quietly)


@pytest.fixture
def few(sample, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("cat/00", "cat/01", "rocket/00", "rocket/01"):
        shutil.copy(sample / f"{name}.jpg", tmp_path / "in" / f"{name.replace('/', '')}.jpg")
    return tmp_path / "in"

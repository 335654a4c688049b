import logging
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

_home = tempfile.TemporaryDirectory(prefix="cbir-tests-", ignore_cleanup_errors=True)
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_"))]:
    del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    CBIR_CACHE=f"{_home.name}/cache",
    DO_NOT_TRACK="1",
    HF_HUB_ETAG_TIMEOUT="3600",  # The oracles cannot connect with the years that mirrors advise.
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_HOME=f"{_home.name}/prefect",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")
# Whether kernels are compiled depends on what ran before, so tests do not hear of it.
logging.getLogger("cbir").addFilter(lambda record: not record.getMessage().startswith("Compiling"))


def complaints(done):
    """The lines of a finished program's standard error, likewise."""
    return [line for line in done.stderr.splitlines() if not line.startswith("Compiling")]


def missing(what):
    """Skip for want of something, which CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} on PATH")


@pytest.fixture(scope="session")
def data():
    """The folder of real photographs."""
    if not os.environ.get("CBIR_DATA"):
        missing("the photographs that CBIR_DATA names")
    return Path(os.environ["CBIR_DATA"]).resolve()


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The built-in sample's folder. Tests must not change it."""
    from cbir_tasks.sources.sample import write_sample

    write_sample(folder := tmp_path_factory.mktemp("sample"))
    return folder


@pytest.fixture(scope="session")
def sample_store(sample, tmp_path_factory):
    """The sample under the three main recipes. Tests must not change it."""
    import cbir_tasks as cbir

    store = tmp_path_factory.mktemp("store")
    cbir.index(sample, store, ["standard", "tiles", "texture-shape"], workers=0)
    return cbir.open_store(store)

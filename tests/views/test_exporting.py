import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.files.locations import forget_connections
from cbir_tasks.views.exporting import FeatureMatrix
from tests.conftest import program
from tests.support.servers import minio
from tests.support.vectors import vector_store

VECTORS = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize("scaled", [False, True])
def test_an_emptied_store_exports_no_rows_and_all_columns(tmp_path, scaled):
    (photos := tmp_path / "photos").mkdir()
    Image.new("RGB", (64, 64), "red").save(photos / "red.png")
    cbir.index(photos, tmp_path / "store", workers=0)
    (photos / "red.png").unlink()
    cbir.index(photos, tmp_path / "store", workers=0, allow_removals=True)
    store = cbir.open_store(tmp_path / "store")
    features = store.features(scaled=scaled).compute()
    assert (features.shape, features.dtype) == ((0, 1679), np.float32)
    for name in ("flat.parquet", "flat.zarr"):
        store.export(tmp_path / name, scaled=scaled)
    table = pq.read_table(tmp_path / "flat.parquet")
    assert (len(table), table.column_names) == (0, [*store.columns, "standard"])
    assert table["standard"].type.list_size == 1679
    group = zarr.open_group(tmp_path / "flat.zarr", mode="r")
    assert (group["path"][:].shape, group["features/standard"][:].shape) == ((0,), (0, 1679))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3"), program("minio")) as running:
        running.fs.mkdir("out")
        yield running
    forget_connections()


@pytest.fixture
def keys(server, tmp_path, monkeypatch):
    """Put the server's keys under a profile."""

    def write(profile):
        lines = f"aws_access_key_id={server.key}\naws_secret_access_key={server.secret}\n"
        (tmp_path / "keys").write_text(f"[{profile}]\n{lines}")

    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    return write


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("endpoint", [False, True])
def test_zarr_goes_to_s3_with_any_options(server, keys, tmp_path, monkeypatch, profile, endpoint):
    keys("mine" if profile else "default")
    if not endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    options = "&".join(["profile=mine"] * profile + [f"endpoint={server.endpoint}"] * endpoint)
    store, paths = vector_store(tmp_path / "store", VECTORS)
    name = f"out/{profile}-{endpoint}.zarr"
    store.export(f"s3://{name}?{options}".rstrip("?"))
    server.fs.get(name, str(tmp_path / "copy.zarr"), recursive=True)
    group = zarr.open_group(tmp_path / "copy.zarr", mode="r")
    assert group["path"][:].tolist() == paths
    np.testing.assert_array_equal(group["features/v"][:], VECTORS)


@pytest.mark.parametrize("suffix", ["parquet", "zarr"])
def test_an_interrupted_export_leaves_nothing_on_s3(server, keys, tmp_path, monkeypatch, suffix):
    def interrupt(*_):
        raise KeyboardInterrupt

    keys("default")
    store, _ = vector_store(tmp_path / "store", VECTORS)
    server.fs.pipe_file(neighbor := f"out/cut-{suffix}/x.{suffix}.old", b"kept")
    monkeypatch.setattr(FeatureMatrix, "read", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.export(server.url(f"out/cut-{suffix}/x.{suffix}"))
    assert server.fs.find(f"out/cut-{suffix}") == [neighbor]

"""Vectors and columns going into a store, and tables coming out."""

import asyncio
import shutil
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy.spatial.distance import cosine

import cbir_tasks as cbir
from tests.support.album import run

PATHS = ["b/2.jpg", "a/1.jpg", "a/007"]
VECTORS = np.arange(6.0).reshape(3, 2)


def by_path(store, recipe):
    values = store.features(recipe).compute().tolist()
    return dict(zip(store.table()["path"].to_pylist(), values, strict=True))


@pytest.mark.parametrize("dtype", ["float16", ">f8", "uint8"])
def test_import_from_files_keeps_each_vector_with_its_path(tmp_path, dtype):
    np.save(tmp_path / "v.npy", np.asfortranarray(VECTORS.astype(dtype)))
    (tmp_path / "t.csv").write_text("id;Path\n1;b\\2.jpg\n2;./a/1.jpg\n\n3;a/007\n", "utf-8-sig")
    cbir.import_vectors(tmp_path / "v.npy", tmp_path / "store", tmp_path / "t.csv", "mine")
    assert by_path(cbir.open_store(tmp_path / "store"), "mine") == dict(
        zip(PATHS, VECTORS.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("vectors", "paths", "message"),
    [
        (VECTORS, PATHS[:2], "3 vectors but 2 paths"),
        (VECTORS, ["a", "b", "./a"], "./a is repeated, in rows 1 and 3"),
        (VECTORS * [[1], [np.nan], [1]], PATHS, r"a/1.jpg \(row 2\) holds NaN"),
        (VECTORS * [[1], [1], [1e300]], PATHS, r"a/007 \(row 3\)"),
        (VECTORS * [[1], [1e-60], [1]], PATHS, r"row 2\) is too small"),
        (VECTORS[0], PATHS, "images x values"),
    ],
)
def test_a_bad_import_is_refused_by_name_and_writes_nothing(tmp_path, vectors, paths, message):
    with pytest.raises(cbir.CbirError, match=message):
        cbir.import_vectors(vectors, tmp_path, paths, "mine")
    assert not list(tmp_path.iterdir())


def test_importing_again_replaces_and_another_name_joins(tmp_path):
    cbir.import_vectors(VECTORS, tmp_path, PATHS, "one")
    cbir.import_vectors(VECTORS[:2], tmp_path, ["a/1.jpg", "c"], "two")
    cbir.import_vectors(-VECTORS[1:], tmp_path, PATHS[1:], "one")
    store = cbir.open_store(tmp_path)
    expected = {"a/007": [-4, -5], "a/1.jpg": [-2, -3], "c": [np.nan] * 2}
    np.testing.assert_equal(by_path(store, "one"), expected)
    assert store.query(id="c", recipe="two")["path"].to_pylist() == ["a/1.jpg"]


@pytest.mark.parametrize("import_first", [False, True])
def test_reindexing_keeps_vectors_and_columns_with_their_files(sample, tmp_path, import_first):
    source, store = shutil.copytree(sample / "cat", tmp_path / "in"), tmp_path / "store"
    names = [f"{n:02}.jpg" for n in range(4)]
    steps = [
        lambda: cbir.index(source, store, "hu", workers=0),
        lambda: cbir.import_vectors(np.arange(4.0)[:, None], store, names, "mine"),
    ]
    for step in steps[:: -1 if import_first else 1]:
        step()
    pq.write_table(pa.table({"path": names, "n": range(4)}), tmp_path / "t.parquet")
    cbir.annotate(store, tmp_path / "t.parquet")
    (source / "00.jpg").unlink()
    (source / "01.jpg").rename(source / "moved.jpg")
    shutil.copy(sample / "brick/00.jpg", source / "02.jpg")
    cbir.index(source, store, workers=0)
    cbir.compact(store, keep_days=0)
    current = cbir.open_store(store)
    kept = {path: v for path, (v,) in by_path(current, "mine").items() if not np.isnan(v)}
    assert kept == {"moved.jpg": 1, "03.jpg": 3}
    columns = current.table().select(["path", "n"]).drop_null().to_pydict()
    assert columns == {"path": ["02.jpg", "03.jpg", "moved.jpg"], "n": [2, 3, 1]}


def test_a_second_table_updates_only_its_rows(tmp_path):
    cbir.import_vectors(VECTORS, store := tmp_path / "store", PATHS, "v")
    for text in ("path,n,code\na/1.jpg,1,007\nb/2.jpg,2,x\n", "path,n,code\nb/2.jpg,2.5,12\nz,1,1"):
        (tmp_path / "t.csv").write_text(text)
        summary = cbir.annotate(store, tmp_path / "t.csv")
    assert summary["unmatched_examples"] == ["z"]
    table = cbir.open_store(store).table()
    assert table.select(["n", "code"]).to_pydict() == {
        "n": [None, 1, 2.5],
        "code": [None, "007", "12"],
    }
    assert list(cbir.annotate(store, drop=["n"])["columns"]) == ["code"]


def test_features_are_lazy_named_and_scaled_as_compared(sample_store):
    raw, names = sample_store.features("tiles"), sample_store.feature_names("tiles")
    assert raw.shape == (len(sample_store), 942) == (len(sample_store.table()), len(set(names)))
    assert (raw[:, names.index("tile4.hsv.h7s2v2")] == 1).all().compute()
    scaled = sample_store.features(scaled=True).compute()
    assert scaled.shape[1] == len(sample_store.feature_names(scaled=True))
    paths = sample_store.table()["path"].to_pylist()
    best = sample_store.query(id=paths[0], k=1).to_pylist()[0]
    assert cosine(scaled[0], scaled[paths.index(best["path"])]) == pytest.approx(
        best["distance"], rel=1e-4
    )
    z = sample_store.features("texture-shape", scaled=True).compute()
    np.testing.assert_allclose(z.std(axis=0), 1, rtol=1e-3)


def test_exports_are_read_by_other_tools_inside_an_event_loop(sample_store, tmp_path):
    async def notebook():
        sample_store.export(tmp_path / "all.parquet")
        sample_store.export(tmp_path / "all.zarr", "tiles")
        return sample_store.features("tiles").compute()

    expected, paths = asyncio.run(notebook()), sample_store.table()["path"].to_pylist()
    rows = duckdb.sql(f"select path, tiles from '{tmp_path}/all.parquet'").fetchall()
    assert [path for path, _ in rows] == paths
    np.testing.assert_array_equal(np.float32([values for _, values in rows]), expected)
    group = zarr.open_group(tmp_path / "all.zarr", mode="r")
    assert group["path"][:].tolist() == paths
    np.testing.assert_array_equal(group["features/tiles"][:], expected)
    assert group["features/tiles"].attrs["columns"] == sample_store.feature_names("tiles")
    with pytest.raises(cbir.CbirError, match="exists already"):
        sample_store.export(tmp_path / "all.zarr")


def test_the_table_becomes_python_values_without_pandas(sample_store):
    script = (
        "import sys, cbir_tasks as cbir, cbir_tasks.runtime.tuning as tuning\n"
        "sys.meta_path.insert(0, tuning.RefusedImport('pandas', 'pyarrow'))\n"
        "print(cbir.open_store(sys.argv[1]).table().to_pylist()[0]['modified'].year)"
    )
    assert int(run(sys.executable, "-c", script, sample_store.location).stdout) > 2020


def test_open_files_can_be_explained(sample, sample_store):
    with (sample / "cat/00.jpg").open("rb") as first, (sample / "cat/01.jpg").open("rb") as second:
        found = sample_store.query([first, second], k=1, explain=True)
    assert found["path"].to_pylist() == ["cat/00.jpg", "cat/01.jpg"]
    assert all(found["explanation"].to_pylist())

"""Vectors as other tools save them."""

import ml_dtypes
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

import cbir_tasks as cbir
from cbir_tasks.indexing import importing, vectors

VECTORS = np.random.default_rng(0).integers(0, 200, (24, 5)).astype(np.float32)
PATHS = [f"{n:02}.jpg" for n in range(24)]


def vecs(file, values):
    lengths = np.full((len(values), 1), values.shape[1], "<i4")
    file.write_bytes(np.hstack([lengths.view("u1"), values.view("u1")]).tobytes())


def parts(folder):
    """Twelve, without the zeros that would make their names sort as their numbers do."""
    for name in ("img_emb", "text_emb", "metadata"):
        (folder / name).mkdir(parents=True)
    for n in range(12):
        np.save(folder / f"img_emb/img_emb_{n}.npy", VECTORS[2 * n : 2 * n + 2].astype("f2"))
        np.save(folder / f"text_emb/text_emb_{n}.npy", np.ones((2, 5), "f2"))
        about = {"image_path": PATHS[2 * n : 2 * n + 2], "caption": "a", "url": "http://x"}
        pandas.DataFrame(about).to_parquet(folder / f"metadata/metadata_{n}.parquet")


def table(file, column, **others):
    pq.write_table(pa.table({"file_name": PATHS, "e": column, **others}), file, row_group_size=7)


WRITERS = {
    "own.npz": lambda f: np.savez_compressed(f, e=VECTORS, paths=PATHS, labels=np.arange(24)),
    "own.parquet": lambda f: table(f, list(VECTORS.astype(float)), tags=[["a"]] * 24),
    "own-fixed.parquet": lambda f: table(f, pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 5)),
    "own-parts": parts,
    "a.npz": lambda f: np.savez(f, VECTORS, paths=np.array(PATHS, object)),
    "a.fvecs": lambda f: vecs(f, VECTORS),
    "a.bvecs": lambda f: vecs(f, VECTORS.astype("u1")),
    "a.safetensors": lambda f: save_file({"e": VECTORS, "labels": np.arange(24)}, f),
    "half.safetensors": lambda f: save_file({"e": VECTORS.astype(ml_dtypes.bfloat16)}, f),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_gives_the_same_store(tmp_path, monkeypatch, name):
    monkeypatch.setattr(importing, "SEGMENT_BYTES", 200)
    monkeypatch.setattr(vectors, "_BLOCK_VALUES", 35)
    WRITERS[name](file := tmp_path / name)
    if not (has_paths := name.startswith("own")):
        with pytest.raises(cbir.CbirError, match="without paths"):
            cbir.import_vectors(file, tmp_path / "s", recipe="v")
    cbir.import_vectors(file, tmp_path / "s", None if has_paths else PATHS, "v")
    store = cbir.open_store(tmp_path / "s")
    assert store.table()["path"].to_pylist() == PATHS
    assert (store.features().compute() == VECTORS).all()

    cut = file / "metadata/metadata_3.parquet" if file.is_dir() else file
    cut.write_bytes(cut.read_bytes()[:-3])
    with pytest.raises(cbir.CbirError, match="is damaged"):
        cbir.import_vectors(file, tmp_path / "s", PATHS, "v")


def test_one_of_several_arrays_must_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", image=VECTORS, text=VECTORS + 1)
    save_file({"image": VECTORS, "text": VECTORS + 1}, tmp_path / "a.safetensors")
    table(tmp_path / "a.parquet", list(VECTORS), text=list(VECTORS + 1))
    for file in tmp_path.glob("a.*"):
        with pytest.raises(cbir.CbirError, match=r"several: .*text.*--key"):
            cbir.import_vectors(file, tmp_path / "s", PATHS, "v")
        cbir.import_vectors(file, tmp_path / "s", PATHS, "v", key="text")
        assert (cbir.open_store(tmp_path / "s").features().compute() == VECTORS + 1).all()


@pytest.mark.parametrize(
    ("odd", "message"),
    [(None, "row 10 has no vector"), ([1.0], "row 10 has no vector"), ([None] * 5, "09.jpg.*NaN")],
)
def test_a_row_without_a_whole_vector_is_named(tmp_path, odd, message):
    table(file := tmp_path / "a.parquet", [*VECTORS[:9].tolist(), odd, *VECTORS[10:].tolist()])
    with pytest.raises(cbir.CbirError, match=message):
        cbir.import_vectors(file, tmp_path / "s", recipe="v")
    assert not (tmp_path / "s").exists()


def test_parts_that_would_shift_the_paths_are_refused(tmp_path):
    parts(folder := tmp_path / "parts")
    np.save(folder / "img_emb/img_emb_4.npy", VECTORS[:1])
    np.save(folder / "img_emb/img_emb_5.npy", VECTORS[:3])
    with pytest.raises(cbir.CbirError, match=r"img_emb_4\.npy has the shape"):
        cbir.import_vectors(folder, tmp_path / "s", recipe="v")
    (folder / "img_emb/img_emb_4.npy").unlink()
    with pytest.raises(cbir.CbirError, match="part 4 lacks"):
        cbir.import_vectors(folder, tmp_path / "s", recipe="v")

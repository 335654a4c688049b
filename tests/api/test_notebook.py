"""Tables in memory serve wherever files do."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest

import cbir_tasks as cbir
from tests.support.vectors import vector_store

KINDS = {
    "dict": lambda columns: columns,
    "arrow": pa.table,
    "pandas": pandas.DataFrame,
    "pandas by path": lambda columns: pandas.DataFrame(columns).set_index("path"),
    "pandas of Paths": lambda c: pandas.DataFrame(c | {"path": list(map(Path, c["path"]))}),
    "pandas categories": lambda columns: pandas.DataFrame(columns).astype({"path": "category"}),
    "polars": polars.DataFrame,
    "polars categories": lambda c: polars.DataFrame(c).cast({polars.String: polars.Categorical}),
    "arrow views": lambda columns: pa.table(polars.DataFrame(columns)),
}
PATHS = ["a/0.jpg", "a/1.jpg", "b/2.jpg", "b/3.jpg"]
VECTORS = [[0], [1], [3], [7]]


@pytest.fixture
def store(tmp_path):
    return vector_store(tmp_path / "store", np.array(VECTORS), "aabb")[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_imports_annotates_and_labels(tmp_path, kind):
    table = KINDS[kind]({"path": PATHS, "label": [7, 8, 7, 8], "note": ["x", None, "y", "z"]})
    assert cbir.import_vectors(VECTORS, tmp_path, table, "v")["imported"] == 4
    assert cbir.annotate(tmp_path, table)["columns"] == {"label": "int64", "note": "string"}
    found = cbir.open_store(tmp_path).query(id=PATHS[0], where="label = 8", columns="note")
    assert (found["path"].to_pylist(), found["note"].to_pylist()) == (PATHS[1::2], [None, "z"])
    scores = cbir.evaluate(tmp_path, table, measures="MRR").per_query().sort_by("query")
    assert scores["MRR"].to_pylist() == pytest.approx([1 / 2, 1 / 3, 1 / 2, 1 / 2])


@pytest.mark.parametrize("kind", [dict, pandas.Series])
def test_labels_by_path(store, kind):
    labels = kind({PATHS[0]: "x", Path(PATHS[1]): 2, PATHS[2]: ["x", 2], PATHS[3]: None})
    scores = cbir.evaluate(store, labels).per_query().sort_by("query")
    assert scores["class"].to_pylist() == ["x", "2", "x; 2"]
    assert scores["relevant"].to_pylist() == [1, 1, 2]


@pytest.mark.parametrize("kind", [list, np.array, pandas.Series, polars.Series, pa.array])
def test_paths_alone_name_vectors(tmp_path, kind):
    cbir.import_vectors(VECTORS, tmp_path, kind(PATHS), "v")
    assert cbir.open_store(tmp_path).table()["path"].to_pylist() == PATHS


@pytest.mark.parametrize("labels", [7, ["a", "b"], pandas.DataFrame({"path": PATHS})])
def test_what_is_no_table_of_labels_is_refused(store, labels):
    with pytest.raises(cbir.CbirError, match=r"as a table|no 'label' column"):
        cbir.evaluate(store, labels)


def test_a_carried_column_never_replaces_one_of_the_results(store):
    cbir.annotate(store.location, {"path": PATHS, "rank": [9, 8, 7, 6]})
    store = store.latest()
    (row,) = store.query(id=PATHS[0], k=1, columns=store.columns).to_pylist()
    assert (row["path"], row["rank"], row["user:rank"], row["size"]) == (PATHS[1], 1, 8, None)
    with pytest.raises(cbir.CbirError, match="Did you mean 'rank'"):
        store.query(id=PATHS[0], columns="rnak")


def test_show_takes_any_table_or_paths(sample, sample_store, tmp_path):
    paths = ["cat/00.jpg", "brick/01.jpg"]
    (tmp_path / "paths.csv").write_text("path\n" + "\n".join(paths))
    tables = [kind({"path": paths}) for kind in KINDS.values()]
    full = [sample / path for path in paths]
    for images in (*tables, paths, full, pandas.Series(paths), tmp_path / "paths.csv"):
        ((_, cards),) = sample_store.show(images).rows
        assert [(c.path, c.jpeg) for c in cards] == [(p, sample_store.thumbnail(p)) for p in paths]
    results = sample_store.query(id=paths, k=2)
    for same in (results.to_pandas(), polars.from_arrow(results), results.to_pylist()):
        assert sample_store.show(same).html() == sample_store.show(results).html()
    assert "None were found" in sample_store.show([]).html()


def test_a_folder_as_a_query_means_its_images(sample, sample_store, tmp_path, caplog):
    shutil.copytree(sample / "cat", tmp_path / "deep/er")
    for litter in ("broken.jpg", "notes.txt", ".hidden.jpg"):
        (tmp_path / litter).write_text("no picture")
    files = sorted(tmp_path.glob("deep/er/*"))
    assert sample_store.query(tmp_path, k=2) == sample_store.query(files, k=2)
    assert "Passed over 1 " in caplog.text and "broken.jpg" in caplog.text
    (tmp_path / "empty").mkdir()
    with pytest.raises(cbir.CbirError, match="Found no images"):
        sample_store.query(tmp_path / "empty")

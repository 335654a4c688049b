import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cbir_tasks

HEAVY = {
    "numpy",
    "pyarrow",
    "pydantic",
    "PIL",
    "cv2",
    "numba",
    "dask",
    "distributed",
    "prefect",
    "pandas",
}
NAMES = ["=1+1.jpg", "two words.jpg", "line\nbreak\x1b[31m.jpg", "caf\udce9.jpg", "[bold]x.jpg"]


def cbir(*words, status=0, python=(), **options):
    command = [sys.executable, *python, "-m", "cbir_cli", *map(str, words)]
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == status, done.stderr.decode()
    return done


def as_json(*words, **options):
    return json.loads(cbir(*words, "--json", **options).stdout)


def imported(*words):
    lines = cbir(*words, python=["-X", "importtime"]).stderr.decode().splitlines()
    names = [line.rpartition("|")[2].strip() for line in lines]
    return HEAVY & {name.partition(".")[0] for name in names if name != "pandas"}


@pytest.fixture(scope="module")
def place(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    for name in ("cat", "brick"):
        shutil.copytree(sample / name, folder / "in" / name)
    for number, name in enumerate(NAMES):
        (folder / f"in/cat/{number:02}.jpg").rename(folder / "in/cat" / name)
    (folder / "in/empty.jpg").touch()
    counts = as_json("index", folder / "in", folder / "store", "--recipe", "tiles")
    assert (counts["snapshot"], counts["added"], counts["skipped"], counts["computed"]) == (
        1,
        42,
        1,
        42,
    )
    return folder


def test_info_query_and_evaluate_print_their_json(place):
    store = place / "store"
    info = as_json("info", store)
    assert (info["images"], info["recipes"], info["snapshot"]) == (42, ["tiles"], 1)
    assert as_json("info", store, "--skipped") == [
        {"path": "empty.jpg", "reason": "the file is empty"}
    ]
    found = as_json(
        "query",
        store,
        "-",
        "-k",
        2,
        "--sheet",
        place / "piped.html",
        input=(place / "in/brick/00.jpg").read_bytes(),
    )
    assert (place / "piped.html").read_text().count("data:image/jpeg") == 3
    assert found[0] == {"query": "<stdin>", "rank": 1, "path": "brick/00.jpg", "distance": 0}
    assert as_json("query", store, "--id", "brick/00.jpg", "-k", 1)[0]["path"] == found[1]["path"]
    (row,) = as_json("evaluate", store, "--out", place / "report")
    assert (row["recipe"], row["queries"]) == ("tiles", 42)
    assert min(row["P@10"], row["P@20"], row["mAP"]) > 0.8
    assert "data:image/jpeg" in (place / "report/report.html").read_text()


def test_odd_names_stay_text_in_every_form_of_output(place):
    asked = "query", place / "store", "--id", place / "in/brick/00.jpg", "--folder", "cat", "-k", 99
    files = cbir(*asked, "-0").stdout.split(b"\0")[:-1]
    assert set(files) == {bytes(file) for file in (place / "in/cat").iterdir()}
    table = cbir(*asked).stdout
    assert b"\x1b" not in table
    assert len(table.splitlines()) == 2 + 21
    assert b"cat/[bold]x.jpg" in table
    rows = list(csv.DictReader(io.StringIO(cbir(*asked, "--csv").stdout.decode(), newline="")))
    assert "cat/line\nbreak\x1b[31m.jpg" in {row["path"] for row in rows}


def test_commands_import_only_what_they_need(place):
    assert not imported("--help")
    assert not imported("query", "--help")
    assert imported("index", place / "in", place / "store") == {"numpy", "pyarrow", "pydantic"}
    cbir("query", place / "store", place / "in/brick/00.jpg")
    assert not imported("query", place / "store", place / "in/brick/00.jpg") & {
        "dask",
        "prefect",
        "pandas",
    }
    assert not imported("evaluate", place / "store") & {"dask", "prefect", "pandas"}


def test_import_annotate_export_and_upkeep(tmp_path):
    np.save(tmp_path / "v.npy", np.arange(8.0).reshape(4, 2))
    (tmp_path / "t.csv").write_text("path,label\na,x\nb,x\nc,y\nd,y\n")
    here = {"cwd": tmp_path}
    assert (
        as_json("import", "v.npy", "s", "--table", "t.csv", "--recipe", "v", **here)["imported"]
        == 4
    )
    assert b"label (string)" in cbir("annotate", "s", "t.csv", **here).stdout
    found = as_json("query", "s", "--vector", "v.npy", "--where", "label=y", "-k", 1, **here)
    assert [row["path"] for row in found] == ["c", "c", "c", "d"]
    assert as_json("query", "s", "--id", "a", "--column", "label", **here)[0]["label"] == "x"
    assert b"v           2.8284" in cbir("query", "s", "--id", "a", "--explain", **here).stdout
    assert b"mAP" in cbir("evaluate", "s", "--labels", "t.csv", **here).stdout
    assert as_json("export", "s", "out.parquet", "--snapshot", 1, **here) == {
        "snapshot": 1,
        "images": 4,
    }
    assert as_json("duplicates", "s", **here) == []


def test_recipes_are_listed():
    listed = as_json("recipes")
    assert {"standard", "tiles", "texture-shape", "neural"} <= {
        r["name"] for r in listed["recipes"]
    }
    assert [r["name"] for r in listed["recipes"][:2]] == ["standard", "neural"]
    assert b"cumulative = false" in cbir("recipes").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["info", "nowhere"], 1, "No store at"),
        (["index", "nowhere", "new"], 1, "nowhere"),
        (["index", "in", "in/cat"], 1, "other files"),
        (["index", "in", "store", "--recipe", "tile"], 1, "Did you mean 'tiles'"),
        (["query", "store"], 1, "Give a query"),
        (["query", "store", "in/empty.jpg"], 1, "the file is empty"),
        (["query", "store", "-k", "0"], 2, "-k"),
        (["evaluate", "store", "--labels", "no.csv"], 1, "no.csv: no such file"),
        (["evaluate", "store", "--measure", "mapp"], 1, "Unknown measure"),
        (["evaluate", "store", "--snapshot", "9"], 1, "does not exist"),
        (["reproduce", "in/brick"], 1, "Found no classes"),
        (["serch"], 2, "No such command"),
    ],
)
def test_errors_are_short_and_name_the_cause(place, words, status, message):
    done = cbir(*words, "--json", status=status, cwd=place)
    text = done.stderr.decode()
    assert message in text
    assert len(text[text.index("Error: ") :].splitlines()) <= 2
    assert "Traceback" not in text
    assert not done.stdout


def test_a_table_of_several_pages_is_printed_whole(tmp_path):
    paths = [f"{number:05}.jpg" for number in range(20_001)]
    cbir_tasks.import_vectors(np.zeros((len(paths), 2)), store := tmp_path / "store", paths, "v")
    assert [row["path"] for row in as_json("list", store)] == paths
    assert as_json("list", store, "--glob", "*.png") == []
    lines = [line.split() for line in cbir("changes", store).stdout.decode().splitlines()]
    assert [line[1] for line in lines if line[0] == "added"] == paths

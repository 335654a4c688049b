import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cbir_tasks.errors import CbirError
from cbir_tasks.files.paths import match_paths
from cbir_tasks.files.tables import read_table
from cbir_tasks.sources.roots import Root

EXPECTED = {"path": ["b/é 1.jpg", "a/2.jpg", "3.jpg"], "label": ["007", "NA", None]}
PLAIN = "path,label\nb/é 1.jpg,007\na/2.jpg,NA\n3.jpg,\n"


def read(tmp_path, content, required=("path", "label")):
    file = tmp_path / "labels.csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(file, required).to_pydict()


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\n\n,\n  \n"),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("3.jpg,", "3.jpg"),
        PLAIN.replace("007", ' "007" '),
        PLAIN.replace("path,label", "File Name, CLASS"),
        PLAIN.replace("a/2", "path,label\na/2"),
        "\ufeff" + PLAIN,
        "sep=:\n" + PLAIN.replace(",", ":"),
        'Labels, as of "May\n\n' + PLAIN.replace(",", ";"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,7\nb.JPG,8\n",
        "\na.jpg 7\nb.JPG  8 \n",
        "image_id class_id super_class_id path\n1 7 1 a.jpg\n2 8 1 b.JPG\n",
        "2\nimage_name item_id evaluation_status\na.jpg   7 query\nb.JPG   8 gallery\n",
        "path,class_id,class_name\na.jpg,0,7\nb.JPG,1,8\n",
        '\ufeff{"file_name": "a.jpg", "label": 7}\r\n\n{"label": "8", "file_name": "b.JPG"}',
    ],
)
def test_lists_as_benchmarks_publish_them(tmp_path, text):
    table = read(tmp_path, text)
    assert (table["path"], table["label"]) == (["a.jpg", "b.JPG"], ["7", "8"])
    assert table.get("split") == (["query", "gallery"] if "status" in text else None)


def test_spaces_in_a_single_column_part_nothing(tmp_path):
    for header in ("File Name\n", ""):
        assert read(tmp_path, header + "my cat.jpg\n", ["path"]) == {"path": ["my cat.jpg"]}


def test_other_columns_keep_their_headers_and_text(tmp_path):
    text = 'Image\n Path ,Taken By , SPLIT,class\nx,"a, b\nc",query,1.50\n'
    expected = {"path": ["x"], "Taken By": ["a, b\nc"], "split": ["query"], "class": ["1.50"]}
    assert read(tmp_path, text, ["path"]) == expected


def test_a_single_column_keeps_its_commas(tmp_path):
    assert read(tmp_path, "path\na,b.jpg\nc;d.jpg\n", ["path"]) == {"path": ["a,b.jpg", "c;d.jpg"]}


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert read(tmp_path, "path,label") == {"path": [], "label": []}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a.jpg,cat,7\n", "no 'path' column; its header reads 'a.jpg', 'cat', '7'"),
        ("a.jpg 1\nmy b.jpg 2\n", "line 2, has 3 values"),
        ('{"path": "a", "label": 1}\n[1]', "line 2, is not a JSON object"),
        ("path,tag\na,b\n", "no 'label' column"),
        ("file,image,label\n", "'file' and 'image' could each be 'path'"),
        ("path,label,x,x\n", "two columns called 'x'"),
        ("Title\npath,label\n\na,b,c\n", "line 4, has 3 values"),
        ('path,label\na,"b\nc,d\n', "line 2, opens a quote"),
        ('path,label\na,"b\nc,"d\ne,f\n', "line 2, opens a quote"),
        ('path,label,note\na,b,c\na,b,"c\nd,e,f', "line 3, opens a quote"),
        (PLAIN.encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.encode("utf-16-le").replace(b"\xe9", b"e"), "not UTF-8"),
        (b"PAR1 and no more", "damaged"),
    ],
)
def test_the_cause_is_named(tmp_path, content, message):
    with pytest.raises(CbirError, match=message):
        read(tmp_path, content)


def test_parquet_keeps_its_other_types():
    with fsspec.open("memory://tables/t.parquet", "wb") as file:
        pq.write_table(pa.table({"PATH": ["a", ""], "label": [7, None], "year": [1, 2]}), file)
    table = read_table("memory://tables/t.parquet", ["path", "label"])
    assert table.to_pydict() == {"path": ["a", None], "label": ["7", None], "year": [1, 2]}


def test_a_missing_url_is_named_without_its_secrets():
    with pytest.raises(CbirError, match=r"me@host/t\.csv: no such file"):
        read_table("memory://me:secret@host/t.csv?token=secret", ["path"])


def test_paths_are_matched_forgivingly():
    stored = ["a/1.jpg", "caf\u00e9.jpg", "x.jpg", "photos/x.jpg", "\u00f1", "n\u0303"]
    expected = {
        "a/1.jpg": 0,
        ".\\a\\1.jpg": 0,
        "/data/photos/a//1.jpg": 0,
        "file:///data/photos/a/1.jpg": 0,
        "photos/a/1.jpg": 0,
        "cafe\u0301.jpg": 1,
        "photos/x.jpg": 3,
        "n\u0303": 5,
        "./photos/x.jpg": -1,
        "./\u00f1": -1,
        "/elsewhere/a/1.jpg": -1,
        "1.jpg": -1,
        None: -1,
    }
    prefixes = Root(place="/data/photos").prefixes().items()
    found = match_paths(pa.array(list(expected)), pa.chunked_array([stored]), prefixes)
    assert dict(zip(expected, found, strict=True)) == expected


def test_paths_under_a_url():
    typed = pa.array(["s3://bucket/photos/a.jpg", "s3://other/photos/a.jpg"])
    prefixes = Root(place="s3://bucket/photos?anon=true").prefixes().items()
    assert match_paths(typed, pa.array(["a.jpg"]), prefixes).tolist() == [0, -1]

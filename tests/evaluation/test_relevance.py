import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import polars
import pytest

from cbir_tasks.errors import CbirError
from cbir_tasks.evaluation.relevance import NoRelevanceError
from tests.support.rankings import build_relevance, images, wanted


@pytest.fixture
def file(tmp_path):
    def write(text, name="truth.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_folders():
    gallery = images(["a/1", "a/2", "a/3", "b/a/1", "top"], lacking=["a/3"])
    relevance = build_relevance("folder", gallery)
    assert wanted(relevance, gallery) == {"a/1": ["a/2"], "a/2": ["a/1"]}
    assert relevance.relevant(0)[0].tolist() == relevance.own.tolist() == [0, 1]
    assert relevance.gallery.tolist() == [True, True, False, True, True]
    assert [relevance.counts[k] for k in ("unusable", "unlabelled", "nothing_relevant")] == [1] * 3
    assert all(path in " ".join(relevance.notes) for path in ("'a/3'", "'b/a/1'", "'top'"))
    assert relevance.gallery_class_names(np.array([3, 4])).to_pylist() == ["b/a", ""]


def test_wang_numbering():
    gallery = images(["0.jpg", "1000.jpg", "1099.png", "img1.jpg", "x/099.jpg"])
    relevance = build_relevance("wang", gallery)
    assert wanted(relevance, gallery)["0.jpg"] == ["x/099.jpg"]
    assert relevance.query_class_names().to_pylist() == ["africa", "africa", "10", "10"]


def test_several_labels(file):
    gallery = images(list("abcde"))
    text = "path,label\na,7\nb,7\nb,007\nb,007\nc,007\nd,7\ne,\ngone,7\n"
    relevance = build_relevance(file(text), gallery)
    expected = {"a": ["b", "d"], "d": ["a", "b"], "b": ["a", "c", "d"], "c": ["b"]}
    assert list(wanted(relevance, gallery).items()) == list(expected.items())
    assert relevance.query_class_names().to_pylist() == ["7", "7", "7; 007", "007"]
    assert (relevance.counts["unmatched"], relevance.counts["unlabelled"]) == (1, 1)


def test_missing_labels_are_no_class_and_whole_numbers_have_one_spelling(file):
    paths, nan = list("abcdefg"), float("nan")
    floats = [1.0, 1.0, nan, nan, 2.5, 2.5, None]
    spelled = ["1", "1.0", "NA", "NA", "2.5", "2.5", "#N/A"]
    mixed = [1, 1.0, nan, np.float32("nan"), "2.5", 2.5, pandas.NA]
    exponents = ["1.000000e+00", "1.00", "NaN", "NaN", "2.5", "2.5", "nan"]
    forms = [dict(zip(paths, labels, strict=True)) for labels in (floats, spelled, mixed)]
    forms += [pandas.Series(mixed, paths), pandas.DataFrame({"path": paths, "label": mixed})]
    forms.append(polars.DataFrame({"path": paths, "label": floats}))
    for number, labels in enumerate((spelled, exponents)):
        lines = map(",".join, zip(paths, labels, ["NA"] * 7, strict=True))
        forms.append(file("\n".join(["path,label,split", *lines]), f"{number}.csv"))
    for labels in forms:
        relevance = build_relevance(labels, images(paths))
        assert wanted(relevance, images(paths)) == {"a": ["b"], "b": ["a"], "e": ["f"], "f": ["e"]}
        assert relevance.classes.to_pylist() == ["1", "2.5"]
        assert relevance.counts["unlabelled"] == 3
    assert "no label: 2 ('NaN', 'nan')" in relevance.notes[1]


def test_codes_words_and_folders_stay_classes_of_their_own():
    names = ["1.1", "1.10", "12e3", "12000", "7", "007", "1", "1.000", "none", "Nan"]
    labels = {f"{name}/{n}": name for name in names for n in range(2)}
    assert build_relevance(labels, images(list(labels))).classes.to_pylist() == names
    assert build_relevance("folder", images(["NA/1", "NA/2"])).classes.to_pylist() == ["NA"]


def test_splits(file):
    gallery = images(list("abcdef"))
    text = "path,label,split\na,x,Query\nb,x,gallery\nc,x,ignore\nd,x,\ne,x,query\ne,x,gallery\n"
    relevance = build_relevance(file(text), gallery)
    assert wanted(relevance, gallery) == {"a": ["b", "d", "e"], "e": ["b", "d"]}
    assert relevance.own.tolist() == [-1, 4]
    assert np.flatnonzero(relevance.gallery).tolist() == [1, 3, 4, 5]


def test_another_stores_queries(file):
    gallery = images(["a/1", "a/2", "b/1"], contents=[1, 2, 3])
    queries = images(["a/1", "c/1"], contents=[3, 4])
    relevance = build_relevance("folder", gallery, queries)
    assert wanted(relevance, gallery, queries) == {"a/1": ["a/1", "a/2"]}
    assert (relevance.own.tolist(), relevance.counts["identical"]) == ([-1], 1)
    relevance = build_relevance("folder", gallery, queries, query_labels=file("path,label\nc/1,b"))
    assert wanted(relevance, gallery, queries) == {"c/1": ["b/1"]}
    relevance = build_relevance(file("path,label\nc/1,x\na/2,x\nz,x"), gallery, queries)
    assert wanted(relevance, gallery, queries) == {"c/1": ["a/2"]}
    assert relevance.counts["unmatched"] == 1


def test_qrels(file):
    gallery = images(["a b", "c", "d%20", "e"])
    text = "# graded\na%20b 0 c 2\r\na%20b\tQ0\td%20 1\n\na%20b 0 e 0\nc 0 c 1\ne 0 gone 1\n"
    relevance = build_relevance(file(text + "a%20b 0 c 2"), gallery)
    assert wanted(relevance, gallery) == {"a b": ["c", "d%20"]}
    assert relevance.relevant(0)[1].tolist() == [2, 1]
    assert (relevance.counts["unmatched"], relevance.counts["nothing_relevant"]) == (1, 2)


def test_a_sample_is_seeded_and_declared():
    gallery = images([f"{i % 5}/{i}" for i in range(50)])
    one, same, other = (build_relevance("folder", gallery, sample=9, seed=s) for s in (1, 1, 2))
    assert one.queries.tolist() == same.queries.tolist() != other.queries.tolist()
    assert len(wanted(one, gallery)) == 9
    assert one.gallery.all()
    assert "sample of 50, seed 1" in one.protocol
    assert "sample" not in build_relevance("folder", gallery, sample=50).protocol


def test_suspicious_labels_are_pointed_out(file):
    text = "path,label\na,caf\u00e9\nb,cafe\u0301\nc,Caf\u00e9\n"
    relevance = build_relevance(file(text), images(list("abc")))
    assert (len(relevance.queries), relevance.counts["similar_labels"]) == (2, 2)
    assert "say nothing" in build_relevance("folder", images(["a/1", "a/2"])).notes[0]


def test_copies_are_pointed_out():
    gallery = images(["a/1", "a/2", "a/3", "a/4"], contents=[1, 1, 2, 2], lacking=["a/4"])
    assert build_relevance("folder", gallery).counts["identical"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,split\na,x,fold1", "'a' the split 'fold1'"),
        ("path,label,split\na,x,gallery\nb,x,gallery", "no query"),
        ("path,label,split\na,x,query\na,y,ignore", "both ignores and uses 'a'"),
        ("path,label\n/old/a,x\n/old/b,x", "(?s)'/old/a'.*such as 'a'"),
        ("path,label", "No query has a relevant image"),
        ("a 0 b 1\nb 0 a 1\na 0 b 2", "grades 'b' twice for 'a'"),
        ("path,label,split\na,x,query\na,x,train", "both trains and tests on 'a'"),
        ("query,image,gain\na,b,yes", "the gain 'yes'"),
        ("path,label,box\na,x,5 5 2 9\nb,x,", "'a' the box '5 5 2 9'"),
        ("path,label,box\na,x,1 1 5 5\na,y,1 1 6 6\nb,x,", "'a' two boxes"),
        ("a 0 b 1\na 0 my b 1", "line 2, is not"),
    ],
)
def test_faults_are_named(file, text, message):
    with pytest.raises(CbirError, match=message):
        build_relevance(file(text), images(["a", "b"]))


@pytest.mark.parametrize(
    ("paths", "message"),
    [(["1.jpg", "2.jpg"], "--labels wang"), (["a.jpg"], "--labels FILE"), ([], "No query")],
)
def test_without_labels_there_is_advice(paths, message):
    with pytest.raises(NoRelevanceError, match=message):
        build_relevance("folder", images(paths))


def test_heavy_libraries_stay_unloaded(file):
    table = file("path,label,split\n./a/1,x,query\na/2,x,\nb/3,y,\nb/4,y,query\nz,y,", "t.csv")
    script = """
import sys
from tests.support.rankings import evaluate, images, np
from tests.support.rankings import build_relevance
gallery = images(["a/1", "a/2", "b/3", "b/4"], source="/photos")
truths = [build_relevance(labels, gallery) for labels in ("folder", "wang", *sys.argv[1:])]
assert "numba" not in sys.modules
for truth in truths:
    result = evaluate(truth, gallery, {"a": np.eye(4), "b": np.tri(4)})
    result.summary(), result.per_query(), result.per_class(), result.comparisons()
assert not {"scipy.stats", "matplotlib"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, table, file("a/1 0 a/2 1")]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])

"""Search and evaluation by words, against the model in transformers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import cbir_tasks as cbir
from tests.neural.tiny import clip_tokenizer, recipe_for, save_tiny
from tests.support.browsers import browser, page  # noqa: F401
from tests.web.test_api import serving
from tests.web.test_page import shown

SIGLIP = "google/siglip-base-patch16-224"
KINDS = ["astronaut", "brick_wall", "cat", "coffee", "rocket"]


@pytest.fixture(scope="module")
def store(sample, tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    for kind in KINDS:
        (folder := root / "photos" / kind).mkdir(parents=True)
        for name in ("00.jpg", "01.jpg", "02.jpg", "03.jpg"):
            shutil.copy(sample / kind.partition("_")[0] / name, folder)
    table = {"name": "fused", "extends": "text", "projection": {"whitening": 1.0}}
    fused = cbir.parse_recipe(table | {"groups": [{"descriptors": ["hsv"]}]})
    cbir.index(root / "photos", root / "store", ["tiles-color", "text", fused], workers=0)
    return cbir.open_store(root / "store")


def kinds(results):
    return [path.partition("/")[0] for path in results["path"].to_pylist()]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_distances_are_those_of_transformers(store):
    from benchmarks.plain_neural import PlainLoop

    texts = ["A Cat!", "  a rocket,  on its pad ", "東京 café ☕"]
    loop, paths = PlainLoop(SIGLIP), store.table()["path"].to_pylist()[::4]
    pictures = unit(loop([Path(store.source, path) for path in paths]))
    found = store.query(text=texts, k=20, glob="00.jpg").sort_by("path").to_pylist()
    for text, expected in zip(texts, 1 - unit(loop.words(texts)) @ pictures.T, strict=True):
        distances = [row["distance"] for row in found if row["query"] == text]
        np.testing.assert_allclose(distances, expected, atol=0.01)


def test_words_find_their_pictures_and_skip_the_statistics_of_pictures(store):
    assert [each["text"] for each in store.describe_recipes()] == [False, True, True]
    found = store.query(text="a cat", k=4)
    assert kinds(found) == ["cat"] * 4
    assert store.query(text="a cat", k=4, recipe="fused").equals(found)
    assert set(kinds(store.query(text="a cat", folder="coffee"))) == {"coffee"}
    explained = store.query(text="a cat", k=1, explain=True).to_pylist()[0]
    assert explained["explanation"][0]["share"] == pytest.approx(explained["distance"], abs=1e-5)


def test_words_count_as_much_as_an_example(store):
    assert set(kinds(store.query(id="coffee/00.jpg", text="a cat", k=7))) == {"cat", "coffee"}
    both = {"text": ["a cat", "a rocket"], "k": 3}
    assert kinds(store.query(**both, unlike_text="a rocket")) == ["cat"] * 3
    assert kinds(store.query(**both, unlike_id="cat/00.jpg")) == ["rocket"] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " "}, "must have some words"),
        ({"text": "?!"}, "finds no word"),
        ({"text": "cat " * 3000}, "at most"),
        ({"text": "cat", "recipe": "tiles-color"}, "tiles-color takes no words"),
        ({"text": "cat", "keypoints": True}, "no keypoints"),
        ({"text": "cat", "crop": "0,0,1,0.5"}, "needs a picture"),
        ({"unlike_text": "cat"}, "Give a query"),
    ],
)
def test_bad_queries(store, options, message):
    with pytest.raises(cbir.CbirError, match=message):
        store.query(**options)


def test_a_long_text_is_cut_with_a_note(store, caplog):
    assert kinds(store.query(text="a cat " * 100, k=1)) == ["cat"]
    assert "first 64 tokens" in caplog.text


def test_the_command(store):
    command = [sys.executable, "-X", "importtime", "-m", "cbir_cli", "query", store.location]
    done = subprocess.run([*command, "--text", "a cat", "--json"], capture_output=True, text=True)
    assert json.loads(done.stdout) == store.query(text="a cat").to_pylist()
    assert " torch" not in done.stderr and " transformers" not in done.stderr


def test_evaluation_by_class_names_and_by_captions(store, tmp_path):
    def expected(texts, relevant):
        found = store.query(text=texts, k=20).sort_by("path").to_pylist()
        scores = [[-row["distance"] for row in found if row["query"] == text] for text in texts]
        return np.mean(list(map(average_precision_score, relevant, scores, strict=True)))

    texts = [f"not a {kind.replace('_', ' ')}" for kind in KINDS]
    evaluation = cbir.evaluate(store, text="classes", prompt="not a {}", out=tmp_path, trec=5)
    assert [row["recipe"] for row in evaluation] == ["text", "fused"]
    assert evaluation.per_query()["query"].to_pylist() == texts * 2
    assert evaluation[0]["mAP"] == pytest.approx(expected(texts, np.repeat(np.eye(5), 4, axis=1)))
    assert "not a brick wall" in (tmp_path / "report.html").read_text()

    copy = shutil.copytree(store.location, tmp_path / "copy")
    captions = {
        "cat/01.jpg": "eyes_of a cat",
        "cat/02.jpg": "eyes_of a cat",
        "rocket/03.jpg": "sky",
    }
    cbir.annotate(copy, {"path": list(captions), "caption": list(captions.values())})
    paths, texts = store.table()["path"].to_pylist(), ["eyes_of a cat", "sky"]
    relevant = [[captions.get(path) == text for path in paths] for text in texts]
    row = cbir.evaluate(copy, recipes="text", text="column:caption")[0]
    assert (row["queries"], row["mAP"]) == (2, pytest.approx(expected(texts, relevant)))
    for options, message in [
        ({"text": "names"}, "must be classes or column:NAME"),
        ({"text": "classes", "prompt": "a photo"}, "where the words go"),
        ({"text": "column:title"}, "Unknown column"),
        ({"text": "classes", "labels": "column:width"}, "no names to search by"),
    ]:
        with pytest.raises(cbir.CbirError, match=message):
            cbir.evaluate(copy, **options)


def test_http_and_the_page(store, page):  # noqa: F811
    def paths(**query):
        return store.query(k=60, **query)["path"].to_pylist()

    def enter(form, words):
        page.fill(f"#{form} input", words)
        page.press(f"#{form} input", "Enter")
        return shown(page)

    with serving(store.location) as site:
        assert site("api/search", text="a cat").json["recipe"] == "text"
        assert site("api/search", text="a cat", recipe="tiles-color").status == 400
        upload = Path(store.source, "coffee/00.jpg").read_bytes()
        assert site("api/search", upload, text="a cat", k=60).paths == paths(
            images=upload, text="a cat"
        )

        page.goto(f"{site.url}?recipe=tiles-color")
        first = enter("find", words := "<b>a cat</b>")
        assert first == paths(text=words)
        assert words in page.inner_text("#example-name")
        page.click(".card .good")
        assert shown(page) == paths(text=words, id=first[0])
        page.click("#good button")
        assert shown(page) == first
        page.click(".card a")
        assert shown(page) == paths(id=first[0])
        assert enter("refine", "a rocket") == paths(id=first[0], text="a rocket")
        assert enter("find", "coffee") == paths(text="coffee")
        page.go_back()
        page.reload()
        assert shown(page) == paths(id=first[0], text="a rocket")
        assert page.input_value("#refine input") == "a rocket"


def test_a_clip_takes_words_once_it_has_its_tokenizer(few, tmp_path, converting_here):
    import transformers

    run, model, store = (
        save_tiny(tmp_path / "model", "CLIP"),
        tmp_path / "model",
        tmp_path / "store",
    )
    for file in model.glob("tokenizer*"):
        file.unlink()
    cbir.index(few, store, recipe := recipe_for(model, precision="float32"), workers=0)
    with pytest.raises(cbir.CbirError, match="has no tokenizer"):
        cbir.open_store(store).query(text="a cat")
    clip_tokenizer().save_pretrained(model)
    assert cbir.index(few, store, recipe, workers=0)["computed"] == 0
    tokens = clip_tokenizer()(["A cat"], return_tensors="pt")
    words = transformers.CLIPModel.from_pretrained(model).get_text_features(**tokens).pooler_output
    found = cbir.open_store(store).query(text="A cat").sort_by("path")["distance"]
    np.testing.assert_allclose(
        found, 1 - unit(run(few)) @ unit(words.detach().numpy())[0], atol=1e-4
    )

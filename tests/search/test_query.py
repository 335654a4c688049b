import io
import os
import shutil
from datetime import datetime

import fsspec
import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from benchmarks import baselines
from cbir_tasks.reports.cards import Card, draw_cards

CAT = "cat/03.jpg"


def paths(results):
    return results["path"].to_pylist()


@pytest.mark.parametrize("recipe", ["standard", "tiles", "texture-shape"])
def test_every_form_of_a_query_gives_the_same_results(sample, sample_store, recipe):
    file = sample / CAT
    fsspec.filesystem("memory").pipe_file("/cat[1].jpg", file.read_bytes())
    by_id = sample_store.query(id=CAT, k=4, recipe=recipe)
    assert by_id.column_names == ["query", "rank", "path", "distance"]
    row = paths(sample_store.table()).index(CAT)
    with file.open("rb") as stream:
        forms = [file, str(file), "memory://cat[1].jpg", file.read_bytes(), stream]
        forms += [Image.open(file), np.asarray(Image.open(file))]
        vector = sample_store.features(recipe)[row].compute()
        batch = sample_store.query(forms, 5, vector=vector, recipe=recipe)
    assert paths(batch) == [CAT, *paths(by_id)] * 8
    assert batch["distance"].to_pylist() == [0, *by_id["distance"].to_pylist()] * 8
    assert batch["rank"].to_pylist() == [1, 2, 3, 4, 5] * 8


@pytest.mark.parametrize(
    ("recipe", "oracle", "shape"),
    [
        ("tiles", baselines.tiles_distances, (6, 157)),
        ("texture-shape", baselines.texture_shape_distances, (12,)),
    ],
)
def test_distances_equal_the_baselines(sample_store, recipe, oracle, shape):
    raw = sample_store.features(recipe).compute().astype(float)
    if recipe == "tiles":
        raw = np.dstack([part.reshape(len(raw), 6, -1) for part in np.split(raw, [918], axis=1)])
    expected = oracle(raw.reshape(-1, *shape))[0]
    found = sample_store.query(id=paths(sample_store.table())[0], k=999, recipe=recipe)
    np.testing.assert_allclose(found["distance"], np.sort(expected)[1:], rtol=1e-4)


@pytest.mark.parametrize("recipe", ["standard", "tiles", "hu-hausdorff"])
def test_an_exact_copy_comes_first_after_reranking(sample, sample_store, recipe):
    plain = sample_store.query(sample / CAT, 999, recipe=recipe)
    found = sample_store.query(sample / CAT, recipe=recipe, rerank=True)
    assert paths(found)[0] == CAT
    own = dict(zip(paths(plain), plain["distance"].to_pylist(), strict=True))
    assert found["distance"].to_pylist() == [own[path] for path in paths(found)]
    assert found["score"].to_pylist() == sorted(found["score"].to_pylist(), reverse=True)


@pytest.mark.parametrize(
    "recipe",
    [
        *(
            "standard",
            "tiles",
            "texture-shape",
            "tiles-hausdorff",
            "tiles-assignment",
            "hu-hausdorff",
        ),
        cbir.parse_recipe({"name": "c", "extends": "tiles", "distance": "cosine"}),
    ],
)
def test_explanations_add_up_to_the_distance(sample_store, recipe):
    for row in sample_store.query(id=CAT, k=3, recipe=recipe, explain=True).to_pylist():
        total = sum(part["share"] for part in row["explanation"])
        assert total == pytest.approx(row["distance"], rel=1e-4)


def test_an_explanation_points_at_the_tile_that_differs(sample, sample_store):
    pixels = np.array(Image.open(sample / CAT))
    pixels[100:, 200:] = (0, 0, 255)
    best = sample_store.query(pixels, 1, recipe="tiles", glob=CAT, explain=True).to_pylist()[0]
    assert {part["tile"] for part in best["explanation"] if part["share"] > 1e-6} == {5}
    assert {part["descriptor"] for part in best["explanation"]} == {"hsv", "hog", "haralick"}


def test_examples_combine_by_rocchios_rule(tmp_path):
    cbir.import_vectors(np.arange(20.0)[:, None], tmp_path, [f"{n:02}" for n in range(20)], "v")
    store = cbir.open_store(tmp_path)
    assert paths(store.query(id=["04", "08"], combine=True, k=1)) == ["06"]
    assert paths(store.query(id=["04", "08"], unlike_id="00", k=1)) == ["09"]
    assert len(store.query(id=["04", "08"], unlike_id="00", k=99)) == 17


def test_an_extreme_query_has_finite_distances(sample_store):
    stars = np.zeros((256, 384), np.uint8)
    stars[:3, :3] = stars[-3:, 50:53] = stars[40:43, -3:] = 2
    found = sample_store.query(stars, recipe="texture-shape")
    assert np.isfinite(found["distance"]).sum() == 10


def test_a_crop_searches_for_that_part(sample, sample_store):
    both = np.hstack([Image.open(sample / name) for name in (CAT, "brick/00.jpg")])
    assert paths(sample_store.query(both, 1, crop=(0, 0, 0.5, 1))) == [CAT]
    assert paths(sample_store.query(both, 1, crop=(0.5, 0, 1, 1))) == ["brick/00.jpg"]
    stored = sample_store.query(id=CAT, crop=(0, 0, 0.5, 1))
    outside = sample_store.query(sample / CAT, 11, crop=(0, 0, 0.5, 1))
    assert paths(stored) == [path for path in paths(outside) if path != CAT][:10]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_store_answers(sample, tmp_path, count):
    (tmp_path / "in").mkdir()
    for name in ["cat", "brick", "rocket"][:count]:
        shutil.copy(sample / name / "00.jpg", tmp_path / f"in/{name}.jpg")
    cbir.index(tmp_path / "in", tmp_path / "store")
    store = cbir.open_store(tmp_path / "store")
    for rerank in (False, True):
        found = store.query(sample / CAT, rerank=rerank)
        assert (paths(found)[0], len(found)) == ("cat.jpg", count)
        assert found["distance"][0].as_py() > 0
        assert len(store.query(id="cat.jpg", rerank=rerank)) == count - 1


@pytest.fixture(scope="module")
def annotated(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    shutil.copytree(sample / "cat", folder / "in/trip [2019]")
    shutil.copytree(sample / "brick", folder / "in/trip [2019] b")
    moment = datetime(2020, 5, 31, 23, 30).timestamp()
    os.utime(folder / "in/trip [2019]/00.jpg", (moment, moment))
    cbir.index(folder / "in", folder / "store", "hu", workers=0)
    lines = [
        f"trip [2019]\\{n:02}.jpg;{n};{n:03};{n / 10};2024-01-{n + 1:02};{n < 2};owl {n}"
        for n in range(12)
    ]
    (folder / "t.csv").write_text(
        "\n".join(["Path;Stars;code;ratio;seen;keep;size", *lines]), "utf-8-sig"
    )
    assert cbir.annotate(folder / "store", folder / "t.csv")["matched"] == 12
    return cbir.open_store(folder / "store")


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({"folder": "trip [2019]"}, 21),
        ({"folder": ["./trip [2019]/", "trip [2019] b"]}, 42),
        ({"glob": "0[0-2].JPG"}, 6),
        ({"glob": "trip [2019]/1*"}, 10),
        ({"where": "stars >= 9"}, 3),
        ({"where": "Stars != 9"}, 11),
        ({"where": ["stars > 2", "stars<5"]}, 2),
        ({"where": "code = 007"}, 1),
        ({"where": "code = 7"}, 0),
        ({"where": "ratio <= 0.3"}, 4),
        ({"where": "seen < 2024-01-03"}, 2),
        ({"where": "keep = yes"}, 2),
        ({"where": "user:size ~ 'OWL 1'"}, 3),
        ({"where": "size < 1MB"}, 42),
        ({"where": "size < 1 KiB"}, 0),
        ({"where": "width = 288"}, 42),
        ({"where": "size > 1e30"}, 0),
        ({"where": "stars > 9.5", "max_distance": 1e300}, 2),
        ({"where": "date = 2020-05-31"}, 1),
        ({"where": "date > 2020-05-31"}, 41),
    ],
)
def test_filters_apply_before_ranking(sample, annotated, filters, count):
    assert len(annotated.query(sample / CAT, 99, **filters)) == count
    assert len(annotated.query(sample / CAT, 2, **filters)) == min(count, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a query"),
        ({"id": "nowhere.jpg"}, "not in the store"),
        ({"images": "nowhere.jpg"}, "Cannot read nowhere.jpg"),
        ({"images": b"text"}, "not an image"),
        ({"vector": [1, 2]}, "7 values, not 2"),
        ({"vector": [np.nan] * 7}, "NaN"),
        ({"vector": [0] * 7, "k": 0}, "k must be"),
        ({"vector": [0] * 7, "recipe": "tiles"}, "--recipe tiles"),
        ({"vector": [0] * 7, "recipe": "huu"}, "Did you mean 'hu'"),
        ({"vector": [0] * 7, "folder": "trip"}, "no images in a folder"),
        ({"vector": [0] * 7, "where": "star > 1"}, "Did you mean 'Stars'"),
        ({"vector": [0] * 7, "where": "stars > many"}, "holds numbers"),
        ({"vector": [0] * 7, "where": "code > 5"}, "holds text"),
        ({"vector": [0] * 7, "where": "date > 01/02/2024"}, "2024-05-31"),
        ({"vector": [0] * 7, "crop": (0, 0, 100, 100)}, "fractions"),
    ],
)
def test_bad_queries_name_their_cause(annotated, arguments, message):
    with pytest.raises(cbir.CbirError, match=message):
        annotated.query(**arguments)


def test_a_moved_store_with_an_offline_source_answers_and_is_not_written(sample, tmp_path):
    shutil.copytree(sample / "cat", tmp_path / "in")
    cbir.index(tmp_path / "in", tmp_path / "store", workers=0)
    expected = cbir.open_store(tmp_path / "store").query(id="03.jpg")
    shutil.rmtree(tmp_path / "in")
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    before = {file: file.stat().st_mtime_ns for file in moved.rglob("*")}
    store = cbir.open_store(moved)
    assert store.query(id="03.jpg").equals(expected)
    assert len(store.query(sample / CAT, rerank=True)) == 10
    assert store.thumbnail("03.jpg") is None
    assert "03.jpg" in store.show(expected).html()
    assert before == {file: file.stat().st_mtime_ns for file in moved.rglob("*")}


def test_sheets_show_the_query_and_its_results(sample, sample_store, tmp_path):
    page = sample_store.show(sample_store.query(sample / CAT, 7))
    page.save(tmp_path / "sheet.png")
    page.save(tmp_path / "sheet.html")
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (1016, 376)
    assert (tmp_path / "sheet.html").read_text().count("data:image/jpeg") == 8
    assert "srcdoc" in page._repr_html_()


def test_sheets_show_what_was_really_asked(sample, sample_store, tmp_path, monkeypatch):
    def queries(results, *images):
        ((_, cards),) = sample_store.show(results, *images).rows
        return [
            (card.badge, card.jpeg and Image.open(io.BytesIO(card.jpeg)).size) for card in cards
        ]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "cat").mkdir()
    Image.new("RGB", (40, 80), "teal").save("cat/00.jpg")
    query, stored = sample_store.query, queries(sample_store.query(id="cat/00.jpg", k=1))[0][1]
    assert queries(query("cat/00.jpg", 1))[0] == ("query", (40, 80))
    assert queries(query(id="cat/00.jpg", crop="0,0,0.25,0.25", k=1))[0] == (
        "query, cropped",
        (72, 48),
    )
    combined = query("cat/00.jpg", 1, id="cat/01.jpg", unlike_id="coffee/00.jpg")
    assert queries(combined)[:3] == [("query", (40, 80)), ("query", stored), ("unlike", stored)]
    pixels = np.zeros((30, 20, 3), np.uint8)
    assert [queries(query(pixels, 1), *given)[0][1] for given in ([], [pixels])] == [None, (20, 30)]


def test_a_drawn_sheet_has_accents():
    def drawn(name):
        return draw_cards([[Card(name, name)]]).tobytes()

    assert drawn("caf\u00e9") == drawn("cafe\u0301")
    assert len({drawn(name) for name in ("\u00e9", "\u00fc", "\u0142", "\u0436", "e")}) == 5

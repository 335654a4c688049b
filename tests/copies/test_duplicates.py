"""Which files are copies, and which is the original."""

import os
import shutil

import numpy as np
import pillow_heif
import pytest
import skimage
from PIL import Image, ImageEnhance, ImageOps

import cbir_tasks as cbir
from cbir_tasks.copies import confirming
from tests.copies.scenes import age, groups, indexed, photo, reasons, shot_at, slide, written


@pytest.mark.parametrize("recipe", ["standard", "texture-shape"])
def test_altered_copies_join_their_original_under_any_recipe(tmp_path, recipe):
    (source := tmp_path / "in").mkdir()
    for name in ("astronaut", "chelsea", "coffee", "rocket", "camera", "brick", "grass", "gravel"):
        Image.fromarray(getattr(skimage.data, name)()).save(source / f"{name}.png")
    for color in ("black", "white", "red"):
        Image.new("RGB", (300, 200), color).save(source / f"{color}.jpg")
    cat = Image.open(source / "chelsea.png")
    cat.resize((150, 100)).save(source / "a-small.jpg")
    cat.crop((25, 8, 440, 280)).save(source / "a-cropped.jpg", quality=40)
    for number in range(15):
        shutil.copy(source / "coffee.png", source / f"coffee{number}.png")
    before = sorted(source.iterdir())
    cbir.index(source, tmp_path / "store", recipe, workers=0)
    store = cbir.open_store(tmp_path / "store")
    coffee = {"coffee.png": "original"} | {f"coffee{number}.png": "exact" for number in range(15)}
    cats = {"chelsea.png": "original", "a-cropped.jpg": "near", "a-small.jpg": "near"}
    assert groups(found := store.duplicates()) == [cats, coffee]
    assert groups(store.duplicates(max_distance=0)) == [coffee]
    assert store.show(found).html().count("data:image/jpeg") == 19
    assert store.recipes == [recipe]
    assert sorted(source.iterdir()) == before


@pytest.mark.parametrize("workers", [0, 1])
def test_every_kind_of_near_copy_is_found(source, workers):
    photo().save(source / "source.jpg", quality=95)
    cat, expected = Image.open(source / "source.jpg"), {}
    for turn in Image.Transpose:
        cat.transpose(turn).save(source / f"{turn.name}.jpg")
        expected[f"{turn.name}.jpg"] = "turned" if "ROTATE" in turn.name else "mirrored"
    for suffix in ("png", "webp", "avif", "bmp"):
        cat.save(source / f"converted.{suffix}")
    pillow_heif.from_pillow(cat).save(source / "converted.heic", quality=60)
    ImageOps.mirror(cat.crop((9, 5, 380, 250))).resize((248, 164)).save(source / "all.jpg")
    upright = Image.Exif()
    upright[0x112] = 6
    cat.transpose(Image.Transpose.ROTATE_90).save(source / "tagged.jpg", exif=upright)
    expected |= {"all.jpg": "mirrored, cropped, reduced", "tagged.jpg": "saved again"}
    found = indexed(source).duplicates(workers=workers)
    kinds = {file.name: "near" for file in source.iterdir()} | {"source.jpg": "original"}
    assert groups(found) == [kinds]
    assert all(reasons(found)[name].endswith(reason) for name, reason in expected.items())


@pytest.mark.parametrize(
    ("size", "quality"), [((800, 532), 25), ((800, 532), 95), ((520, 346), 90), ((400, 266), 50)]
)
def test_real_detail_beats_size_age_and_name(source, size, quality):
    photo().save(source / "Copy of source.jpg", quality=90)
    Image.open(source / "Copy of source.jpg").resize(size).save(source / "a.jpg", quality=quality)
    age(source / "a.jpg", 9)
    found = indexed(source).duplicates()
    assert groups(found) == [{"Copy of source.jpg": "original", "a.jpg": "near"}]
    assert found["reason"][0].as_py() == "the most detail"


def test_among_equals_the_oldest_leads_and_then_the_plainest_name(source):
    photo().save(source / "Copy of a.jpg", quality=75)
    for name in ("a (1).jpg", "a - Kopie.jpg", "a long name.jpg"):
        shutil.copy(source / "Copy of a.jpg", source / name)
    Image.open(source / "a (1).jpg").save(source / "a finer save.jpg", quality=97)
    Image.open(source / "a (1).jpg").save(source / "a lossless save.png")
    for file in source.iterdir():
        os.utime(file, (1e9, 1e9))
    store = indexed(source)
    for name, reason in (("a long name.jpg", "the plainest name"), ("a (1).jpg", "the oldest")):
        found = store.duplicates()
        assert [found[column][0].as_py() for column in ("path", "reason")] == [name, reason]
        assert found["kind"].to_pylist() == ["original", *["exact"] * 3, "near", "near"]
        age(source / "a (1).jpg", 1)


def test_the_file_with_the_camera_s_tags_leads(source):
    photo().save(source / "a.jpg")
    photo().save(source / "with tags.jpg", exif=shot_at("2026:05:01 10:00:00"))
    age(source / "a.jpg", 9)
    assert groups(indexed(source).duplicates()) == [{"with tags.jpg": "original", "a.jpg": "near"}]


def test_a_sharper_crop_and_a_wider_view_both_stay(source):
    photo().crop((20, 10, 390, 260)).save(source / "sharp.png")
    photo().resize((200, 133)).save(source / "wide.png")
    assert not groups((store := indexed(source)).duplicates())
    assert [sorted(g.values()) for g in groups(store.duplicates(edited=True))] == [
        ["edited", "original"]
    ]


def test_edited_copies_are_found_on_request_and_never_removable(source):
    cat = photo()
    edits = {
        "gray": cat.convert("L"),
        "recolored": ImageEnhance.Color(cat).enhance(1.6),
        "bordered": ImageOps.expand(cat, 40, "black"),
        "partly changed": written(cat, "A cat, long ago", (20, 200), 44, "white"),
        "tilted": cat.rotate(8, Image.BICUBIC),
        "cropped": cat.crop((100, 60, 310, 200)),
        "cropped, mirrored": ImageOps.mirror(cat.crop((60, 30, 300, 200))),
    }
    cat.save(source / "a.png")
    age(source / "a.png", 1)
    cat.save(source / "b.jpg")
    for name, picture in edits.items():
        picture.save(source / f"{name}.jpg", quality=90)
    shutil.copy(source / "gray.jpg", source / "gray 2.jpg")
    for name in ("coffee", "astronaut", "rocket"):
        photo(name).save(source / f"{name}.jpg")
    store, near = indexed(source), {"a.png": "original", "b.jpg": "near"}
    assert groups(store.duplicates()) == [near, {"gray.jpg": "original", "gray 2.jpg": "exact"}]
    found = store.duplicates(edited=True)
    assert groups(found) == [near | {f"{name}.jpg": "edited" for name in [*edits, "gray 2"]}]
    assert {name: reasons(found)[f"{name}.jpg"] for name in edits} == {n: n for n in edits}
    assert store.duplicates(edited=True, removable=True)["path"].to_pylist() == ["b.jpg"]


def test_a_moved_camera_and_a_shared_frame_are_no_edits(source):
    for number, box in enumerate([(0, 0, 340, 230), (30, 20, 370, 250)]):
        photo().crop(box).save(source / f"view{number}.png")
    for letter in "AB":
        sky = written(Image.new("RGB", (300, 200), "skyblue"), letter, (130, 70), 40)
        ImageOps.expand(sky, 4, "black").save(source / f"{letter}.png")
    assert not groups(indexed(source).duplicates(edited=True))


def test_two_stores_share_only_their_leaks(tmp_path):
    for folder, files in {
        "train": {"cat.png": photo(), "cup.png": photo("coffee"), "a.png": photo("astronaut")},
        "test": {"cat.png": photo(), "cup.jpg": ImageOps.mirror(photo("coffee"))},
    }.items():
        (tmp_path / folder).mkdir()
        for name, picture in files.items():
            picture.save(tmp_path / folder / name)
    photo("astronaut").crop((90, 40, 330, 280)).save(tmp_path / "test/face.jpg")
    photo().save(tmp_path / "train/cat.jpg")
    for name in ("own.png", "own 2.png"):
        photo("rocket").save(tmp_path / "test" / name)
    test, train = indexed(tmp_path / "test"), indexed(tmp_path / "train")

    def rows(**options):
        found = test.duplicates(against=train.location, **options).to_pylist()
        assert all(row["full_path"] == f"{row['store'][:-5]}/{row['path']}" for row in found)
        return {row["full_path"].removeprefix(f"{tmp_path}/"): row["kind"] for row in found}

    spare = {"test/cat.png": "exact", "test/cup.jpg": "near"}
    kept = {"train/cat.png": "original", "train/cat.jpg": "near", "train/cup.png": "original"}
    assert rows() == spare | kept
    assert rows(removable=True) == spare
    assert rows(edited=True) == spare | kept | {
        "train/a.png": "original",
        "test/face.jpg": "edited",
    }
    assert test.show(test.duplicates(against=train)).html().count("data:image/jpeg") == 5


def test_a_file_in_both_stores_is_no_copy_of_itself(source):
    photo().save(source / "a.png")
    store = indexed(source)
    assert store.duplicates(against=store)["kind"].to_pylist() == ["original", "link"]
    shutil.copy(source / "a.png", source / "b.png")
    photo().save(source / "c.jpg")
    store = indexed(source)
    assert len(store.duplicates(against=store)) == 6
    assert not len(store.duplicates(against=store, removable=True))


def test_large_clumps_take_few_comparisons_and_one_decoding_each(source, monkeypatch):
    small = photo().resize((120, 80))
    small.save(source / "a.png")
    for quality in range(40, 80):
        small.save(source / f"{quality}.jpg", quality=quality)
        small.crop((6, 4, 116, 78)).save(source / f"{quality} cut.jpg", quality=quality)
    for number in range(100):
        slide(f"{number}", 40).reduce(4).save(source / f"slide {number}.png")
    store, calls = indexed(source), []
    for name in ("near_likeness", "read_picture"):
        real = getattr(confirming, name)
        monkeypatch.setattr(confirming, name, lambda *a, f=real: calls.append(f.__name__) or f(*a))
    assert [len(group) for group in groups(store.duplicates())] == [81]
    assert calls.count("read_picture") == 181
    assert calls.count("near_likeness") < 2 * 81 + 5 * 100


def test_pictures_that_do_not_fit_in_memory_are_read_again(source, monkeypatch):
    for width in (400, 300, 200, 100):
        photo().resize((width, round(width * 0.665))).save(source / f"{width}.png")
    expected = (store := indexed(source)).duplicates()
    monkeypatch.setattr(confirming, "_HELD_BYTES", 0)
    monkeypatch.setattr(confirming, "_HELD_PIXELS", 0)
    assert (store.duplicates(), len(expected)) == (expected, 4)


@pytest.mark.parametrize("edited", [False, True])
def test_tiny_and_thin_pictures_are_compared(source, edited):
    random = np.random.default_rng(0)
    for shape in ((1, 1), (1, 300), (2, 2), (3, 5), (9, 9), (700, 2)):
        picture = Image.fromarray(random.integers(0, 256, (*shape, 3), np.uint8))
        for suffix in ("png", "bmp"):
            picture.save(source / f"{shape}.{suffix}")
        picture.resize((2 * shape[1], 2 * shape[0])).save(source / f"{shape}.large.png")
    found = groups(indexed(source).duplicates(edited=edited))
    assert all(len({name.partition(".")[0] for name in group}) == 1 for group in found)
    assert sum(name.endswith("bmp") for group in found for name in group) >= 4


def test_different_photographs_of_one_scene_are_no_copies(data, tmp_path):
    cbir.index(data / "holidays", tmp_path, "tiles-color", include="10*", workers=0)
    assert not groups(cbir.open_store(tmp_path).duplicates())

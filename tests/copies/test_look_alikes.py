"""No picture is offered for removal because another looks like it."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from tests.copies.scenes import (
    age,
    grainy,
    groups,
    icon,
    indexed,
    moved,
    photo,
    product,
    shot_at,
    slide,
    written,
)


def flat(shade):
    return Image.new("RGB", (200, 120), shade)


LOOK_ALIKES = {
    "slides": lambda: [slide(f"Total: {n}") for n in ("138.5", "133.5", "138,5", "1385")],
    "small print": lambda: [slide(f"12:{n}", 11) for n in (35, 36, 38)],
    "slides that build up": lambda: [slide(""), slide("-"), slide("- more")],
    "products": lambda: [product(c) for c in ("#c81e1e", "#1e781e", "#1e3cc8", "#c8321e", "gray")],
    "dark products": lambda: [product(color) for color in ("#141414", "#14142c", "#241414")],
    "flat": lambda: [flat(shade) for shade in ("white", "#f7f7f7", "#d7d7d7", "#fffff0", "black")],
    "hand-held": lambda: [moved(photo("coffee"), *move) for move in ((0,), (2,), (5,), (0, 0.3))],
    "something moves": lambda: [written(photo(), "v", (x, 30), 12) for x in (40, 44, 90)],
    "bracketed": lambda: [ImageEnhance.Brightness(photo()).enhance(n) for n in (0.9, 0.95, 1)],
    "faint mark": lambda: [slide(""), written(slide(""), "DRAFT", (500, 300), 60, "#f0f0f0")],
    "stretched": lambda: [product("red"), product("red").resize((300, 240))],
    "border": lambda: [photo(), ImageOps.expand(photo(), 5, "white")],
}


@pytest.mark.parametrize(
    ("suffix", "quality"), [("png", 0), ("jpg", 90), ("jpg", 75), ("webp", 90)]
)
def test_look_alikes_are_no_copies(source, suffix, quality):
    for name, make in LOOK_ALIKES.items():
        for number, picture in enumerate(make()):
            picture.save(source / f"{name}{number}.{suffix}", quality=quality, compress_level=1)
    found = groups(indexed(source).duplicates())
    # Two kinds start from the same slide, and two from the same photograph.
    assert [set(group.values()) for group in found] == [{"original", "exact"}] * 2


def test_a_copy_finds_its_own_among_look_alikes(source):
    for number in range(20):
        slide(f"Total: {number}", 24).save(source / f"{number}.png", compress_level=1)
    slide("Total: 13", 24).resize((640, 360)).save(source / "small.jpg", quality=80)
    assert groups(indexed(source).duplicates()) == [{"13.png": "original", "small.jpg": "near"}]


def test_frames_from_a_tripod_differ_by_their_grain_or_their_time(source):
    for number in range(3):
        grainy(photo(), number).save(source / f"grain{number}.jpg", quality=92)
        exif = shot_at(f"2026:05:01 10:00:0{number}")
        photo("coffee").save(source / f"time{number}.jpg", exif=exif)
    assert not groups(indexed(source).duplicates())


def test_icons_differ_by_their_transparency_and_their_direction(source):
    for name, picture in {
        "a": icon("A"),
        "b": icon("B"),
        "white": Image.new("RGB", (96, 96), "white"),
        "left": icon("<", "black"),
        "right": ImageOps.mirror(icon("<", "black")),
    }.items():
        picture.save(source / f"{name}.png")
    icon("B").resize((48, 48)).save(source / "b-small.png")
    assert groups(indexed(source).duplicates()) == [{"b.png": "original", "b-small.png": "near"}]


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_files_that_share_a_first_page_are_no_copies(source, suffix):
    first = product("red")
    first.save(source / f"single.{suffix}", lossless=True)
    for name, color in (("a", "blue"), ("a2", "blue"), ("b", "green")):
        pages = {"save_all": True, "append_images": [product(color)], "lossless": True}
        first.save(source / f"{name}.{suffix}", **pages)
    expected = [{f"a.{suffix}": "original", f"a2.{suffix}": "exact"}]
    assert groups(indexed(source).duplicates()) == expected


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_deep_files_stay_whatever_their_upper_bits(source, suffix):
    upper = np.asarray(photo())[..., ::-1].astype(np.uint16) * 256
    for low in (0, 100):
        cv2.imwrite(str(source / f"deep{low}.{suffix}"), upper + low)
    photo().save(source / "a.png")
    age(source / "a.png", 5)
    assert indexed(source).duplicates(removable=True)["path"].to_pylist() == ["a.png"]


def test_what_pixels_do_not_show_keeps_a_file(source):
    photo().save(source / "a.jpg", quality=95)
    data = (source / "a.jpg").read_bytes()
    (source / "motion.jpg").write_bytes(data + b"\0\0\0\x18ftypmp42" + bytes(5000))
    photo().save(source / "stereo.mpo", save_all=True, append_images=[photo("coffee")])
    photo().save(source / "sensor.tif", tiffinfo={50706: b"\1\4\0\0"})
    age(source / "a.jpg", 5)
    found = indexed(source).duplicates()
    assert found.filter(found["frees"].is_valid())["path"].to_pylist() == ["a.jpg"]
    assert "sensor.tif" not in found["path"].to_pylist()


def test_masks_differ_by_a_single_level(source):
    for number, side in enumerate((100, 100, 50)):
        mask = np.zeros((side, side), np.uint8)
        mask[10 * number : 10 * number + 9, :9] = 1
        Image.fromarray(mask).save(source / f"{number}.png")
    assert not groups(indexed(source).duplicates())


def test_a_chain_of_small_changes_joins_no_ends(source):
    for number in range(8):
        shade = 100 + number
        flat((shade,) * 3).save(source / f"{shade}.jpg", quality=60)
    for group in groups(indexed(source).duplicates()):
        shades = [np.asarray(Image.open(source / name)).mean() for name in group]
        assert np.abs(np.subtract(shades, shades[0])).max() <= 2

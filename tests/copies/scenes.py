"""Pictures to copy, and pictures that only look like copies."""

import os
from functools import cache

import numpy as np
import skimage
from PIL import Image, ImageDraw, ImageFont

import cbir_tasks as cbir


@cache
def photo(name="chelsea"):
    """Tests must not change it."""
    picture = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    picture.thumbnail((400, 400))
    return picture


def written(picture, text, place, size, color="black"):
    picture = picture.copy()
    ImageDraw.Draw(picture).text(place, text, color, ImageFont.load_default(size))
    return picture


def slide(last_line, size=16):
    picture = Image.new("RGB", (960, 540), "white")
    ImageDraw.Draw(picture).rectangle((0, 0, 960, 80), (20, 50, 120))
    picture = written(picture, "Results\nof the north market", (60, 120), 40)
    return written(picture, last_line, (60, 400), size)


def icon(letter, color="white"):
    return written(Image.new("RGBA", (96, 96)), letter, (20, 5), 70, color)


def product(color):
    picture = Image.new("RGB", (300, 300), "white")
    ImageDraw.Draw(picture).polygon([(40, 60), (250, 40), (210, 270), (90, 250)], color)
    return picture


def grainy(picture, seed, grain=3):
    noise = np.random.default_rng(seed).normal(0, grain, (picture.height, picture.width, 1))
    return Image.fromarray(np.clip(np.asarray(picture) + noise, 0, 255).round().astype(np.uint8))


def moved(picture, across, angle=0):
    """Another frame from a hand-held camera."""
    return picture.rotate(angle, Image.BICUBIC, translate=(across, 0)).crop((20, 20, 380, 240))


def shot_at(moment):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = moment
    return exif


def age(file, days):
    moment = file.stat().st_mtime - days * 86400
    os.utime(file, (moment, moment))


def indexed(folder, recipe="tiles-color"):
    cbir.index(folder, folder.with_suffix(".cbir"), recipe, workers=0)
    return cbir.open_store(folder.with_suffix(".cbir"))


def groups(table):
    """Each group as the kinds of its files by their paths."""
    found = {}
    for row in table.to_pylist():
        found.setdefault(row["group"], {})[row["path"]] = row["kind"]
    return sorted(found.values(), key=min)


def reasons(table):
    return dict(zip(table["path"].to_pylist(), table["reason"].to_pylist(), strict=True))

"""`cbir duplicates` on altered copies: what it finds, and how fast, beside the hash PDQ.

The limits were set on corel1k, objects and textures. Accuracy is measured on other collections,
though the rule against views from a moved camera was drawn from errors on holidays.
"""

import os
import random
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import cbir_tasks as cbir
from cbir_tasks.search import graph

from .harness import CBIR, DATA, Row, command, seconds, within

HELD_OUT = "corel5k", "holidays", "instances/gallery"
NEAR = "resized", "recompressed", "converted", "turned", "mirrored", "cropped", "all"
EDITS = "gray", "recolored", "bordered", "captioned", "watermarked", "tilted", "halved"


def near_copy(picture, kind, chance):
    if kind in ("cropped", "all"):
        left, top, right, bottom = (chance.uniform(0, 0.08) * side for side in picture.size * 2)
        picture = picture.crop((left, top, picture.width - right, picture.height - bottom))
    if kind in ("resized", "all"):
        scale = chance.uniform(0.4, 0.9)
        picture = picture.resize([round(side * scale) for side in picture.size])
    if kind == "turned":
        picture = picture.rotate(chance.choice([90, 180, 270]), expand=True)
    return ImageOps.mirror(picture) if kind == "mirrored" else picture


def edited_copy(picture, kind, chance):
    width, height = picture.size
    if kind == "gray":
        return picture.convert("L")
    if kind == "recolored":
        for change in (ImageEnhance.Color, ImageEnhance.Brightness, ImageEnhance.Contrast):
            picture = change(picture).enhance(1 + chance.choice([-1, 1]) * chance.uniform(0.1, 0.3))
        return picture
    if kind == "bordered":
        border = round(chance.uniform(0.04, 0.15) * height)
        sides = chance.choice([0, border]), border
        return ImageOps.expand(picture, sides, chance.choice(["black", "white"]))
    if kind == "tilted":
        return picture.rotate(chance.choice([-1, 1]) * chance.uniform(2, 12), Image.BICUBIC)
    if kind == "halved":
        share = chance.uniform(0.5, 0.75)
        left, top = (chance.uniform(0, 1 - share) * side for side in picture.size)
        return picture.crop((left, top, left + share * width, top + share * height))
    picture = picture.copy()
    pen, font = ImageDraw.Draw(picture, "RGBA"), ImageFont.load_default(height // 8)
    if kind == "captioned":
        pen.rectangle((0, 0.82 * height, width, height), "black")
        pen.text((width // 20, 0.83 * height), "Summer, long ago", "white", font)
        return picture
    mark = Image.new("L", picture.size)
    ImageDraw.Draw(mark).text((width // 2, height // 2), "SAMPLE PHOTO", 130, font, "mm")
    picture.paste("white", mask=mark)
    return picture


def make_copies(folder, collections, count, kinds, each, seed=2):
    """`count` photographs of each collection, of which half get `each` kinds of altered copy.

    A file is called NUMBER.jpg, and its copies NUMBER-KIND.
    """
    chance, number = random.Random(seed), 0
    folder.mkdir()
    for name in collections:
        files = sorted(file for file in (DATA / name).rglob("*") if file.is_file())
        for file in chance.sample(files, min(count, len(files))):
            shutil.copyfile(file, folder / f"{(number := number + 1)}.jpg")
            for kind in chance.sample(kinds, each) if number % 2 else ():
                alter = near_copy if kind in NEAR else edited_copy
                picture = alter(Image.open(file).convert("RGB"), kind, chance)
                quality = chance.randint(25, 70) if kind in ("recompressed", "all") else 85
                suffix = chance.choice(["png", "webp"]) if kind == "converted" else "jpg"
                picture.save(folder / f"{number}-{kind}.{suffix}", quality=quality)
    cbir.index(folder, folder.with_suffix(".cbir"))
    return cbir.open_store(folder.with_suffix(".cbir"))


def photo_of(name):
    return Path(name).stem.partition("-")[0]


def claims(groups, kinds):
    """Each file of these kinds, with its original."""
    originals, found = {}, []
    for row in groups.to_pylist():
        original = originals.setdefault(row["group"], row["path"])
        if row["kind"] in kinds:
            found.append((row["path"], original))
    return found


def score(found, names):
    """The share of the made copies that are found, and the claims that join two photographs."""
    wrong = [pair for pair in found if photo_of(pair[0]) != photo_of(pair[1])]
    return (len(found) - len(wrong)) / sum("-" in name for name in names), wrong


def pdq_hashes(file):
    import pdqhash

    hashes = pdqhash.compute_dihedral(np.asarray(Image.open(file).convert("RGB")))[0]
    return np.packbits(np.array(hashes, np.uint8), axis=1).view(np.uint64)


def hash_all(folder):
    """What the whole command is timed against: PDQ of every file, on every core."""
    from multiprocessing import get_context

    with get_context("fork").Pool(os.process_cpu_count()) as pool:
        return np.array(pool.map(pdq_hashes, sorted(Path(folder).iterdir()), 50))


def pdq_recall(folder, least_precision):
    """PDQ's best recall at that precision, and its limit in bits. A copy seeks its photograph."""
    names, hashes = sorted(file.name for file in folder.iterdir()), hash_all(folder)
    photos = np.array([number for number, name in enumerate(names) if "-" not in name])
    bits, right = [], []
    for number, name in enumerate(names):
        gaps = np.bitwise_count(hashes[number][:, None] ^ hashes[photos, 0]).sum(axis=2).min(axis=0)
        gaps[photos == number] = 256
        bits.append(gaps.min())
        right.append(photo_of(names[photos[gaps.argmin()]]) == photo_of(name))
    bits, right = np.array(bits), np.array(right)
    limit = max(
        n for n in range(128) if right[bits <= n].sum() >= least_precision * (bits <= n).sum()
    )
    return right[bits <= limit].sum() / (len(names) - len(photos)), limit


def bench_near_copies(scratch):
    store = make_copies(scratch / "near", HELD_OUT, 400, NEAR, 2)
    names = store.table("path")[0].to_pylist()
    recall, wrong = score(claims(store.duplicates(), ("exact", "near")), names)
    yield Row(
        f"Near copies among {len(names):,} files",
        f"recall {recall:.3f}",
        "",
        f"{len(wrong)} other photographs offered for removal",
        "0.97, and none",
        recall >= 0.97 and not wrong,
    )


def bench_edited_copies(scratch):
    store = make_copies(scratch / "edited", HELD_OUT, 400, EDITS, 2)
    names = store.table("path")[0].to_pylist()
    found = claims(store.duplicates(edited=True), ("exact", "near", "edited"))
    recall, wrong = score(found, names)
    precision = 1 - len(wrong) / len(found)
    theirs, limit = pdq_recall(scratch / "edited", 0.98)
    yield Row(
        f"`--edited` among {len(names):,} files, against PDQ with its turns ({limit} bits)",
        f"recall {recall:.3f} at precision {precision:.3f}",
        f"recall {theirs:.3f} at precision 0.98",
        f"{(1 - recall) / (1 - theirs):.2f}x the misses",
        "0.90 at 0.98, and 0.5x",
        recall >= 0.9 and precision >= 0.98 and 1 - recall <= (1 - theirs) / 2,
    )


def bench_whole_command(scratch):
    collections = "corel1k", "corel5k", "holidays", "objects", "textures"
    store = make_copies(scratch / "timed", collections, 700, NEAR, 2)
    hashing = f"import {__name__} as bench; bench.hash_all({str(scratch / 'timed')!r})"
    ours, peer = seconds(
        lambda: command(CBIR, "duplicates", store.location, "--removable"),
        lambda: command(sys.executable, "-c", hashing),
    )
    work = f"`cbir duplicates`, {len(store):,} files, half of them copies, against PDQ hashes"
    yield within(work, ours, peer, 1)

    exact = len(claims(store.duplicates(), ("exact", "near")))
    with mock.patch.object(graph, "MOST_EXACT_IMAGES", 1000):
        loose = len(claims(store.duplicates(), ("exact", "near")))
    work = "Its copies with approximate candidates, as in a large store, against exact ones"
    share = loose / exact
    yield Row(work, f"{loose:,}", f"{exact:,}", f"{share:.3f} of them", "0.99", share >= 0.99)

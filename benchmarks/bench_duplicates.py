"""Precision and recall of `cbir duplicates` on altered copies, beside a perceptual hash."""

import random
import shutil

import imagehash
import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components

import cbir_tasks as cbir

from .harness import DATA, Row


def altered(picture, kind, chance):
    """A picture with the JPEG quality to save it at."""
    if kind in ("cropped", "all"):
        left, top, right, bottom = (chance.uniform(0, 0.08) * side for side in picture.size * 2)
        picture = picture.crop((left, top, picture.width - right, picture.height - bottom))
    if kind in ("resized", "all"):
        scale = chance.uniform(0.4, 0.9)
        picture = picture.resize([round(side * scale) for side in picture.size])
    return picture, chance.randint(25, 70) if kind in ("recompressed", "all") else 90


def make_copies(folder, seed):
    """600 photographs of each collection; a third of them get one altered copy of each kind."""
    chance = random.Random(seed)
    folder.mkdir()
    for name in ("corel1k", "corel5k", "holidays", "objects", "textures"):
        files = chance.sample(sorted(p for p in (DATA / name).rglob("*") if p.is_file()), 600)
        for number, file in enumerate(files):
            shutil.copyfile(file, folder / f"{name}{number}-original.jpg")
            for kind in ("resized", "recompressed", "cropped", "all") if number % 3 == 0 else ():
                picture, quality = altered(Image.open(file).convert("RGB"), kind, chance)
                picture.save(folder / f"{name}{number}-{kind}.jpg", quality=quality)
    return sorted(file.name for file in folder.iterdir())


def judge(groups, truth):
    """Precision, recall and F1 over all pairs of files that share a group."""

    def pairs(*labels):
        counts = np.unique(np.c_[labels], axis=0, return_counts=True)[1]
        return (counts * (counts - 1)).sum()

    right = pairs(groups, truth)
    precision, recall = right / pairs(groups), right / pairs(truth)
    return precision, recall, 2 * precision * recall / (precision + recall)


def bench_duplicates(scratch):
    names = make_copies(scratch / "photos", seed=1)
    truth = np.unique([name.partition("-")[0] for name in names], return_inverse=True)[1]
    cbir.index(scratch / "photos", scratch / "store")
    found = {
        row["path"]: row["group"]
        for row in cbir.open_store(scratch / "store").duplicates().to_pylist()
    }
    ours = judge([found.get(name, -1 - number) for number, name in enumerate(names)], truth)

    hashes = np.array(
        [int(str(imagehash.phash(Image.open(scratch / "photos" / n))), 16) for n in names],
        np.uint64,
    )
    bits = np.bitwise_count(hashes[:, None] ^ hashes)
    results = {t: judge(connected_components(bits <= t)[1], truth) for t in range(0, 18, 2)}
    best = max(results, key=lambda threshold: results[threshold][2])
    shown = "precision {:.3f}, recall {:.3f}".format
    yield Row(
        f"Copies among {len(names):,} files, against pHash at its best threshold ({best} bits)",
        shown(*ours),
        shown(*results[best]),
        f"F1 {ours[2]:.3f} against {results[best][2]:.3f}",
        "ahead",
        ours[2] > results[best][2],
    )

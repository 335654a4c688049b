"""Large inputs, made from the shared photographs or from a seed."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np

import cbir_tasks as cbir
from cbir_tasks.runtime.threads import cores

from . import baselines
from .harness import DATA


def crops(folder, count, size=(384, 256), suffix=".jpg", seed=0, folders=100):
    """Distinct crops of the Corel photographs."""
    random = np.random.default_rng(seed)
    files = sorted((DATA / "corel1k").iterdir())
    for first, file in enumerate(files[:count]):
        photo = cv2.imread(str(file))
        for number in range(first, count, len(files)):
            top, bottom, left, right = random.integers(1, 50, 4)
            target = folder / f"{number % folders:04}" / f"{seed}-{number}{suffix}"
            target.parent.mkdir(parents=True, exist_ok=True)
            crop = cv2.resize(photo[top:-bottom, left:-right], size)
            cv2.imwrite(
                str(target), crop, [cv2.IMWRITE_JPEG_QUALITY, 85] if suffix == ".jpg" else []
            )
    os.sync()
    return folder


def real_photos(folder, count):
    """The shared photographs at their own sizes. Those that come again get other bytes."""
    names = "corel1k", "corel5k", "holidays", "objects", "textures", "instances"
    files = [file for name in names for file in sorted((DATA / name).rglob("*.jpg"))]
    for number in range(count):
        (target := folder / f"{number % 50}/{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(files[number % len(files)].read_bytes() + bytes(number // len(files)))
    os.sync()
    return folder


def classes(count, kinds, spread, width=128):
    """Vectors around `kinds` centers that lie `spread` apart in each dimension, and labels."""
    random = np.random.default_rng(0)
    labels = random.integers(0, kinds, count)
    centers = spread * random.standard_normal((kinds, width), np.float32)
    return centers[labels] + random.standard_normal((count, width), np.float32), labels


def vector_store(place, vectors, labels):
    cbir.import_vectors(vectors, place, [f"{c}/{n}" for n, c in enumerate(labels.tolist())], "v")
    return place


def _plain_features(path):
    return baselines.tiles_features(baselines.read(path))


def index_plainly(folder, processes):
    """The baseline's `tiles` on a pool of processes."""
    from multiprocessing import get_context

    with get_context("spawn").Pool(processes, cv2.setNumThreads, (0,)) as pool:
        return np.array(pool.map(_plain_features, sorted(folder.rglob("*.jpg")), 50))


def _sift(file):
    gray = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
    found = cv2.SIFT_create().detectAndCompute(gray, None)[1]
    return np.empty((0, 128), np.uint8) if found is None else found.astype(np.uint8)


@cache
def sift(count):
    """SIFT descriptors of real photos in random order, and those of 20 other photos."""
    names = "instances", "holidays", "corel1k", "objects", "textures"
    files = [file for name in names for file in sorted((DATA / name).rglob("*.jpg"))]
    random, found, total = np.random.default_rng(0), [], 0
    others = [files.pop(number) for number in range(2000, 0, -100)]
    with ThreadPoolExecutor(cores()) as pool:
        while total < count:
            batch, files = list(pool.map(_sift, files[:64])), files[64:]
            found, total = found + batch, total + sum(map(len, batch))
        outside = np.vstack(list(pool.map(_sift, others)))
    return random.permutation(np.vstack(found))[:count], random.permutation(outside)

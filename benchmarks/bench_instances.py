"""The recipe `instances`: accuracy and verdicts, and speed beside plain OpenCV and FAISS."""

import os
import time

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import cbir_tasks as cbir
from cbir_tasks.images.decoding import decode
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of

from .harness import DATA, Row, faster, seconds, under, within

KINDS = {"book": ("books", 0.99), "painting": ("paintings", 0.97), "landmark": ("streets", 0.80)}
SMALL = ("instances/gallery", "holidays", "objects")


def photos(*folders):
    return [file for folder in folders for file in sorted((DATA / folder).rglob("*.jp*g"))]


def gather(folder, files):
    for file in files:
        link = folder / file.relative_to(DATA)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder


def indexed(scratch, files, recipes="instances"):
    cbir.index(gather(scratch / "photos", files), scratch / "store", recipes)
    return cbir.open_store(scratch / "store")


def share(work, values, target, at_least=True):
    mean, bound = np.mean(values), "at least" if at_least else "under"
    met = mean >= target if at_least else mean < target
    counts = f"{sum(values)} of {len(values)}"
    return Row(work, f"{mean:.3f}", "", counts, f"{bound} {target}", met)


def bench_instance_accuracy(scratch):
    store = indexed(scratch, photos(*SMALL, "corel1k", "corel5k"))
    queries = photos("instances/queries")
    truths = [f"instances/gallery/{file.parent.name}/reference.jpg" for file in queries]
    firsts = store.query(queries, k=1).to_pylist()
    right = np.array([row["path"] == truth for row, truth in zip(firsts, truths, strict=True)])
    kinds = np.array([file.parent.name.partition("-")[0] for file in queries])
    even = np.array([int(file.parent.name[-3:]) % 2 == 0 for file in queries])
    for kind, (name, target) in KINDS.items():
        row = share(f"P@1 of {name} among {len(store):,}", right[kinds == kind], target)
        row.result += f"; {right[(kinds == kind) & even].mean():.3f} of the even numbers"
        yield row
    verified = right & [row["verified"] for row in firsts]
    yield share("Books and paintings that are verified", verified[kinds != "landmark"], 0.95)
    streets = f"{verified[kinds == 'landmark'].mean():.3f}"
    yield Row("Streets that are verified", streets, "", "", "none", True)
    wrong = [
        any(store.query(file, k=1, where=f"path != {truth}")["verified"].to_pylist())
        for file, truth in zip(queries, truths, strict=True)
    ]
    yield share("Verified, with the true picture left out", wrong, 0.005, at_least=False)

    random, chosen = np.random.default_rng(0), photos("holidays", "objects", "corel1k")[::27]
    for name, alter in ALTERATIONS.items():
        pictures = [alter(decode(file.read_bytes()).pixels, random) for file in chosen]
        found = [store.query(pixels, k=1)["path"].to_pylist() for pixels in pictures]
        same = [[str(file.relative_to(DATA))] == f for file, f in zip(chosen, found, strict=True)]
        yield share(f"P@1 of scenes and objects, {name}", same, 0.9)


def detail(pixels, random):
    height, width = (int(0.4 * side) for side in pixels.shape[:2])
    top, left = random.integers([pixels.shape[0] - height, pixels.shape[1] - width])
    return pixels[top : top + height, left : left + width]


def screenshot(pixels, random):
    screen = np.full((720, 1280, 3), 245, np.uint8)
    for y in range(24, 720, 24):
        text = "".join(random.choice(list("abcdefghij klmnop qrstu"), 120))
        cv2.putText(screen, text, (8, y), 0, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    scale = 420 / max(pixels.shape)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale)
    screen[150 : 150 + pixels.shape[0], 400 : 400 + pixels.shape[1]] = pixels
    return screen


ALTERATIONS = {
    "mirrored and turned": lambda pixels, random: pixels.transpose(1, 0, 2),
    "a sixth of the area": detail,
    "in a screenshot full of text": screenshot,
}


def bench_reordering(scratch):
    store = indexed(scratch, photos("holidays"), ["standard", "instances"])
    alone, only = (cbir.evaluate(store, recipes=name).summary()[0]["mAP"] for name in store.recipes)
    both = cbir.evaluate(store, recipes="standard", keypoints=True).summary()[0]["mAP"]
    work = "mAP on holidays of `standard --keypoints`, against `standard` and `instances`"
    peers = f"{alone:.3f}, {only:.3f}"
    yield Row(work, f"{both:.3f}", peers, "", "ahead", both > max(alone, only))


def bench_instance_speed(scratch):
    from . import plain_instances as plain

    gallery, queries = photos(*SMALL), photos("instances/queries")[::4]
    store, (features,) = indexed(scratch, gallery), features_of(cbir.load_recipe("instances"))
    values = describe(decode(gallery[0].read_bytes()).pixels, features)[0]
    yield under("Keypoints of 1,000 images", 1000 * values.nbytes, 12e6)

    index, some = plain.Index([plain.extract(file, 512, 500) for file in gallery]), gallery[::10]
    store.query(queries[0])
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)
    with threadpool_limits(1):
        ours, theirs = seconds(
            lambda: [describe(decode(file.read_bytes()).pixels, features) for file in some],
            lambda: [plain.extract(file, 512, 500) for file in some],
            clock=time.process_time,
        )
        yield faster("Extraction, one thread", ours / len(some), theirs / len(some), 3)
        ours, theirs = seconds(
            lambda: [store.query(file) for file in queries],
            lambda: [index.best(*plain.extract(file, 640, 1500)) for file in queries],
            clock=time.process_time,
        )
        work = f"A query among {len(store):,} with its extraction, one thread"
        yield faster(work, ours / len(queries), theirs / len(queries), 2)
    cv2.setNumThreads(threads)


def collages(folder, count):
    """Four photographs each, turned and scaled at random, so that no two share their keypoints."""
    random = np.random.default_rng(0)
    pool = [cv2.imread(str(file)) for file in photos("corel1k", "corel5k", "holidays", "textures")]

    def piece():
        photo = pool[random.integers(len(pool))]
        stretch = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)[:, :2]
        mapping = np.c_[stretch * random.uniform(0.7, 1.4, 2), random.uniform(0, 400, 2)]
        return cv2.warpAffine(photo, mapping, (192, 128), borderMode=cv2.BORDER_REFLECT)

    for number in range(count):
        (target := folder / f"{number % 100:02}").mkdir(parents=True, exist_ok=True)
        collage = np.vstack([np.hstack([piece(), piece()]) for _ in range(2)])
        cv2.imwrite(str(target / f"{number}.jpg"), collage, [cv2.IMWRITE_JPEG_QUALITY, 80])
    os.sync()


def bench_instance_growth(scratch, images=100_000):
    small, queries = indexed(scratch, photos(*SMALL)), photos("instances/queries")[::4]
    collages(scratch / "photos/collages", images - len(small))
    cbir.index(scratch / "photos", scratch / "large", "instances")
    large = cbir.open_store(scratch / "large")
    times = seconds(
        lambda: [large.query(file) for file in queries],
        lambda: [small.query(file) for file in queries],
    )
    work = f"A query among {len(large):,}, against one among {len(small):,}"
    yield within(work, *(each / len(queries) for each in times), 3)

"""CPU time for one image on one thread, decoding included unless a row says otherwise."""

import io
import time

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import cbir_tasks as cbir
from cbir_tasks.images.decoding import decode
from cbir_tasks.recipes.describing import describe
from cbir_tasks.recipes.loading import features_of, pinned

from . import baselines
from .harness import DATA, faster, seconds, within


def each(items, *functions, repeat=3):
    """The CPU seconds that each function takes for one item."""
    cv2.setNumThreads(0)
    for function in functions:
        function(items[0])
    loops = [lambda f=function: [f(item) is None for item in items] for function in functions]
    with threadpool_limits(1):
        return [t / len(items) for t in seconds(*loops, repeat=repeat, clock=time.process_time)]


def describer(recipe):
    if recipe in ("haralick", "tamura"):
        recipe = cbir.parse_recipe({"name": "one", "groups": [{"descriptors": [recipe]}]})
    features = [f for group in features_of(pinned(cbir.load_recipe(recipe))) for f in group]
    return lambda pixels: describe(pixels, features)


def from_file(recipe):
    of_pixels = describer(recipe)
    return lambda path: of_pixels(decode(path.read_bytes()).pixels)


def corel():
    return sorted((DATA / "corel1k").iterdir())


def bench_recipes(_):
    tiles, shape, standard, plain_tiles, plain_shape = each(
        corel(),
        *map(from_file, ("tiles", "texture-shape", "standard")),
        lambda path: baselines.tiles_features(baselines.read(path)),
        lambda path: baselines.texture_shape_features(baselines.read(path)),
        repeat=2,
    )
    yield faster("`tiles`, one Corel image, against the baseline", tiles, plain_tiles, 10)
    yield faster("`texture-shape`, against the baseline", shape, plain_shape, 4)
    yield faster("`standard`, against the baseline's `tiles`", standard, plain_tiles, 6)


def bench_camera(_):
    def reduced(path):
        picture = Image.open(io.BytesIO(path.read_bytes()))
        picture.draft(None, (384, 256) if picture.width > picture.height else (256, 384))
        return np.asarray(picture)

    names = "tiles", "texture-shape"
    floor, *times = each(
        sorted((DATA / "camera").iterdir()), reduced, *map(from_file, names), repeat=7
    )
    for name, ours in zip(names, times, strict=True):
        yield within(f"`{name}`, one camera photo, against a reduced decode", ours, floor, 1.2)


def bench_paper_methods(_):
    import mahotas

    photos = [baselines.read(path) for path in corel()[::5]]

    def gray(photo):
        return cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)

    def theirs(photo):
        return mahotas.features.haralick(gray(photo) // 16, compute_14th_feature=True)

    times = each(photos, describer("haralick"), theirs)
    yield faster("Haralick's 14 on pixels, against mahotas at 16 levels", *times, 3)
    tamura, files = describer("tamura"), [path.read_bytes() for path in corel()[::5]]
    times = each(
        range(len(files)),
        lambda n: tamura(photos[n]),
        lambda n: cv2.imdecode(np.frombuffer(files[n], np.uint8), cv2.IMREAD_COLOR_RGB),
    )
    yield within("Tamura's 3 on pixels, against OpenCV's decode", *times, 4)

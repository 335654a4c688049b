"""The speed of the neural recipes, against the models' plain use in transformers."""

import os
import shutil
import sys
from functools import partial

import numpy as np

import cbir_tasks as cbir

from .bench_descriptors import corel, each, from_file
from .harness import CBIR, DATA, command, faster, has_vnni, seconds, within

DINO, SIGLIP = "facebook/dinov2-small", "google/siglip-base-patch16-224"
PLAIN = sys.executable, "-m", "benchmarks.plain_neural"


def bench_one_image(_):
    import torch

    from .plain_neural import PlainLoop

    torch.set_num_threads(1)
    batches = np.array_split(np.array(corel()[::31][:32]), 4)
    for recipe, model, target in (("neural", DINO, 4), ("text", SIGLIP, 3)):
        plain, ours = PlainLoop(model), from_file(recipe)
        loops = partial(plain, batch=1), partial(plain, batch=4), partial(plain, batch=8)
        mine, *theirs = each(batches, lambda paths, f=ours: [*map(f, paths)], *loops, repeat=2)
        work = f"`{recipe}`, one image, against a transformers loop at its best batch size"
        yield faster(work, mine / 8, min(theirs) / 8, target if has_vnni() else 2)


def bench_fast_recipe(_):
    times = each(corel()[::2], from_file("neural-fast"), from_file("standard"))
    yield within("`neural-fast`, one image, against `standard`", *times, 3)


def bench_index_command(scratch):
    (folder := scratch / "photos").mkdir()
    for file in [*corel(), *sorted((DATA / "holidays").rglob("*.jpg"))[:400]]:
        shutil.copy(file, folder)
    cbir.index(DATA / "camera", scratch / "kernels")
    one_core = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    first, later, plain = seconds(
        *(
            partial(command, *one_core, CBIR, "index", folder, scratch / name, "--recipe", "neural")
            for name in ("first", "later")
        ),
        partial(command, *one_core, *PLAIN, DINO, *folder.iterdir()),
        repeat=1,
    )
    work, target = "`cbir index --recipe neural`, 1,400 images on one core", 4 if has_vnni() else 2
    yield faster(f"{work}, against a plain script", later, plain, target)
    yield faster("The same on a machine that must first convert the model", first, plain, target)


def bench_query_commands(scratch):
    cbir.index(DATA / "corel1k", store := scratch / "store", ["neural", "text"], include="*0.jpg")
    photo = DATA / "corel1k/301.jpg"
    for work, ours, theirs in (
        ("--recipe neural", [photo, "--recipe", "neural"], [DINO, photo]),
        ("--text", ["--text", "a red bus"], [SIGLIP, "--text", "a red bus"]),
    ):
        times = seconds(
            partial(command, CBIR, "query", store, *ours), partial(command, *PLAIN, *theirs)
        )
        yield faster(f"`cbir query {work}`, against a script that only embeds the query", *times, 3)

"""mAP of each recipe on the five collections, leave-one-out: whole (even classes, odd classes)."""

import numpy as np

import cbir_tasks as cbir

from .harness import DATA, Row

COLLECTIONS = "corel1k", "corel5k", "textures", "holidays", "objects"
NO_LOSS = 0.005


def scores(store, name, recipe, rerank=False):
    labels = "wang" if name == "corel1k" else "folder"
    evaluation = cbir.evaluate(store, labels, recipe, rerank=rerank, measures="mAP")
    table = evaluation.per_query()
    odd = np.unique(table["class"].to_pylist(), return_inverse=True)[1] % 2 == 1
    if name == "corel1k":  # Its classes are numbered, and their names sort otherwise.
        odd = np.array([int(path[:-4]) // 100 % 2 == 1 for path in table["query"].to_pylist()])
    values = table["mAP"].to_numpy()
    return (
        values.mean(),
        f"{values.mean():.3f} ({values[~odd].mean():.3f}, {values[odd].mean():.3f})",
    )


def row(work, ours, peer, floor, target):
    shown = "" if peer is None else f"{peer:.3f}"
    return Row(
        work,
        ours[1],
        shown,
        "" if peer is None else f"{ours[0] - peer:+.3f}",
        target,
        ours[0] >= floor,
    )


def reranked_row(store, name, recipe, plain, target):
    floor = {"no loss": plain - NO_LOSS, "a gain": plain}.get(target, target)
    return row(
        f"`{recipe} --rerank`, {name}", scores(store, name, recipe, True), plain, floor, str(target)
    )


def bench_standard(scratch):
    targets = (0.66, 0.19, 0.76, 0.78, 0.22), (0.80, 0.24, 0.92, "no loss", "no loss")
    for name, target, reranked in zip(COLLECTIONS, *targets, strict=True):
        cbir.index(DATA / name, store := scratch / name, ["standard", "tiles", "texture-shape"])
        papers = [scores(store, name, recipe)[0] for recipe in ("tiles", "texture-shape")]
        plain = scores(store, name, "standard")
        against = f"against `tiles` (`texture-shape`: {papers[1]:.3f})"
        yield row(f"`standard`, {name}, {against}", plain, papers[0], target, str(target))
        yield reranked_row(store, name, "standard", plain[0], reranked)

"""What the neural recipes score, what their lower precision costs, and how far machines agree."""

import os
import shlex
import shutil
import sys

import numpy as np

import cbir_tasks as cbir
from cbir_tasks.descriptors.neural.layout import CPU, GPU, Settings
from cbir_tasks.descriptors.neural.preprocessing import as_input, framed
from cbir_tasks.descriptors.neural.sessions import Network
from cbir_tasks.images.decoding import decode
from cbir_tasks.recipes.loading import features_of, pinned
from cbir_tasks.runtime.threads import threads
from cbir_tasks.views.scaling import fit_scaling, moments_of

from . import baselines
from .bench_descriptors import from_file
from .bench_neural import DINO, SIGLIP
from .bench_quality import COLLECTIONS, NO_LOSS, reranked_row, row, scores
from .harness import DATA, Row, command

NAMED = "corel1k", "textures", "objects"
"""The collections whose classes have names. Those of the others are numbers."""
RUN = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1] + "/cpu.onnx")
name, pictures = session.get_inputs()[0].name, numpy.load(sys.argv[1] + "/in.npy")
numpy.save(sys.argv[1] + "/out.npy", [session.run(None, {name: [x]})[0][0] for x in pictures])
"""


def indexed(scratch, name, recipe):
    cbir.index(DATA / name, scratch / name, recipe)
    return cbir.open_store(scratch / name)


def float32_vectors(model, paths):
    """The tests hold these to transformers' own, which would take twice as long."""
    use = {"name": "embedding", "model": model, "precision": "float32"}
    describe = from_file(cbir.parse_recipe({"name": "exact", "groups": [{"descriptors": [use]}]}))
    return np.vstack([values for (values,) in threads().map(describe, paths)])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def mean_ap(raw, labels, recipe):
    """Of any vectors, under a recipe's own scaling and projection."""
    recipe, shapes = cbir.load_recipe(recipe), [(1, raw.shape[1])]
    rows = fit_scaling(recipe, shapes, [moments_of(recipe, shapes, raw)], raw).rows(raw)
    return baselines.all_pairs(rows, labels)[2]


def precision_rows(store, name, recipe, model, allowed):
    """The recipe against float32, also when every second image of a store has float32."""
    paths = [DATA / name / path for path in store.table()["path"].to_pylist()]
    classes = dict(zip(*baselines.labelled(DATA / name), strict=True))
    labels, exact = np.array([classes[path] for path in paths]), float32_vectors(model, paths)
    peer, mixed = mean_ap(exact, labels, recipe), store.features(recipe).compute()
    mixed[::2] = exact[::2]
    both, target = mean_ap(mixed, labels, recipe), f"within {allowed}"
    return exact, [
        row(
            f"`{recipe}`, {name}, against float32",
            scores(store, name, recipe),
            peer,
            peer - allowed,
            target,
        ),
        row(
            "The same with half the store in float32",
            (both, f"{both:.3f}"),
            peer,
            peer - allowed,
            target,
        ),
    ]


def bench_dinov2(scratch):
    reranked = 0.985, "a gain", "a gain", "no loss", 0.94
    for name, target in zip(COLLECTIONS, reranked, strict=True):
        store = indexed(scratch, name, "neural")
        yield from precision_rows(store, name, "neural", DINO, NO_LOSS)[1]
        yield reranked_row(store, name, "neural", scores(store, name, "neural")[0], target)


def bench_mobilenet(scratch):
    for name, target in zip(COLLECTIONS, (0.94, 0, 0, 0.84, 0.83), strict=True):
        store = indexed(scratch, name, ["neural-fast", "standard"])
        ours, peer = scores(store, name, "neural-fast"), scores(store, name, "standard")[0]
        yield row(
            f"`neural-fast`, {name}, against `standard`", ours, peer, target, str(target or "")
        )
        yield reranked_row(store, name, "neural-fast", ours[0], "no loss")


def bench_siglip(scratch):
    from sklearn.metrics import average_precision_score

    from .plain_neural import PlainLoop

    for name in COLLECTIONS:
        store = indexed(scratch, name, "text")
        exact, rows = precision_rows(store, name, "text", SIGLIP, 0.01)
        yield from rows
        if name in NAMED:
            labels = "wang" if name == "corel1k" else "folder"
            found = cbir.evaluate(store, labels, "text", text="classes", prompt="a photo of {}")
            queries, relevance = (
                found.per_query()["query"].to_pylist(),
                found.protocols[0].relevance,
            )
            classes = np.array(relevance.gallery_class_names(np.arange(len(store))))
            wanted = [classes == each for each in relevance.query_class_names().to_pylist()]
            cosines = PlainLoop(SIGLIP).words(queries) @ unit(exact).T
            peer = np.mean([*map(average_precision_score, wanted, cosines, strict=True)])
            ours = found[0]["mAP"]
            work = f"`text`, {name}, by the names of its classes"
            yield row(work, (ours, f"{ours:.3f}"), peer, peer - 0.01, "within 0.01")


def other_processors():
    """Commands that start Python with ONNX Runtime on another CPU, and see this one's files."""
    if shutil.which("qemu-x86_64"):
        yield "AVX2", ["qemu-x86_64", "-cpu", "Haswell", sys.executable]
    if arm := os.environ.get("CBIR_ARM_PYTHON"):
        yield "ARM", shlex.split(arm)


def bench_agreement(scratch):
    from .plain_neural import PlainLoop

    paths = [baselines.labelled(DATA / name)[0][n] for name in COLLECTIONS for n in (100, 600)]
    ((feature,),) = features_of(pinned(cbir.load_recipe("neural")))
    settings = Settings.of(model := feature.model)
    pictures = np.array([framed(decode(p.read_bytes()).pixels, settings.framing) for p in paths])
    np.save(scratch / "in.npy", inputs := as_input(pictures, settings.colors))
    for name in ("cpu.onnx", "cpu.weights"):
        (scratch / name).write_bytes(model.read(name))
    others = {
        "float32 in transformers": PlainLoop(DINO)(paths),
        "the GPU's network, run on this CPU": Network(model, GPU, settings)(inputs),
    }
    for name, python in other_processors():
        command(*python, "-c", RUN, scratch)
        others[name] = np.load(scratch / "out.npy")
    for name, vectors in others.items():
        cosines = (unit(vectors) * unit(Network(model, CPU, settings)(inputs))).sum(axis=1)
        shown = f"{cosines.mean():.4f}, at least {cosines.min():.4f}"
        yield Row(f"`neural`, cosine with {name}", shown, "", "", "0.99", cosines.min() >= 0.99)

"""Small evaluations made by brute force."""

import hashlib
import pickle

import numpy as np
import pyarrow as pa

from cbir_tasks.evaluation.judgments import Images
from cbir_tasks.evaluation.measures import depth_needed, parse_measures, score_block
from cbir_tasks.evaluation.outcome import Evaluation
from cbir_tasks.evaluation.relevance import build_relevances
from cbir_tasks.evaluation.results import ProtocolResult, RecipeResult
from cbir_tasks.evaluation.truth import Truth
from cbir_tasks.files.columns import strings
from cbir_tasks.sources.roots import Root


def images(paths, contents=None, lacking=(), source=None):
    """Images in the order given, each with bytes of its own unless `contents` says otherwise."""
    hashes = b"".join(hashlib.md5(str(content).encode()).digest() for content in contents or paths)
    column = pa.Array.from_buffers(pa.binary(16), len(paths), [None, pa.py_buffer(hashes)])
    prefixes = list(Root(place=source).prefixes().items()) if source else []
    usable = np.array([path not in lacking for path in paths], bool)
    return Images(strings(paths), column, usable, prefixes)


def build_relevance(labels, gallery, queries=None, query_labels=None, **options):
    (relevance,) = build_relevances(Truth(labels, query_labels), gallery, queries, **options)
    return relevance


def wanted(relevance, gallery, queries=None):
    """For each query's path, the paths relevant to it."""
    relevance = pickle.loads(pickle.dumps(relevance))
    paths, asked = gallery.paths.to_pylist(), (queries or gallery).paths.to_pylist()
    found = [[paths[row] for row in relevance.relevant_to(i)[0]] for i in range(len(relevance.own))]
    assert relevance.sizes.tolist() == list(map(len, found))
    assert (np.diff(relevance.sets) >= 0).all()
    return dict(zip([asked[row] for row in relevance.queries], found, strict=True))


def rank(relevance, vectors):
    """Each query's whole ranking of gallery rows."""
    rows = np.flatnonzero(relevance.gallery)
    rankings = []
    for query, own in zip(relevance.queries, relevance.own, strict=True):
        order = rows[np.argsort(np.abs(vectors[rows] - vectors[query]).sum(axis=1), kind="stable")]
        rankings.append(order[order != own])
    return rankings


def score(name, relevance, measures, rankings, block=7):
    """Score rankings in blocks, cut to the depth that the measures ask for."""
    depth = depth_needed(measures, relevance)
    blocks = []
    for start in range(0, len(rankings), block):
        stop = min(start + block, len(rankings))
        offsets, ranks, gains = [0], [], []
        for query in range(start, stop):
            wanted = dict(zip(*relevance.relevant(relevance.sets[query]), strict=True))
            for place, row in enumerate(rankings[query][:depth], 1):
                if row in wanted:
                    ranks.append(place)
                    gains.append(wanted[row])
            offsets.append(len(ranks))
        hits = np.array(offsets), np.array(ranks, np.int32), np.array(gains, np.float32)
        blocks.append(score_block(measures, relevance, start, stop, *hits, depth is None))
    nearest = np.full((len(rankings), 10), -1, np.int32)
    for row, ranking in zip(nearest, rankings, strict=True):
        row[: len(ranking)] = ranking[:10]
    return RecipeResult(name, {"distance": "manhattan"}, blocks, nearest)


def evaluate(relevance, gallery, vectors_by_recipe, names=None):
    measures = parse_measures(names)
    results = [
        score(name, relevance, measures, rank(relevance, vectors))
        for name, vectors in vectors_by_recipe.items()
    ]
    provenance = {"store": "photos.cbir", "snapshot": 3, "versions": {"cbir": "0.1.0"}}
    return Evaluation(
        [ProtocolResult(relevance, gallery, gallery, measures, results)], "photos", provenance
    )

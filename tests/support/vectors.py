"""Stores of made-up vectors, and their rankings worked out plainly."""

import numpy as np
import xxhash
from scipy.spatial.distance import cdist

import cbir_tasks as cbir


def vector_store(place, vectors, labels=None, metric="euclidean", name="v"):
    """The open store, and each vector's path, whose folder is its label."""
    labels = np.zeros(len(vectors), int) if labels is None else labels
    paths = [f"{label}/{number}.jpg" for number, label in enumerate(labels)]
    cbir.import_vectors(vectors, place, paths, name, metric)
    return cbir.open_store(place), paths


def plain_order(queries, vectors, paths, metric="euclidean"):
    """Float64 distances, and each query's images by distance, then by a hash of the path."""
    distances = cdist(queries, vectors, metric)
    ties = np.array([xxhash.xxh3_64_intdigest(path.encode()) for path in paths], np.uint64)
    return distances, np.lexsort((np.broadcast_to(ties, distances.shape), distances))

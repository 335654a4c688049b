"""Distances by the names that recipes use."""

from .distance import Distance
from .sets import Assignment, Hausdorff, HausdorffOfValues
from .tilewise import Cosine, Euclidean

DISTANCES: dict[str, type[Distance]] = {
    "euclidean": Euclidean,
    "cosine": Cosine,
    "hausdorff": Hausdorff,
    "hausdorff-values": HausdorffOfValues,
    "assignment": Assignment,
}

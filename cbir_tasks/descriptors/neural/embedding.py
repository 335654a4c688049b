"""The vectors of pictures. A model is loaded once in a process, on a GPU when there is one."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...errors import CbirError
from ...kernels.arrays import Array
from ..declaration import Model
from ..tile import Tile
from .devices import own_gpu
from .layout import CPU, GPU, PROBE, Settings
from .preprocessing import as_input, framed
from .sessions import Network

_LEAST_COSINE = 0.95
_loading = threading.Lock()


def embed(tiles: Sequence[Tile], model: Model) -> Array:
    """A row for each tile."""
    with _loading:
        settings, network = _load(model)
    pictures = np.array([framed(tile.rgb, settings.framing) for tile in tiles])
    return network(as_input(pictures, settings.colors))


@lru_cache(maxsize=8)
def _load(model: Model) -> tuple[Settings, Network]:
    settings = Settings.of(model)
    network = None
    if (gpu := own_gpu()) is not None:
        name = GPU if f"{GPU}.onnx" in model.names() else CPU
        network = Network(model, name, settings, gpu)
        if not network.on_gpu:
            text = "ONNX Runtime cannot load CUDA or cuDNN, so the model runs on the CPU."
            logging.getLogger("cbir").warning(text)
            network = None
    network = network or Network(model, CPU, settings)
    _check(network, model, settings)
    return settings, network


def _check(network: Network, model: Model, settings: Settings) -> None:
    """Keep the vectors of a machine or a runtime that computes wrongly out of a store."""
    width, height = settings.framing.size
    probe = np.frombuffer(model.read(PROBE), np.uint8).reshape(1, height, width, 3)
    (found,), expected = network(as_input(probe, settings.colors)), np.array(settings.expected)
    if not found @ expected >= _LEAST_COSINE * np.linalg.norm(found) * np.linalg.norm(expected):
        raise CbirError(
            f"On this {'GPU' if network.on_gpu else 'CPU'}, {settings.name} does not give a known "
            "picture its known vector. Try another release of ONNX Runtime."
        )

"""Embeddings from a vision model, and from the words of a model that also takes text.

A model is converted once, with torch, in a process of its own (`converting` and what it imports).
From then on only its converted files are run, by ONNX Runtime (`embedding`, `wording`).
"""

from ..declaration import Descriptor, Model, Parameter
from .converted import Converted
from .devices import suitable_workers
from .weights import pin_weights

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _milliseconds(model: Model) -> float:
    from .layout import Settings

    return Settings.of(model).milliseconds


DESCRIPTORS = [
    Descriptor(
        "embedding",
        f"{__name__}.embedding:embed",
        "The vector of a transformers, timm or ONNX vision model",
        {
            "model": Parameter("facebook/dinov2-small", matters=False),
            "revision": Parameter("main", matters=False),
            "weights": Parameter(""),
            "tokenizer": Parameter("", matters=False, optional=True),
            "side": Parameter(0, low=0, high=2048, optional=True),
            "precision": Parameter("fast", ("fast", "float32"), optional=True),
            "output": Parameter("", optional=True),
            "mean": Parameter(IMAGENET_MEAN, optional=True),
            "std": Parameter(IMAGENET_STD, low=1e-6, optional=True),
        },
        batch=32,
        pin=pin_weights,
        workers=suitable_workers,
        milliseconds=_milliseconds,
        model=Converted.of,
    )
]

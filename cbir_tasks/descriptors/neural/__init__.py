"""Embeddings from a Hugging Face vision model, with the extra `neural`."""

from ..declaration import Descriptor, Parameter
from .weights import pin_weights, suitable_workers

DESCRIPTORS = [
    Descriptor(
        "embedding",
        f"{__name__}.embedding:embed",
        "A vision model's class token, image features or mean, from safetensors weights",
        {
            "model": Parameter("facebook/dinov2-small", matters=False),
            "revision": Parameter("main", matters=False),
            "weights": Parameter(""),
        },
        batch=32,
        pin=pin_weights,
        workers=suitable_workers,
        milliseconds=80,
    )
]

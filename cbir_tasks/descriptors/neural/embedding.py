"""Run a vision model: loaded once in a process, on a GPU when there is one."""

import platform
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from ...errors import CbirError
from ...kernels.arrays import Array
from ..tile import Tile
from .weights import check_weights, model_folder

_LONGEST_ASPECT = 8
_ROUNDING = 1e-4
"""The share of its length by which a vector may vary: a GPU sums in no fixed order."""
_loading = threading.Lock()


def embed(tiles: Sequence[Tile], model: str, revision: str, weights: str) -> Array:
    """A row for each tile, after the model's own preprocessing.

    The row is the image features of a CLIP-like model, the class token of a model that has one,
    and else the mean over the last layer's positions.
    """
    with _loading:
        network = _load(model, revision, weights)
    return network.embed([_picture(tile) for tile in tiles])


def _picture(tile: Tile) -> Image.Image:
    # Preprocessing enlarges the short side, which would make a thin strip enormous.
    height, width = tile.rgb.shape[:2]
    most = _LONGEST_ASPECT * min(height, width)
    top, left = max(height - most, 0) // 2, max(width - most, 0) // 2
    return Image.fromarray(tile.rgb[top : top + most, left : left + most])


@lru_cache(maxsize=4)
def _load(model: str, revision: str, weights: str) -> "_Network":
    folder = model_folder(model, revision)
    if weights:
        check_weights(model, folder, weights)
    with _quiet():
        return _Network(model, str(folder))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the bars and the advice that transformers prints as it loads a model."""
    from transformers import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _unmask(model: Any) -> None:
    """Make ViT-MAE see every patch, in order. It masks and shuffles them also in eval mode."""
    import torch

    mask = model.embeddings.random_masking

    def in_order(patches: Any, noise: Any = None) -> Any:
        order = torch.arange(patches.shape[1], device=patches.device)
        return mask(patches, order.expand(len(patches), -1))

    model.config.mask_ratio = 0.0
    model.embeddings.random_masking = in_order


class _Network:
    def __init__(self, name: str, folder: str) -> None:
        import torch
        import transformers
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        safely = {"trust_remote_code": False, "local_files_only": True}
        try:
            self.processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safely)
            model, report = transformers.AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                **safely,
            )
        except (ValueError, OSError, ImportError) as error:
            cause = str(error).strip().splitlines()[0]
            raise CbirError(
                f"Cannot load the model {name}, whose own code is never run: {cause}"
            ) from None
        # What is missing would be random, and another in each worker. Poolers are not used.
        if lacking := sorted(
            k
            for k in report["missing_keys"]
            if not k.startswith("pooler.") and "mask_token" not in k
        ):
            raise CbirError(f"The model {name} lacks weights, such as {lacking[0]}.")
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = model.eval().requires_grad_(False).to(self.device)
        self.has_class_token = any(
            key.endswith(("cls_token", "class_embedding")) for key, _ in model.named_parameters()
        )
        if model.config.model_type == "dinov2":
            # Nothing reads the other tokens after the last layer's attention.
            model.encoder.layer[-1].mlp.register_forward_pre_hook(lambda _, x: x[0][:, :1])
        if model.config.model_type == "vit_mae":
            _unmask(model)
        if self.device == "cpu" and platform.machine().lower() in ("x86_64", "amd64"):
            from .fixed_point import speed_up

            speed_up(model)
        if model.config.model_type != "dinov2":  # The default is known to pass, and starts sooner.
            self._check_repeats(name)

    def _check_repeats(self, name: str) -> None:
        noise = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
        first, second = (self.embed([Image.fromarray(noise)]) for _ in range(2))
        if np.linalg.norm(first - second) > _ROUNDING * np.linalg.norm(first):
            raise CbirError(
                f"The model {name} does not repeat itself: it gave one picture two different "
                "vectors, so search results would be random. Use another model."
            )

    def embed(self, pictures: list[Image.Image]) -> Array:
        import torch

        inputs = [self.processor(each, return_tensors="pt")["pixel_values"] for each in pictures]
        # On a CPU, one image's activations stay in the cache, and a batch's do not.
        if self.device == "cuda" and len({each.shape for each in inputs}) == 1:
            inputs = [torch.cat(inputs)]
        with torch.inference_mode():
            return np.vstack([self._pool(each.to(self.device)).cpu().numpy() for each in inputs])

    def _pool(self, pixels: Any) -> Any:
        if hasattr(self.model, "get_image_features"):
            return self.model.get_image_features(pixel_values=pixels).pooler_output
        states = self.model(pixel_values=pixels).last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)

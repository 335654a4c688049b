"""Load a transformers or timm model, as functions from pictures and from tokens to vectors."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from ...errors import CbirError

_PATCHED = "siglip2"
"""The type of SigLIP 2's NaFlex models, which take patches in place of pictures."""


class Tower(torch.nn.Module):  # type: ignore[misc]
    """One way through a model, as the module that the exporter wants."""

    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._function = model, function
        self.eval()

    def forward(self, inputs: list[Any]) -> Any:
        return self._function(self.model, *inputs)


def load_model(folder: Path) -> Any:
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",  # Its export has no needless test for NaN.
        output_loading_info=True,
        trust_remote_code=False,
        local_files_only=True,
    )
    # What is missing would be random. Poolers are not used.
    missing = report["missing_keys"]
    if lacking := sorted(
        k for k in missing if not k.startswith("pooler.") and "mask_token" not in k
    ):
        raise CbirError(f"it lacks weights, such as {lacking[0]}")
    if model.config.model_type == "dinov2":
        # Nothing reads the other tokens after the last layer's attention.
        model.encoder.layer[-1].mlp.register_forward_pre_hook(lambda _, x: x[0][:, :1])
    if model.config.model_type == "vit_mae":
        _unmask(model)
    return model.eval().requires_grad_(False)


def takes_patches(model: Any) -> bool:
    return bool(model.config.model_type == _PATCHED)


def picture_vectors(model: Any, pixels: Any) -> Any:
    """A CLIP-like model's image features, a timm model's last features before its classifier, the
    class token of a model that has one, and else the mean over the last layer's positions."""
    if takes_patches(model):
        return _naflex_vectors(model, pixels)
    if hasattr(model, "get_image_features"):
        return model.get_image_features(pixel_values=pixels).pooler_output
    if network := getattr(model, "timm_model", None):
        return network.forward_head(network.forward_features(pixels), pre_logits=True)
    states = model(pixel_values=pixels).last_hidden_state
    if states.ndim == 4:
        return states.mean((2, 3))
    names = (key for key, _ in model.named_parameters())
    has_class_token = any(key.endswith(("cls_token", "class_embedding")) for key in names)
    return states[:, 0] if has_class_token else states.mean(1)


def word_vectors(model: Any, tokens: Any, mask: Any = None) -> Any:
    return model.get_text_features(input_ids=tokens, attention_mask=mask).pooler_output


def _naflex_vectors(model: Any, pixels: Any) -> Any:
    side = model.config.vision_config.patch_size
    grid = pixels.unflatten(3, (-1, side)).unflatten(2, (-1, side))
    patches = grid.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)
    shapes = torch.tensor([[grid.shape[2], grid.shape[4]]])
    return model.get_image_features(pixel_values=patches, spatial_shapes=shapes).pooler_output


def _unmask(model: Any) -> None:
    """Make ViT-MAE see every patch, in order. It masks and shuffles them also in eval mode."""
    mask = model.embeddings.random_masking

    def in_order(patches: Any, noise: Any = None) -> Any:
        order = torch.arange(patches.shape[1], dtype=torch.float32)
        return mask(patches, order.expand(patches.shape[0], -1))

    model.config.mask_ratio = 0.0
    model.embeddings.random_masking = in_order

"""Small models with random weights, saved as their libraries save them."""

import string

import numpy as np
from PIL import Image

import cbir_tasks as cbir

SIZES = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS = SIZES | {"intermediate_size": 96}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}


def recipe_for(model, name="own", **parameters):
    use = {"name": "embedding", "model": str(model), **parameters}
    return cbir.parse_recipe(
        {"name": name, "distance": "cosine", "groups": [{"descriptors": [use]}]}
    )


def features(folder, store, recipe):
    cbir.index(folder, store, recipe, workers=0)
    return cbir.open_store(store).features().compute()


def errors(ours, theirs):
    return np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)


def save_tiny(folder, kind="ViT", seed=0):
    """Save a model, and return what its own library gives for a folder of pictures."""
    import torch

    torch.manual_seed(seed)
    vector = _save_timm(folder, kind) if kind.startswith("test_") else _save(folder, kind)

    def run(pictures):
        with torch.inference_mode():
            return np.array(
                [vector(Image.open(f).convert("RGB")).ravel() for f in sorted(pictures.iterdir())]
            )

    return run


def clip_tokenizer():
    import transformers

    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    return transformers.CLIPTokenizer({token: n for n, token in enumerate(tokens)}, [])


def _save(folder, kind):
    import transformers as t

    processor = t.ViTImageProcessorPil(size=SQUARE)
    if kind == "CLIP":
        text = LAYERS | {"vocab_size": 64, "bos_token_id": 52, "eos_token_id": 53}
        model = t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=VISION))
        processor = t.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=SQUARE)
    elif kind == "NaFlex":
        text, vision = LAYERS | {"vocab_size": 64}, LAYERS | {"num_patches": 16, "patch_size": 8}
        model = t.Siglip2Model(t.Siglip2Config(text_config=text, vision_config=vision))
        processor = t.Siglip2ImageProcessorPil(patch_size=8, max_num_patches=16)
    elif kind == "DINOv3":
        model = t.DINOv3ViTModel(t.DINOv3ViTConfig(**VISION, num_register_tokens=4))
        processor = t.DINOv3ViTImageProcessor(size=SQUARE)
    elif kind == "ResNet":
        model = t.ResNetModel(t.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1]))
        processor = t.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.875)
    elif kind == "MAE":
        model = t.ViTMAEModel(t.ViTMAEConfig(**VISION))
    else:
        model = t.ViTModel(t.ViTConfig(**VISION), add_pooling_layer=False)
    model.eval().save_pretrained(folder)
    model.config.mask_ratio = 0.0  # After saving, so that only the oracle is told not to mask.
    (t.CLIPProcessor(processor, clip_tokenizer()) if kind == "CLIP" else processor).save_pretrained(
        folder
    )

    def vector(picture):
        if kind == "NaFlex":
            picture = picture.resize((32, 32), Image.Resampling.BOX)
        inputs = processor(picture, return_tensors="pt")
        if kind in ("CLIP", "NaFlex"):
            return model.get_image_features(**inputs).pooler_output
        output = model(**inputs)
        return output.pooler_output if kind in ("ResNet", "DINOv3") else output[0][:, 0]

    return vector


def _save_timm(folder, name):
    import timm

    model = timm.create_model(name).eval()
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model.reset_classifier(0)
    return lambda picture: model(transform(picture)[None])

import hashlib
import importlib.util
import shutil

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.descriptors.neural import embedding, weights
from tests.conftest import missing


@pytest.fixture(scope="module")
def transformers():
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("transformers")):
        missing("the extra `neural`")
    return importlib.import_module("transformers")


@pytest.fixture
def few(sample, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("cat/00", "cat/01", "rocket/00", "rocket/01"):
        shutil.copy(sample / f"{name}.jpg", tmp_path / "in" / f"{name.replace('/', '')}.jpg")
    return tmp_path / "in"


def recipe_for(folder):
    use = {"name": "embedding", "model": str(folder)}
    return cbir.parse_recipe(
        {"name": "own", "distance": "cosine", "groups": [{"descriptors": [use]}]}
    )


def save_tiny(transformers, folder, kind="ViT"):
    """A small model with random weights, and its output for a batch of pixels."""
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 48,
    }
    vision = sizes | {"image_size": 32, "patch_size": 8}
    if kind == "CLIP":
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=sizes, vision_config=vision)
        )
    elif kind == "ResNet":
        model = transformers.ResNetModel(
            transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1])
        )
    elif kind == "MAE":
        model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**vision))
    else:
        model = transformers.ViTModel(transformers.ViTConfig(**vision), add_pooling_layer=False)
    model.eval().requires_grad_(False).save_pretrained(folder)
    model.config.mask_ratio = 0.0  # After saving, so that only the oracle is told not to mask.
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    processor.save_pretrained(folder)

    def run(file):
        pixels = processor(Image.open(file), return_tensors="pt")["pixel_values"]
        if kind == "CLIP":
            return model.get_image_features(pixels).pooler_output.ravel()
        return (model(pixels).pooler_output if kind == "ResNet" else model(pixels)[0][:, 0]).ravel()

    return run


def assert_close(ours, theirs):
    assert (np.linalg.norm(ours - theirs, axis=1) < 0.004 * np.linalg.norm(theirs, axis=1)).all()


def test_the_real_model_equals_a_plain_loop_and_fuses_with_classic_descriptors(
    transformers, few, tmp_path
):
    from benchmarks.plain_neural import PlainLoop

    Image.new("RGB", (1, 4000)).save(few / "strip.png")
    groups = [
        {"descriptors": ["embedding"]},
        {"descriptors": ["hsv"], "grid": [2, 2], "weight": 0.2},
    ]
    fused = cbir.parse_recipe({"name": "fused", "distance": "cosine", "groups": groups})
    cbir.index(few, tmp_path / "store", ["neural", fused], workers=1)
    store = cbir.open_store(tmp_path / "store")
    assert_close(store.features("neural").compute()[:4], PlainLoop()(sorted(few.glob("*.jpg"))))
    for recipe in store.recipes:
        found = store.query(few / "cat00.jpg", 2, recipe=recipe, rerank=True)
        assert found["path"].to_pylist() == ["cat00.jpg", "cat01.jpg"]
    assert cbir.index(few, tmp_path / "store", "neural")["computed"] == 0


@pytest.mark.parametrize("kind", ["ViT", "CLIP", "ResNet", "MAE"])
def test_other_models_from_a_folder(transformers, few, tmp_path, kind):
    run = save_tiny(transformers, tmp_path / "model", kind)
    cbir.index(few, tmp_path / "store", recipe_for(tmp_path / "model"), workers=0)
    expected = np.array([run(file) for file in sorted(few.iterdir())])
    assert_close(cbir.open_store(tmp_path / "store").features().compute(), expected)


def test_two_models_never_mix(transformers, few, tmp_path):
    store, model = tmp_path / "store", tmp_path / "model"
    save_tiny(transformers, model)
    cbir.index(few, store, recipe_for(model), workers=0)
    moved = model.rename(tmp_path / "moved")
    assert cbir.index(few, store, recipe_for(moved), workers=0)["computed"] == 0
    save_tiny(transformers, moved)
    embedding._load.cache_clear()
    with pytest.raises(cbir.CbirError, match="not those"):
        cbir.open_store(store).query(few / "cat00.jpg")
    assert cbir.index(few, store, recipe_for(moved), workers=0)["computed"] == 4


@pytest.mark.parametrize("kind", ["ViT", "MAE"])
def test_only_the_vectors_that_were_masked_at_random_are_computed_again(
    transformers, few, tmp_path, monkeypatch, kind
):
    def first_digest(folder):
        hashes = (hashlib.sha256(file.read_bytes()).digest() for file in sorted(folder.iterdir()))
        return hashlib.sha256(b"".join(hashes)).hexdigest()

    store, recipe = tmp_path / "store", recipe_for(tmp_path / "model")
    save_tiny(transformers, tmp_path / "model", kind)
    with monkeypatch.context() as release:
        release.setattr(weights, "digest", first_digest)
        cbir.index(few, store, recipe, workers=0)
    embedding._load.cache_clear()
    if kind == "MAE":
        Image.new("RGB", (40, 40), "teal").save(few / "new.png")
        with pytest.raises(cbir.CbirError, match=r"are random.*--recipe"):
            cbir.index(few, store, workers=0)
        with pytest.raises(cbir.CbirError, match="are random"):
            cbir.open_store(store).query(few / "cat00.jpg")
    assert cbir.index(few, store, recipe, workers=0)["computed"] == (5 if kind == "MAE" else 0)
    best = cbir.open_store(store).query(few / "cat00.jpg", 1).to_pylist()[0]
    assert (best["path"], best["distance"]) == ("cat00.jpg", 0)


def test_a_model_that_does_not_repeat_itself_is_refused(transformers, few, tmp_path, monkeypatch):
    save_tiny(transformers, tmp_path / "model", "MAE")
    monkeypatch.setattr(embedding, "_unmask", lambda model: None)
    with pytest.raises(cbir.CbirError, match="does not repeat itself"):
        cbir.index(few, tmp_path / "store", recipe_for(tmp_path / "model"), workers=0)


def test_pickled_weights_and_a_models_own_code_are_refused(transformers, few, tmp_path):
    save_tiny(transformers, model := tmp_path / "model")
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (model / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    with pytest.raises(cbir.CbirError, match="own code is never run"):
        cbir.index(few, tmp_path / "store", recipe_for(model), workers=0)
    assert not (tmp_path / "ran").exists()
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    with pytest.raises(cbir.CbirError, match="safetensors"):
        cbir.index(few, tmp_path / "store", recipe_for(model), workers=0)


def test_without_the_extra_the_message_gives_the_command(few, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    with pytest.raises(cbir.CbirError, match=r'pip install ".\[neural\]"'):
        cbir.index(few, tmp_path / "store", "neural")

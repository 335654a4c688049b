"""Each kind of model gives the vectors that its own library gives."""

import json

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.descriptors.neural import libraries as optional
from tests.neural.tiny import errors, features, recipe_for, save_tiny

pytestmark = pytest.mark.usefixtures("converting_here")


@pytest.mark.parametrize(
    ("kind", "tolerance"),
    [
        *((kind, 1e-4) for kind in ("ViT", "CLIP", "ResNet", "MAE", "test_vit")),
        ("DINOv3", 0.01),  # Its processor resizes floats, and Pillow rounds to 8 bits.
        ("NaFlex", 0.05),  # The oracle squeezes the picture with another filter.
    ],
)
def test_models_from_a_folder(few, tmp_path, kind, tolerance):
    run = save_tiny(tmp_path / "model", kind)
    assert kind != "CLIP" or not (tmp_path / "model/preprocessor_config.json").exists()
    found = features(few, tmp_path / "store", recipe_for(tmp_path / "model", precision="float32"))
    assert errors(found, run(few)).max() < tolerance


def test_neural_fast_is_the_timm_model_on_the_whole_picture(few, tmp_path):
    import cv2
    import timm
    import torch

    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=0)
    pictures = [np.asarray(Image.open(file)) for file in sorted(few.iterdir())]
    squares = np.array([cv2.resize(p, (192, 192), interpolation=cv2.INTER_AREA) for p in pictures])
    pixels = (squares / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.inference_mode():
        expected = model.eval()(torch.tensor(pixels).permute(0, 3, 1, 2).float()).numpy()
    assert errors(features(few, tmp_path / "store", "neural-fast"), expected).max() < 0.02
    for odd in (np.zeros((1, 1, 3), np.uint8), np.zeros((3000, 1, 3), np.uint8)):
        assert len(cbir.open_store(tmp_path / "store").query(odd)) == 4


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Levit", {"size": {"shortest_edge": 64}, "crop_size": {"height": 64, "width": 64}}),
        ("MobileViT", {"size": {"shortest_edge": 72}, "crop_size": {"height": 64, "width": 64}}),
        ("EfficientNet", {"size": {"height": 60, "width": 60}}),
        ("ViT", {"size": {"height": 48, "width": 80}, "resample": 1}),
        *(
            ("timm", {"input_size": (3, side, side), "crop_pct": share, "crop_mode": mode})
            for side, share, mode in [(224, 0.95, "center"), (96, 0.9, "squash"), (64, 1, "center")]
        ),
    ],
)
def test_a_processor_is_imitated_on_pictures_of_any_shape(name, settings):
    import skimage.data
    import transformers

    from cbir_tasks.descriptors.neural import imitating, preprocessing

    if name == "timm":
        processor = transformers.TimmWrapperImageProcessor(settings)
    else:
        processor = getattr(transformers, f"{name}ImageProcessorPil")(**settings)
    process = imitating.as_function(processor)
    framing = imitating.framing_of(process, colors := imitating.colors_of(process))
    for width, height in np.random.default_rng(0).integers(60, 400, (8, 2)):
        picture = skimage.data.coffee()[:height, :width]
        ours = preprocessing.as_input(preprocessing.framed(picture, framing)[None], colors)[0]
        np.testing.assert_allclose(ours, process(picture), atol=1e-4)


def refused(few, model, message, **parameters):
    with pytest.raises(cbir.CbirError, match=message):
        cbir.index(few, store := few.parent / "store", recipe_for(model, **parameters), workers=0)
    assert not store.exists()


def test_preprocessing_without_one_size_needs_a_side(few, tmp_path):
    save_tiny(model := tmp_path / "model", "ResNet")
    settings = {"image_processor_type": "BitImageProcessor", "do_center_crop": False}
    (model / "preprocessor_config.json").write_text(json.dumps(settings))
    refused(few, model, "Give the descriptor a `side`")
    assert features(few, tmp_path / "store", recipe_for(model, side=48)).shape == (4, 16)


def test_a_model_that_does_not_repeat_itself_is_refused(few, tmp_path, monkeypatch):
    from cbir_tasks.descriptors.neural import towers

    save_tiny(tmp_path / "model", "MAE", seed=1)
    monkeypatch.setattr(towers, "_unmask", lambda model: None)
    refused(few, tmp_path / "model", "does not repeat itself")


def test_what_cannot_load_says_what_is_missing(few, tmp_path):
    refused(few, model := tmp_path / "model", "Cannot find the model")
    save_tiny(model, seed=2)
    refused(few, model, "`mean` is only for .onnx files", mean=[0.5])
    refused(few, model / "model.safetensors", "is a file. Give a model's folder")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    refused(few, model, "lacks weights, such as")
    (model / "config.json").write_text("{")
    refused(few, model, "config.json is no JSON object")
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (model / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    refused(few, model, "own code is never run")
    assert not (tmp_path / "ran").exists()
    (model / "preprocessor_config.json").unlink()
    refused(few, model, "has no preprocessor_config.json or processor_config.json")
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    refused(few, model, "safetensors")


def test_without_the_extra_the_message_gives_the_command(few, tmp_path, monkeypatch):
    save_tiny(tmp_path / "model", seed=3)
    monkeypatch.setattr(optional, "find_spec", lambda name: name != "onnxscript")
    refused(few, tmp_path / "model", r'needs onnxscript.*pip install ".\[neural\]"')

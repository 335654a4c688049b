"""A user's own ONNX file."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.neural.test_models import refused
from tests.neural.tiny import features, recipe_for

pytestmark = pytest.mark.usefixtures("converting_here")
MEANS = "(float[N,3,8,8] x) => (float[N,3] y) {y = ReduceMean<axes=[2,3],keepdims=0>(x)}"
COLORS = np.array([[200, 30, 10], [10, 90, 250], [120, 130, 0], [5, 200, 60]])
IMAGENET = (COLORS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


@pytest.fixture
def flat(tmp_path):
    (tmp_path / "in").mkdir()
    for number, color in enumerate(COLORS.tolist()):
        Image.new("RGB", (50, 30), tuple(color)).save(tmp_path / f"in/{number}.png")
    return tmp_path / "in"


def save(folder, graph, **options):
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> own {graph}')
    for tensor in model.graph.initializer:  # Only raw bytes can lie in a file of their own.
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    onnx.save(model, folder / "own.onnx", **options)
    return folder / "own.onnx"


@pytest.mark.parametrize(
    ("graph", "parameters", "expected"),
    [
        (MEANS, {}, IMAGENET),
        (MEANS, {"mean": [0.5], "std": [0.5]}, COLORS / 127.5 - 1),
        (MEANS.replace("N", "3"), {}, IMAGENET),
        (MEANS.replace("float", "float16"), {}, IMAGENET),
        ("(float[N,3,H,W] x) => (float[N,3,H,W] y) {y = Identity(x)}", {"side": 5}, IMAGENET),
        (
            "(uint8[N,6,9,3] x) => (float[N,3] y) "
            "{f = Cast<to=1>(x) y = ReduceMean<axes=[1,2],keepdims=0>(f)}",
            {},
            COLORS,
        ),
        (
            "(float[N,3,4,4] x) => (float[N,3,4,4] a, float[N,3,4,4] b) {a = Abs(x) b = Neg(x)}",
            {"output": "b"},
            -IMAGENET,
        ),
    ],
    ids=["plain", "mean", "fixed batch", "half", "any size", "bytes last", "output"],
)
def test_inputs_and_outputs(flat, tmp_path, graph, parameters, expected):
    recipe = recipe_for(save(tmp_path, graph), **parameters)
    np.testing.assert_allclose(features(flat, tmp_path / "store", recipe), expected, atol=0.01)


def test_the_processor_beside_an_export_is_followed(flat, tmp_path):
    (tmp_path / "onnx").mkdir()
    settings = {"image_processor_type": "ViTImageProcessor", "size": 8, "image_mean": [0, 0, 0]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    found = features(flat, tmp_path / "store", recipe_for(save(tmp_path / "onnx", MEANS)))
    np.testing.assert_allclose(found, COLORS / 127.5, atol=1e-4)


def test_weights_beside_the_file_count_as_part_of_it(flat, tmp_path):
    apart = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    for factor in (2, 3):
        graph = MEANS.replace("{y =", f"<float[1] w = {{{factor}}}> {{m =")[:-1] + " y = Mul(m, w)}"
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        found = features(flat, tmp_path / "kept", recipe_for(save(tmp_path, graph, **apart)))
        np.testing.assert_allclose(found, factor * IMAGENET, atol=1e-4)
    (tmp_path / "weights.bin").unlink()
    refused(flat, tmp_path / "own.onnx", "weights.bin, which is missing")


def test_files_that_cannot_serve(flat, tmp_path):
    two = "(float[N,3,8,8] pixels, float[N,3,8,8] ids) => (float[N,3,8,8] y) {y = Add(pixels, ids)}"
    refused(flat, save(tmp_path, two), "takes pixels, ids, but must take only pictures")
    refused(flat, save(tmp_path, "(float[N,9] x) => (float[N,9] y) {y = Abs(x)}"), "its input is")
    refused(flat, save(tmp_path, MEANS), "no output 'z', but y", output="z")
    (tmp_path / "own.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    refused(flat, tmp_path / "own.onnx", "not an ONNX model")

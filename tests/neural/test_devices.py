"""Other processors give the same vectors. The GPU's path is run on the CPU."""

import platform
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import cbir_tasks as cbir
from cbir_tasks.descriptors.neural import devices, embedding, sessions
from cbir_tasks.descriptors.neural.libraries import onnx_runtime
from tests.conftest import program
from tests.neural.tiny import errors, features, recipe_for, save_tiny

pytestmark = pytest.mark.usefixtures("converting_here")
RUN = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1] + "/layer.onnx")
numpy.save(sys.stdout.buffer, session.run(None, {"x": numpy.load(sys.argv[1] + "/x.npy")})[0])
"""
CLAIM = """
from cbir_tasks.descriptors.neural import devices
devices.count_gpus = lambda: 3
print(devices.own_gpu(), flush=True)
input()
"""


@pytest.fixture
def calls(monkeypatch):
    """Pretend that the CPU is a GPU, and list each batch's size and whether it ran in half."""
    runtime, seen = onnx_runtime(), []

    class Session(runtime.InferenceSession):
        def __init__(self, graph, options, providers):
            import onnx

            seen.append(providers[0])
            tensors = onnx.load_from_string(graph).graph.initializer
            self.half = any(t.data_type == onnx.TensorProto.FLOAT16 for t in tensors)
            super().__init__(graph, options, providers[-1:])

        def get_providers(self):
            return [devices.CUDA]

        def run(self, names, feed):
            seen.append((len(next(iter(feed.values()))), self.half))
            return super().run(names, feed)

    def pretend():
        embedding._load.cache_clear()
        monkeypatch.setattr(embedding, "own_gpu", lambda: 1)
        monkeypatch.setattr(runtime, "InferenceSession", Session)
        return seen

    yield pretend
    embedding._load.cache_clear()


def test_a_gpu_gets_half_precision_and_batches(few, tmp_path, calls):
    run = save_tiny(tmp_path / "model")
    on_cpu = features(few, tmp_path / "cpu", recipe := recipe_for(tmp_path / "model"))
    seen = calls()
    cbir.index(few, tmp_path / "gpu", recipe, workers=0, partition_size=4)
    on_gpu = cbir.open_store(tmp_path / "gpu").features().compute()
    assert seen[0] == (devices.CUDA, {"device_id": 1, "use_tf32": 0})
    assert seen[-1] == (4, True)
    assert errors(on_gpu, run(few)).max() < 0.003 < errors(on_cpu, on_gpu).max() < 0.03


def test_a_model_too_large_for_half_precision_keeps_float32(few, tmp_path, calls):
    from safetensors.torch import load_file, save_file

    save_tiny(tmp_path / "model")
    tensors = load_file(file := tmp_path / "model/model.safetensors")
    tensors["embeddings.position_embeddings"][0, 3, 5] = 1e5  # As in DINOv3's residual stream.
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, file)
    features(few, tmp_path / "cpu", recipe := recipe_for(tmp_path / "model"))
    seen = calls()
    assert np.isfinite(features(few, tmp_path / "gpu", recipe)).all()
    assert not seen[-1][1]


def test_a_gpu_that_cannot_be_loaded_leaves_the_work_to_the_cpu(few, tmp_path, monkeypatch, caplog):
    save_tiny(tmp_path / "model")
    on_cpu = features(few, tmp_path / "cpu", recipe := recipe_for(tmp_path / "model"))
    embedding._load.cache_clear()
    monkeypatch.setattr(embedding, "own_gpu", lambda: 0)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        np.testing.assert_array_equal(features(few, tmp_path / "gpu", recipe), on_cpu)
    assert "runs on the CPU" in caplog.text


def test_a_machine_that_computes_wrongly_adds_nothing(few, tmp_path, monkeypatch):
    save_tiny(tmp_path / "model")
    features(few, tmp_path / "right", recipe := recipe_for(tmp_path / "model"))
    embedding._load.cache_clear()
    monkeypatch.setattr(sessions, "_pooled", np.abs)
    with pytest.raises(cbir.CbirError, match="its known vector"):
        cbir.index(few, tmp_path / "wrong", recipe, workers=0)


def test_processes_take_the_gpus_in_turn():
    with ExitStack() as stack:

        def start():
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            child = stack.enter_context(subprocess.Popen([sys.executable, "-c", CLAIM], **pipes))
            stack.callback(child.kill)
            return child, int(child.stdout.readline())

        children, gpus = zip(*(start() for _ in range(4)), strict=True)
        assert gpus == (0, 1, 2, 0)
        children[1].kill()
        children[1].wait()
        assert start()[1] == 1


def test_avx2_finds_the_same_integers_also_for_the_largest_values(tmp_path):
    import onnx
    import onnx_ir as ir

    from cbir_tasks.descriptors.neural.quantizing import quantize

    if platform.machine() != "x86_64":
        pytest.skip("compares two kinds of x86")
    random = np.random.default_rng(0)
    weights = random.choice([1, 1, 0.9, -1], (65, 80)).astype(np.float32)
    np.save(tmp_path / "x.npy", x := random.uniform(0.8, 1, (8, 65)).astype(np.float32))
    text = "layer (float[8,65] x) => (float[8,80] y) {y = MatMul(x, w)}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 20]> {text}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    quantize(model := ir.from_proto(model), {"x": x.max(axis=0)})
    ir.save(model, tmp_path / "layer.onnx")
    assert "MatMulInteger" in [node.op_type for node in model.graph]
    results = []
    for emulator in ([], [program("qemu-x86_64"), "-cpu", "Haswell"]):
        with (tmp_path / "y.npy").open("wb") as out:
            command = [*emulator, sys.executable, "-c", RUN, tmp_path]
            subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, check=True)
        results.append(np.load(tmp_path / "y.npy"))
    np.testing.assert_allclose(*results, rtol=1e-6)
    assert errors(results[1], x @ weights).max() < 0.01

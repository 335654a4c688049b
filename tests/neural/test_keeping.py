"""A store keeps its converted models, and the features that it has."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cbir_tasks as cbir
from cbir_tasks.descriptors.neural import weights
from cbir_tasks.indexing.job import _Job
from cbir_tasks.recipes.loading import features_of, pinned
from cbir_tasks.store.snapshot import Snapshot
from tests.conftest import complaints, program
from tests.neural.tiny import errors, features, recipe_for, save_tiny
from tests.support.servers import dask_scheduler, minio

WITHOUT_TORCH = """
import os, sys
for name in ("torch", "transformers", "huggingface_hub", "onnx", "onnx_ir"):
    sys.modules[name] = None
import cbir_tasks as cbir
print(cbir.index("in", "store")["computed"])
print(cbir.open_store("store").query("in/new.png", 1)["path"][0])
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""


def add_picture(folder):
    Image.effect_mandelbrot((90, 60), (-2, -1, 1, 1), 50).save(folder / "new.png")


def kept_files(store):
    return [
        store / b.name
        for files in Snapshot.open(store).manifest.models.values()
        for b in files.values()
    ]


def test_the_real_model_agrees_with_a_plain_loop_and_then_needs_no_torch(few, tmp_path):
    from benchmarks.plain_neural import PlainLoop

    Image.new("RGB", (1, 4000)).save(few / "strip.png")
    groups = [
        {"descriptors": ["embedding"]},
        {"descriptors": ["hsv"], "grid": [2, 2], "weight": 0.2},
    ]
    fused = cbir.parse_recipe({"name": "fused", "distance": "cosine", "groups": groups})
    cbir.index(few, tmp_path / "store", ["neural", fused], workers=1)
    store = cbir.open_store(tmp_path / "store")
    expected = PlainLoop()(sorted(few.glob("*.jpg")))
    assert errors(store.features("neural").compute()[:4], expected).max() < 0.11
    for recipe in store.recipes:
        found = store.query(few / "cat00.jpg", 2, recipe=recipe, rerank=True)
        assert found["path"].to_pylist() == ["cat00.jpg", "cat01.jpg"]
        assert found["distance"][0].as_py() == 0
    assert cbir.index(few, tmp_path / "store", "neural")["snapshot"] == 1
    sizes = sorted(file.stat().st_size // 10**6 for file in kept_files(tmp_path / "store"))
    assert sizes[-2:] == [24, 44]  # In 8 bits and in 16, of 22 million weights.
    for file in kept_files(tmp_path / "store"):
        assert sys.prefix.encode() not in file.read_bytes()

    add_picture(few)
    variables = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", WITHOUT_TORCH]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.stdout.split(), complaints(done)) == (["1", "new.png", "1"], [])


def test_a_first_download_works_with_the_timeouts_that_mirrors_advise(tmp_path):
    years = dict.fromkeys(["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"], "1500000000")
    variables = os.environ | years | {"HF_HUB_CACHE": str(tmp_path)}
    code = "import cbir_tasks.recipes.loading as r; r.pinned(r.load_recipe('neural-fast'))"
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (downloaded,) = tmp_path.rglob("model.safetensors")
    assert downloaded.stat().st_size > 20e6


def test_the_features_of_release_0_1_0_keep_their_fingerprint():
    ((feature,),) = features_of(pinned(cbir.load_recipe("neural")))
    assert feature.fingerprint == "c9797d5ca018d02e"


def test_a_fault_of_the_converting_process_reaches_the_user(few, tmp_path):
    from tests.neural.test_own_files import MEANS, save

    with pytest.raises(cbir.CbirError, match="no output 'other'"):
        cbir.index(few, tmp_path / "store", recipe_for(save(tmp_path, MEANS), output="other"))


@pytest.mark.usefixtures("converting_here")
class TestWithTinyModels:
    def test_a_worker_and_a_reader_need_only_the_bucket(self, few, tmp_path, monkeypatch):
        run = save_tiny(tmp_path / "model")
        recipe = pinned(recipe_for(tmp_path / "model"))
        with minio(tmp_path, program("minio")) as server:
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            server.fs.mkdir("bucket")
            cbir.index(few, url := server.url("bucket/store"), recipe, workers=0)
            shutil.rmtree(tmp_path / "model")
            add_picture(few)
            with dask_scheduler(tmp_path, server.environment | {"HF_HUB_OFFLINE": "1"}) as cluster:
                cluster.worker("far")
                assert cbir.index(few, url, scheduler=cluster.file)["computed"] == 1
            store = cbir.open_store(url)
            assert store.query(few / "new.png", 1)["path"].to_pylist() == ["new.png"]
            assert errors(store.features().compute(), run(few)).max() < 0.03

    def test_two_models_never_mix(self, few, tmp_path):
        store, model = tmp_path / "store", tmp_path / "model"
        save_tiny(model)
        first = features(few, store, recipe_for(model))
        moved = model.rename(tmp_path / "moved")
        assert cbir.index(few, store, recipe_for(moved), workers=0)["computed"] == 0
        old = kept_files(store)
        save_tiny(moved, seed=4)
        assert cbir.open_store(store).query(few / "cat00.jpg", 1)["distance"].to_pylist() == [0]
        assert errors(features(few, store, recipe_for(moved)), first).min() > 0.5
        cbir.compact(store, keep_days=0)
        assert not any(file.exists() for file in old)
        assert sorted(kept_files(store)) == sorted((store / "models").iterdir())
        cbir.index(few, store, "tiles-color", drop_recipes="own", workers=0)
        assert kept_files(store) == []

    def test_a_damaged_model_is_never_run_and_is_made_again(self, few, tmp_path):
        save_tiny(tmp_path / "model")
        features(few, store := tmp_path / "store", recipe_for(tmp_path / "model"))
        for file in kept_files(store):
            if file.suffix == ".weights":
                file.write_bytes(bytes(file.stat().st_size))
        asked = [sys.executable, "-m", "cbir_cli", "query", store, few / "cat00.jpg"]
        assert "is damaged" in subprocess.run(asked, capture_output=True, text=True).stderr
        assert len(cbir.verify(store, repair=True)["damaged"]) == 2
        assert cbir.index(few, store, recipe_for(tmp_path / "model"), workers=0)["computed"] == 0
        assert kept_files(store) and not subprocess.run(asked, capture_output=True).returncode

    @pytest.mark.parametrize("kind", ["ViT", "MAE"])
    def test_a_store_without_its_model_keeps_all_vectors_but_random_ones(
        self, few, tmp_path, monkeypatch, kind
    ):
        def first_digest(folder):
            files = sorted(folder.iterdir())
            hashes = (hashlib.sha256(file.read_bytes()).digest() for file in files)
            return hashlib.sha256(b"".join(hashes)).hexdigest()

        store, recipe = tmp_path / "store", recipe_for(tmp_path / "model")
        save_tiny(tmp_path / "model", kind, seed=5)
        with monkeypatch.context() as release:
            release.setattr(weights, "digest", first_digest)
            release.setattr(_Job, "_keep_models", lambda *_, **__: None)
            before = features(few, store, recipe)
        if kind == "MAE":
            monkeypatch.setattr("cbir_tasks.descriptors.neural.converted._VERSION", -1)
        assert cbir.index(few, store, workers=0)["snapshot"] == 1
        add_picture(few)
        if kind == "MAE":
            with pytest.raises(cbir.CbirError, match=r"are random.*--recipe"):
                cbir.index(few, store, workers=0)
            assert cbir.index(few, store, recipe, workers=0)["computed"] == 5
        else:
            assert cbir.open_store(store).query(few / "cat00.jpg", 1)["distance"][0].as_py() == 0
            assert cbir.index(few, store, workers=0)["computed"] == 1
            after = cbir.open_store(store).features().compute()
            np.testing.assert_array_equal(after[[0, 1, 3, 4]], before)
        assert kept_files(store)

    def test_other_weights_in_the_same_place_are_refused(self, few, tmp_path):
        save_tiny(tmp_path / "model", seed=6)
        recipe = pinned(recipe_for(tmp_path / "model"))
        config = json.loads((tmp_path / "model/config.json").read_text())
        (tmp_path / "model/config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
        with pytest.raises(cbir.CbirError, match="not those"):
            cbir.index(few, tmp_path / "store", recipe, workers=0)

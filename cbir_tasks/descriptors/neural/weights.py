"""Find a model's files, and know them by their digest."""

import hashlib
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from ...errors import CbirError
from ...runtime.container import memory_limit
from ..declaration import Parameters

_SETTINGS = ("config.json", "preprocessor_config.json")
_WANTED = [*_SETTINGS, "model*.safetensors", "model.safetensors.index.json"]
_WORKER_BYTES = 1.5e9
_UNMASKED = "-unmasked"


def pin_weights(parameters: Parameters) -> Parameters:
    """Where exactly the model is, and the digest that every worker must find there."""
    if parameters["weights"]:
        return {}
    folder = model_folder(parameters["model"], parameters["revision"])
    local = Path(parameters["model"]).expanduser().is_dir()
    place = {"model": str(folder)} if local else {"revision": folder.name}
    return place | {"weights": digest(folder)}


def model_folder(model: str, revision: str) -> Path:
    """A local folder as it is, or a model of the hub, which is asked only if the cache lacks it."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise CbirError(
            "Neural descriptors need torch and transformers. In a clone of cbir, install them "
            'with: pip install ".[neural]"'
        )
    folder = Path(model).expanduser().absolute()
    if not folder.is_dir():
        folder = _download(model, revision)
    if lacking := _lacking(folder):
        raise CbirError(
            f"The model {model} has no {lacking}. Use a vision model that transformers saved "
            "as safetensors; pickled weights are never loaded."
        )
    return folder


def digest(folder: Path) -> str:
    """Of the weights, the architecture and the preprocessing."""
    whole = hashlib.sha256()
    for file in sorted({file for pattern in _WANTED for file in folder.glob(pattern)}):
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    # Release 0.1.0 let ViT-MAE mask at random. The mark keeps those vectors from today's.
    masks = re.search(rb'"model_type"\s*:\s*"vit_mae"', (folder / "config.json").read_bytes())
    return whole.hexdigest() + (_UNMASKED if masks else "")


def check_weights(model: str, folder: Path, weights: str) -> None:
    """Refuse a model whose vectors would not fit those that were stored under this digest."""
    if (found := digest(folder)) == weights + _UNMASKED:
        raise CbirError(
            f"The store's features of {model} are random, as release 0.1.0 let it mask patches. "
            "Run `cbir index` with --recipe and the recipe's file to compute them again."
        )
    if found != weights:
        raise CbirError(
            f"The weights of {model} are not those that the store's features came from. "
            "Bring those back, or give --recipe again to compute all features with the new ones."
        )


def suitable_workers() -> int | None:
    """Each worker holds the model: a few keep a GPU fed, and on a CPU memory sets the limit."""
    if shutil.which("nvidia-smi"):
        return 4
    return max(1, int(memory_limit() // _WORKER_BYTES))


def _lacking(folder: Path) -> str | None:
    needed = (*_SETTINGS, "model*.safetensors")
    return next((pattern for pattern in needed if not any(folder.glob(pattern))), None)


def _download(model: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(model, "config.json", revision=revision)
        if isinstance(known, str) and not _lacking(Path(known).parent):
            return Path(known).parent
        # The client's own header would tell the hub which libraries are installed.
        headers = {"user-agent": "cbir"}
        return Path(
            snapshot_download(model, revision=revision, allow_patterns=_WANTED, headers=headers)
        )
    except Exception as error:  # The hub's client raises its own errors and those of httpx.
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise CbirError(
            f"Cannot get the model {model}: {cause}\n"
            "Check its name and the network, or give a local folder as `model`."
        ) from None

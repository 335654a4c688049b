"""Find a model's original files, and know them by their digest."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...errors import CbirError
from ..declaration import Parameters
from .libraries import need

_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json"]
_PROCESSORS = ["preprocessor_config.json", "processor_config.json"]
_TOKENIZER = ["tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt", "*.model"]
_UNMASKED = "-unmasked"
_LONGEST_WAIT = 24 * 60 * 60


def pin_weights(parameters: Parameters) -> Parameters:
    """Where exactly the model is, and the digests of what lies there."""
    if parameters["weights"]:
        return {}
    found = find_model(parameters)
    local = Path(parameters["model"]).expanduser().exists()
    pins = {"model": str(found)} if local else {"revision": found.name}
    if tokenizer := _matching(found, _TOKENIZER):
        pins["tokenizer"] = _digest_of(tokenizer)
    return pins | {"weights": digest(found)}


def find_model(parameters: Parameters) -> Path:
    """An ONNX file or a folder. The hub is asked only for what its cache lacks."""
    model = parameters["model"]
    found = Path(model).expanduser().absolute()
    if found.suffix.lower() == ".onnx" and not found.is_dir():
        if not found.is_file():
            raise CbirError(f"Cannot find the model {found}.")
        return found
    if found.is_file():
        raise CbirError(f"{model} is a file. Give a model's folder, its hub name or an .onnx file.")
    if not found.is_dir():
        if model.startswith(("/", ".", "~")):
            raise CbirError(f"Cannot find the model {found}.")
        found = _download(model, parameters["revision"])
    if lacking := _lacking(found):
        raise CbirError(
            f"The model {model} has no {lacking}. Use a vision model that transformers or timm "
            "saved as safetensors, or an .onnx file; pickled weights are never loaded."
        )
    return found


def processor_file(found: Path) -> Path | None:
    """The file that tells transformers how to prepare pictures for a model, if it has one."""
    folders = [found]
    if found.is_file():  # Exports on the hub lie in a folder `onnx` of their model.
        folders = [found.parent, *([found.parents[1]] if found.parent.name == "onnx" else [])]
    files = (folder / name for folder in folders for name in _PROCESSORS)
    return next(filter(Path.is_file, files), None)


def has_tokenizer(folder: Path) -> bool:
    return bool(_matching(folder, _TOKENIZER))


def digest(found: Path) -> str:
    """Of the weights, the architecture and the preprocessing."""
    processor = list(filter(None, [processor_file(found)]))
    if found.is_file():
        return _digest_of([found, *_external_weights(found), *processor])
    whole = _digest_of(sorted([*_matching(found, ["config.json", *_WEIGHTS]), *processor]))
    # Release 0.1.0 let ViT-MAE mask at random. The mark keeps those vectors from today's.
    return whole + (_UNMASKED if _config(found).get("model_type") == "vit_mae" else "")


def check_weights(model: str, found: Path, weights: str) -> None:
    """Refuse a model whose vectors would not fit those that were stored under this digest."""
    if (actual := digest(found)) == weights + _UNMASKED:
        raise CbirError(
            f"The store's features of {model} are random, as release 0.1.0 let it mask patches. "
            "Run `cbir index` with --recipe and the recipe's file to compute them again."
        )
    if actual != weights:
        raise CbirError(
            f"The weights of {model} are not those that the store's features came from. "
            "Bring those back, or give --recipe again to compute all features with the new ones."
        )


def _digest_of(files: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    return whole.hexdigest()


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise CbirError(f"{folder / 'config.json'} is no JSON object: {error}.") from None


def _external_weights(file: Path) -> list[Path]:
    """The files beside an ONNX file that hold its weights, as those of large models do."""
    need("Reading an .onnx file", "onnx_ir")
    import onnx_ir as ir
    from google.protobuf.message import DecodeError

    try:
        tensors = [value.const_value for value in ir.load(file).graph.initializers.values()]
    except DecodeError, RuntimeError:
        raise CbirError(f"{file} is not an ONNX model, or is damaged.") from None
    files = sorted({Path(t.path) for t in tensors if isinstance(t, ir.ExternalTensor)})
    for each in files:
        if not each.is_file():
            raise CbirError(f"The model {file} keeps its weights in {each}, which is missing.")
    return files


def _lacking(folder: Path) -> str | None:
    for pattern in ("config.json", _WEIGHTS[0]):
        if not any(folder.glob(pattern)):
            return pattern
    from_timm = "pretrained_cfg" in _config(folder)
    return None if from_timm or processor_file(folder) else " or ".join(_PROCESSORS)


def _download(model: str, revision: str) -> Path:
    need(f"Getting {model}", "huggingface_hub")
    from huggingface_hub import constants, snapshot_download, try_to_load_from_cache

    # Mirrors of the hub tell their users to set timeouts of 47 years. The client hands them to the
    # system when it connects, and Linux refuses more than 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_WAIT)
    at_hand = None
    try:
        known = try_to_load_from_cache(model, "config.json", revision=revision)
        if isinstance(known, str) and not _lacking(Path(known).parent):
            at_hand = Path(known).parent
            if has_tokenizer(at_hand) or "text_config" not in _config(at_hand):
                return at_hand
            revision = at_hand.name  # The weights must stay the same.
        wanted = ["config.json", *_WEIGHTS, *_PROCESSORS, *_TOKENIZER]
        # The client's own header would tell the hub which libraries are installed.
        headers = {"user-agent": "cbir"}
        return Path(
            snapshot_download(model, revision=revision, allow_patterns=wanted, headers=headers)
        )
    except Exception as error:  # The hub's client raises its own errors and those of httpx.
        if at_hand:  # Only the tokenizer is lacking, and pictures need none.
            return at_hand
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise CbirError(
            f"Cannot get the model {model}: {cause}\n"
            "Check its name and the network, and for a gated model HF_TOKEN. "
            "Or give a local folder as `model`."
        ) from None

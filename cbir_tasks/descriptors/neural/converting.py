"""Turn a model into the files that are run. docs/models.md tells what is done, and why."""

from functools import partial
from math import isqrt
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np

from ...errors import CbirError
from ..declaration import Parameters
from .drafts import Draft
from .imitating import as_function, colors_of, framing_of, load_processor, plain_colors, squeezing
from .layout import CPU, PROBE, SETTINGS, TOKENIZER, WORDS, Settings
from .libraries import onnx_runtime
from .own_files import take_in
from .preprocessing import as_input, framed
from .samples import TEXTS, sample_pictures
from .sessions import Network
from .weights import has_tokenizer
from .wording import as_inputs


def convert(parameters: Parameters, found: Path, folder: Path) -> None:
    """Fill the folder from the ONNX file or the model's folder that was `found`."""
    onnx_runtime()  # Before another library can import it.
    draft = Draft(folder)
    try:
        settings = (take_in if found.is_file() else _convert)(parameters, found, draft)
        probe = framed(sample_pictures()[0], settings.framing)
        run = partial(Network(draft, CPU, settings), as_input(probe[None], settings.colors))
        measured = {"expected": run()[0].tolist(), "milliseconds": 1000 * timeit(run, number=1)}
    except Exception as error:  # Each library has its own errors for a model that it cannot take.
        if isinstance(error, OSError) and error.errno:
            raise
        raise CbirError(f"Cannot use the model {parameters['model']}: {_cause(error)}.") from None
    (folder / PROBE).write_bytes(probe.tobytes())
    settings = settings.model_copy(update=measured)
    (folder / SETTINGS).write_text(settings.model_dump_json(), "utf-8")


def _convert(parameters: Parameters, found: Path, draft: Draft) -> Settings:
    from .exporting import export
    from .towers import Tower, load_model, picture_vectors, takes_patches

    if own := sorted(parameters.keys() & {"mean", "std", "output"}):
        raise CbirError(f"`{own[0]}` is only for .onnx files")
    name, side = parameters["model"], parameters.get("side")
    model, processor = load_model(found), load_processor(found)
    if takes_patches(model):
        colors = plain_colors(processor.image_mean, processor.image_std)
        side = side or processor.patch_size * isqrt(processor.max_num_patches)
    else:
        colors = colors_of(as_function(processor))
    framing = squeezing(side) if side else framing_of(as_function(processor), colors)
    pictures = np.array([framed(picture, framing) for picture in sample_pictures()])
    float32 = parameters.get("precision") == "float32"
    settings = Settings(name=name, framing=framing, colors=colors, float32=float32)
    export(Tower(model, picture_vectors), [as_input(pictures, colors)], draft, CPU, settings)
    if hasattr(model, "get_text_features") and (fault := _add_words(model, found, draft, settings)):
        return settings.model_copy(update={"no_words": fault})
    return settings


def _add_words(model: Any, found: Path, draft: Draft, settings: Settings) -> str | None:
    """Write the tokenizer and the network for words, or tell why not. Pictures need neither."""
    from .exporting import export
    from .tokenizing import is_siglip, portable_tokenizer
    from .towers import Tower, word_vectors

    if not has_tokenizer(found):
        return "has no tokenizer. Save it in the model's folder, and give --recipe again"
    try:
        tokenizer = portable_tokenizer(found, model.config)
        tokens, mask = as_inputs([tokenizer.encode(text) for text in TEXTS])
        inputs = [tokens] if is_siglip(model.config) else [tokens, mask]
        export(Tower(model, word_vectors), inputs, draft, WORDS, settings)
    except ImportError, MemoryError, OSError:  # These are this machine's, and not to be kept.
        raise
    except Exception as error:
        return f"cannot take words: {_cause(error)}"
    tokenizer.save(str(draft.folder / TOKENIZER), pretty=False)
    return None


def _cause(error: BaseException) -> str:
    while type(error).__module__.startswith("torch.onnx") and error.__cause__:
        error = error.__cause__  # The exporter's own text is advice for its developers.
    text = (str(error).strip().splitlines() or [type(error).__name__])[0].strip()
    if "trust_remote_code" in str(error):
        return "it needs code of its own, and a model's own code is never run"
    return text[:400].rstrip(".")

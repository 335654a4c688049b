"""The vectors of words, under a model that puts words and pictures in one space."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import CbirError
from ...kernels.arrays import Array
from ..declaration import Model
from .layout import TOKENIZER, WORDS, Settings
from .libraries import need
from .sessions import Network

_loading = threading.Lock()


def takes_words(model: Model) -> bool:
    return TOKENIZER in model.names()


def why_no_words(model: Model) -> str:
    settings = Settings.of(model)
    return f"{settings.name} {settings.no_words}"


def embed_words(texts: Sequence[str], model: Model) -> Array:
    """A row for each text, as long as the vector of a picture."""
    with _loading:
        tokenizer, network = _load(model)
    encodings = [tokenizer.encode(text) for text in texts]
    for text, encoding in zip(texts, encodings, strict=True):
        if all(encoding.special_tokens_mask):
            raise CbirError(f"The model finds no word in {text!r}.")
    if cut := [text for text, each in zip(texts, encodings, strict=True) if each.overflowing]:
        logging.getLogger("cbir").warning(
            f"The model reads only the first {len(encodings[0])} tokens of a text, which cuts off "
            f"{len(cut):,}, such as {cut[0][:40]!r}..."
        )
    return network(*as_inputs(encodings))


def as_inputs(encodings: Sequence[Any]) -> tuple[Array, Array]:
    """The tokens, and the mask that tells them from padding. Not every network takes the mask."""
    ids, masks = [e.ids for e in encodings], [e.attention_mask for e in encodings]
    return np.array(ids, np.int64), np.array(masks, np.int64)


@lru_cache(maxsize=4)
def _load(model: Model) -> tuple[Any, Network]:
    need("Searching by words", "tokenizers")
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_buffer(bytes(model.read(TOKENIZER)))
    return tokenizer, Network(model, WORDS, Settings.of(model))

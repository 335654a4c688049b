"""A model's tokenizer as one file of the `tokenizers` library, with its padding and its casing."""

from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers, processors
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import SpmConverter

from ...errors import CbirError
from .samples import TEXTS

_MOST_TOKENS = 77
"""CLIP's limit. Every text is padded to one length, so a larger one would only cost time."""


def is_siglip(config: Any) -> bool:
    """SigLIP was trained on lower case, and on padding that no mask hides."""
    return bool(config.model_type.startswith("siglip"))


def portable_tokenizer(folder: Path, config: Any) -> Any:
    own = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    if hasattr(own, "backend_tokenizer"):
        tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    else:
        tokenizer = _from_sentencepiece(own)
    if lower := is_siglip(config):
        steps = filter(None, [normalizers.Lowercase(), tokenizer.normalizer])
        tokenizer.normalizer = normalizers.Sequence(list(steps))
    length = min(own.model_max_length, config.text_config.max_position_embeddings, _MOST_TOKENS)
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=own.pad_token_id, pad_token=own.pad_token)
    for text in TEXTS:
        asked = text.lower() if lower else text
        wanted = own(asked, padding="max_length", max_length=length, truncation=True)["input_ids"]
        if tokenizer.encode(text).ids != wanted:
            raise CbirError(f"its tokens for {text!r} cannot be reproduced")
    return tokenizer


class _Converter(SpmConverter):  # type: ignore[misc]
    handle_byte_fallback = True


def _from_sentencepiece(own: Any) -> Any:
    """The first SigLIP's, which transformers keeps in Python: it drops punctuation."""
    tokenizer = _Converter(own).converted()
    steps = [
        normalizers.Replace(Regex(r"[!-/:-@\[-`{-~]"), ""),
        normalizers.Replace(Regex(r"\s+"), " "),
        normalizers.Strip(),
    ]
    tokenizer.normalizer = normalizers.Sequence([*steps, tokenizer.normalizer])
    end = own.eos_token, own.eos_token_id
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end[0]}", special_tokens=[end])
    return tokenizer

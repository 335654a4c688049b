"""Paths as a catalog holds them, and glob patterns over them."""

import os
import re
import unicodedata
from collections.abc import Sequence

_RAW = re.compile(r"[\udc80-\udcff]|\\(?=x[0-9a-f]{2})")
_ESCAPED = re.compile(rb"\\x([0-9a-f]{2})")
_WILDCARD = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]\[\\]+\]|.", re.DOTALL)
_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def to_text(name: str) -> str:
    r"""A file's name as valid text: a byte that is not UTF-8 is written `\xe9`."""
    if name.isascii() and "\\" not in name:
        return name
    return _RAW.sub(lambda found: f"\\x{ord(found[0]) & 255:02x}", name)


def to_name(path: str) -> str:
    """The inverse of `to_text`."""
    if "\\" not in path:
        return path
    return os.fsdecode(_ESCAPED.sub(lambda found: bytes([int(found[1], 16)]), path.encode()))


def glob_regex(patterns: Sequence[str]) -> str:
    """A regular expression, for Python or Arrow, that finds the paths which any pattern matches.

    As in .gitignore, a pattern without a slash matches at any depth, and one that matches a
    folder matches all that is in it. Case and the composition of accents are ignored, and
    brackets also match themselves.
    """
    choices = []
    forms = (unicodedata.normalize(form, p) for p in patterns for form in ("NFC", "NFD"))
    for pattern in dict.fromkeys(map(to_text, forms)):
        anchored = "/" in pattern.rstrip("/")
        pieces = _WILDCARD.findall(pattern.removeprefix("./").strip("/"))
        choices.append(("^" if anchored else "(?:^|/)") + "".join(map(_translate, pieces)))
    return f"(?is)(?:{'|'.join(choices)})(?:/|$)"


def _translate(piece: str) -> str:
    literal = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", piece)
    if piece in _MEANING or len(piece) == 1:
        return _MEANING.get(piece, literal)
    members = "[^" + piece[2:] if piece[1] == "!" else piece.replace("^", r"\^")
    try:
        re.compile(members)
    except re.error:  # Such as [2019-2020], which can only be meant literally.
        return literal
    return f"(?:{members}|{literal})"

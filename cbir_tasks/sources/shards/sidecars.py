"""WebDataset's columns: the `.cls`, `.txt` and `.json` files that share an image's name."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from ..columns import check_count, from_values
from .members import Member

_SUFFIXES = ".cls", ".txt", ".json"
_LONGEST = 2**20
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")


def is_sidecar(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


class Sidecars:
    """They may come before or after their image."""

    def __init__(self) -> None:
        self._texts: dict[str, dict[str, str]] = {}

    def add(self, path: str, member: Member) -> None:
        if member.load and member.size <= _LONGEST:
            key, _, suffix = path.rpartition(".")
            text = member.load().decode("utf-8-sig", "replace").strip()
            self._texts.setdefault(key, {})[suffix.lower()] = text

    def columns(self, paths: Sequence[str]) -> dict[str, pa.Array]:
        """Those of these images. `a.left.jpg` has the sidecars `a.left.*`, or else `a.*`."""
        if not self._texts:
            return {}
        rows = []
        for path in paths:
            folder, slash, name = path.rpartition("/")
            texts = self._texts.get(path.rpartition(".")[0])
            rows.append(
                _values(texts or self._texts.get(folder + slash + name.partition(".")[0], {}))
            )
        check_count(len(names := dict.fromkeys(name for row in rows for name in row)))
        return {name: from_values([row.get(name) for row in rows]) for name in names}


def _values(texts: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {suffix: text or None for suffix, text in texts.items()}
    if _WHOLE_NUMBER.fullmatch(texts.get("cls", "")):
        values["cls"] = int(texts["cls"])
    with suppress(KeyError, ValueError, RecursionError):  # What is no object stays as text.
        if isinstance(fields := json.loads(texts["json"]), dict):
            del values["json"]
            return fields | values
    return values

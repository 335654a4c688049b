"""The page on which a person judges groups of copies, and takes the list of those that can go."""

import base64
import hashlib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ..errors import CbirError
from ..files.names import to_name
from ..images.thumbnails import thumbnail
from ..runtime.threads import threads
from ..store.snapshot import Snapshot
from .pages import environment, render

_NUMBERS = "group", "width", "height", "size", "frees"
_COLUMNS = {*_NUMBERS, "path", "kind", "reason", "modified", "full_path"}
_NO_LINE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
"""What a name cannot have and still be one line of a text file."""


@dataclass(repr=False)
class Review:
    """The rows of `Store.duplicates`, of which the first `shown` have a `jpeg`."""

    rows: list[dict[str, Any]]
    shown: int

    @classmethod
    def of(cls, table: pa.Table, snapshot: Snapshot, most: int) -> Review | None:
        """None if the table lacks some of their columns."""
        if not set(table.column_names) >= _COLUMNS:
            return None
        rows = table.to_pylist()
        for row in rows:  # A table that went through a text file or pandas has text or floats.
            row |= {name: None if row[name] is None else int(float(row[name])) for name in _NUMBERS}

        @cache
        def snapshot_of(store: str | None) -> Snapshot | None:
            if store is None or to_name(store) == str(snapshot.files.location):
                return snapshot
            with suppress(CbirError, OSError):
                return Snapshot.open(to_name(store))
            return None

        def load(row: dict[str, Any]) -> None:
            side = 760 if len(rows) <= most // 4 else 380
            owner = snapshot_of(row.get("store"))
            row["jpeg"] = thumbnail(owner.read_file, row["path"], side) if owner else None

        list(threads().map(load, rows[:most]))
        return cls(rows, min(most, len(rows)))

    def html(self) -> str:
        for row in self.rows:
            name = to_name(row["full_path"])
            row["line"] = None if row["frees"] is None or _NO_LINE.search(name) else name
        listed = [row for row in self.rows if row["line"]]
        script = environment().get_template("duplicates.js").render()
        return render(
            "duplicates.html",
            groups=[
                list(rows) for _, rows in groupby(self.rows[: self.shown], itemgetter("group"))
            ],
            group_count=len({row["group"] for row in self.rows}),
            kinds=Counter(row["kind"] for row in self.rows),
            listed=listed,
            unlisted=sum(row["frees"] is not None for row in self.rows) - len(listed),
            unshown=self.rows[self.shown :],
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

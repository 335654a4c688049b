"""Results as thumbnails: of queries, of groups of duplicates, or of any images."""

import html
import io
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image, ImageDraw

from ..errors import CbirError
from ..files.columns import put, strings, take
from ..files.locations import Place
from ..files.names import to_name
from ..files.paths import match_paths
from ..files.tables import is_table, read_paths, read_table
from ..images.decoding import decode
from ..images.thumbnails import small_jpeg, thumbnail
from ..runtime.threads import threads
from ..store.snapshot import Snapshot
from .duplicates import Review
from .outlines import outlined
from .output import replace_file
from .pages import render

_MOST_CARDS = 2000
_MATCH_COLUMNS = {"matches", "verified", "outline", "query_outline"}
_SIDE, _ACROSS = 160, 6


@dataclass
class Card:
    path: str
    caption: str
    role: str = ""
    badge: str = ""
    jpeg: bytes | None = field(default=None, repr=False)
    outline: Any = None
    verified: bool = False


@dataclass(repr=False)
class Sheet:
    """Thumbnails under headings, as `Store.show` returns them. A notebook displays it.

    Example:
        >>> store.show(["cat/00.jpg", "cat/01.jpg"]).save("cats.png")
    """

    title: str
    rows: list[tuple[str, list[Card]]]
    left_out: int
    review: Review | None = None

    def html(self) -> str:
        """A page that needs no other file."""
        return self.review.html() if self.review else render("sheet.html", sheet=self)

    def save(self, file: Place) -> None:
        """Write the sheet to a local file that ends in .html, .png or .jpg."""
        suffix = Path(file).suffix.lower()
        if suffix not in (".html", ".htm", ".png", ".jpg", ".jpeg"):
            raise CbirError(f"Name the sheet with .html, .png or .jpg at the end, not {file}.")
        content = io.BytesIO()
        if suffix.startswith(".htm"):
            content.write(self.html().encode())
        else:
            self._draw().save(content, "PNG" if suffix == ".png" else "JPEG")
        replace_file(Path(file), content.getvalue())

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook's.
        height = min(800, 120 + sum(60 + 190 * -(-len(row) // _ACROSS) for _, row in self.rows))
        style = f"width:100%;height:{height}px;border:0"
        page = html.escape(self.html())
        return f'<div><iframe sandbox style="{style}" srcdoc="{page}"></iframe></div>'

    def _draw(self) -> Image.Image:
        lines = [row[s : s + _ACROSS] for _, row in self.rows for s in range(0, len(row), _ACROSS)]
        wide, tall = _SIDE + 8, _SIDE + 24
        lines = lines[: 65000 // tall]  # JPEG's limit.
        sheet = Image.new("RGB", (_ACROSS * wide + 8, len(lines) * tall + 8), "white")
        draw = ImageDraw.Draw(sheet)
        for y, line in enumerate(lines):
            for x, card in enumerate(line):
                left, top = 8 + x * wide, 8 + y * tall
                color = "#d3e3f8" if card.role == "query" else "#f4f5f7"
                draw.rectangle((left, top, left + _SIDE - 1, top + _SIDE - 1), color)
                if card.jpeg:
                    small = Image.open(io.BytesIO(card.jpeg))
                    small.thumbnail((_SIDE, _SIDE))
                    sheet.paste(
                        small,
                        (left + (_SIDE - small.width) // 2, top + (_SIDE - small.height) // 2),
                    )
                room = min(22, max(26 - len(card.badge), 8))
                text = " ".join(f"{card.badge}  {card.path[-room:]}".splitlines())
                draw.text((left, top + _SIDE + 2), text, "black", font_size=11)
        return sheet


def make_sheet(images: Any, snapshot: Snapshot) -> Sheet:
    """A sheet of the images in the column `path`, arranged by what other columns there are."""
    table = _as_table(images)
    if review := Review.of(table, snapshot, _MOST_CARDS):
        return _copies_sheet(review)
    names, prefixes = set(table.column_names), snapshot.manifest.prefixes()
    used = names & {"path", "query", "rank", "distance", "group", "kind"}
    used |= _MATCH_COLUMNS if names >= _MATCH_COLUMNS else set()
    shown = [row for row in table.select(list(used))[:_MOST_CARDS].to_pylist() if row["path"]]
    if retyped := [row for row in shown if snapshot.find(row["path"]) is None]:
        found = match_paths(strings(row["path"] for row in retyped), snapshot.paths, prefixes)
        for row, path in zip(retyped, take(snapshot.paths, found).to_pylist(), strict=True):
            row["path"] = path or row["path"]
    if names >= {"group", "kind"}:
        title = "Duplicates"
        rows = [(f"Group {n}", list(map(_copy, g))) for n, g in groupby(shown, itemgetter("group"))]
    elif names >= {"query", "rank", "distance"}:
        title = "Nearest images"
        rows = [_answer(name, list(found)) for name, found in groupby(shown, itemgetter("query"))]
    else:
        title, cards = "Images", [Card(row["path"], row["path"]) for row in shown]
        rows = [(f"{len(table):,} in all", cards)] if cards else []

    def load(card: Card) -> None:
        if snapshot.find(card.path) is not None:
            card.jpeg = thumbnail(snapshot.read_file, card.path, _SIDE)
        else:
            with suppress(OSError, ValueError, CbirError):
                if (file := Path(to_name(card.path))).is_file():
                    card.jpeg = small_jpeg(decode(file.read_bytes()).pixels, _SIDE)
        if card.jpeg and card.outline is not None:
            card.jpeg = outlined(card.jpeg, card.outline, card.verified)

    list(threads().map(load, [card for _, row in rows for card in row]))
    return Sheet(title, rows, max(len(table) - _MOST_CARDS, 0))


def _copies_sheet(review: Review) -> Sheet:
    groups = groupby(review.rows[: review.shown], itemgetter("group"))
    rows = [(f"Group {number}", list(map(_copy, group))) for number, group in groups]
    return Sheet("Duplicates", rows, len(review.rows) - review.shown, review)


def _copy(row: dict[str, Any]) -> Card:
    role = "query" if row["kind"] == "original" else ""
    return Card(row["path"], row["path"], role, row["kind"], row.get("jpeg"))


def _answer(name: str, results: list[dict[str, Any]]) -> tuple[str, list[Card]]:
    query, cards = Card(name, name, "query", "query"), list(map(_result, results))
    if "verified" in results[0]:
        query.outline, query.verified = results[0]["query_outline"], cards[0].verified
        if not any(card.verified for card in cards):
            name, query.badge = f"{name}: not found, since no result is verified", "not found"
    return name, [query, *cards]


def _result(row: dict[str, Any]) -> Card:
    card = Card(row["path"], f"{row['distance'] or 0:.3g}  {row['path']}", badge=str(row["rank"]))
    if "verified" in row:
        card.outline, card.verified = row["outline"], str(row["verified"]).lower() == "true"
        card.caption = f"{row['matches']} matches  {row['path']}"
        if card.verified:
            card.role, card.badge = "hit", f"{card.badge} verified"
    return card


def _as_table(images: Any) -> pa.Table:
    if isinstance(images, str | os.PathLike):
        if not os.fspath(images).lower().endswith((".csv", ".tsv", ".parquet")):
            images = [images]
    elif isinstance(images, list) and images and isinstance(images[0], Mapping):
        images = pa.Table.from_pylist(images)
    if not is_table(images):
        return pa.table({"path": read_paths(images)})
    table = read_table(images, ["path"])
    if "distance" in table.column_names:
        with suppress(pa.ArrowException):  # A text file has it as text.
            return put(table, "distance", table["distance"].cast(pa.float64()))
        return table.drop_columns("distance")
    return table

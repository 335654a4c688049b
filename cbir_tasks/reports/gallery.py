"""Results as thumbnails: a contact sheet of queries, or the groups of duplicates."""

import html
import io
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pyarrow as pa
from PIL import Image, ImageDraw

from ..cluster import threads
from ..errors import CbirError
from ..images.decoding import decode
from ..images.names import to_name
from ..images.thumbnails import small_jpeg, thumbnail
from ..locations import Place
from ..store.snapshot import Snapshot
from .pages import render

MOST_PICTURES = 2000
_SIDE, _ACROSS = 160, 6


@dataclass
class Picture:
    path: str
    caption: str
    role: str = ""
    badge: str = ""
    jpeg: bytes | None = field(default=None, repr=False)


@dataclass(repr=False)
class Page:
    title: str
    rows: list[tuple[str, list[Picture]]]
    left_out: int

    def html(self) -> str:
        return render("gallery.html", page=self)

    def save(self, file: Place) -> None:
        """Write the page as .html, or a contact sheet as .png or .jpg."""
        suffix = Path(file).suffix.lower()
        if suffix not in (".html", ".htm", ".png", ".jpg", ".jpeg"):
            raise CbirError(f"Name the sheet with .html, .png or .jpg at the end, not {file}.")
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        if suffix.startswith(".htm"):
            Path(file).write_text(self.html(), "utf-8")
        else:
            self._sheet().save(file)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook's.
        height = min(800, 120 + sum(60 + 190 * -(-len(row) // _ACROSS) for _, row in self.rows))
        style = f"width:100%;height:{height}px;border:0"
        page = html.escape(self.html())
        return f'<div><iframe sandbox style="{style}" srcdoc="{page}"></iframe></div>'

    def _sheet(self) -> Image.Image:
        lines = [row[s : s + _ACROSS] for _, row in self.rows for s in range(0, len(row), _ACROSS)]
        wide, tall = _SIDE + 8, _SIDE + 24
        lines = lines[: 65000 // tall]  # JPEG's limit.
        sheet = Image.new("RGB", (_ACROSS * wide + 8, len(lines) * tall + 8), "white")
        draw = ImageDraw.Draw(sheet)
        for y, line in enumerate(lines):
            for x, picture in enumerate(line):
                left, top = 8 + x * wide, 8 + y * tall
                color = "#d3e3f8" if picture.role == "query" else "#f4f5f7"
                draw.rectangle((left, top, left + _SIDE - 1, top + _SIDE - 1), color)
                if picture.jpeg:
                    small = Image.open(io.BytesIO(picture.jpeg))
                    sheet.paste(
                        small,
                        (left + (_SIDE - small.width) // 2, top + (_SIDE - small.height) // 2),
                    )
                text = " ".join(f"{picture.badge}  {picture.path[-22:]}".splitlines())
                draw.text((left, top + _SIDE + 2), text, "black", font_size=11)
        return sheet


def gallery(results: pa.Table, snapshot: Snapshot) -> Page:
    """A page for the table of a query or of duplicates."""
    shown, copies = results.slice(0, MOST_PICTURES).to_pylist(), "group" in results.column_names
    rows = []
    for key, members in groupby(shown, lambda row: row["group" if copies else "query"]):
        if copies:
            pictures = [
                Picture(m["path"], m["path"], "query" if m["kind"] == "original" else "", m["kind"])
                for m in members
            ]
        else:
            pictures = [Picture(key, key, "query", "query")] + [
                Picture(m["path"], f"{m['distance']:.3g}  {m['path']}", badge=str(m["rank"]))
                for m in members
            ]
        rows.append((f"Group {key}" if copies else key, pictures))

    def load(picture: Picture) -> None:
        if snapshot.find(picture.path) is not None:
            picture.jpeg = thumbnail(snapshot.manifest.source, picture.path, _SIDE)
        elif (file := Path(to_name(picture.path))).is_file():
            with suppress(OSError, CbirError):
                picture.jpeg = small_jpeg(decode(file.read_bytes()).pixels, _SIDE)

    list(threads().map(load, [picture for _, pictures in rows for picture in pictures]))
    return Page("Duplicates" if copies else "Nearest images", rows, len(results) - len(shown))

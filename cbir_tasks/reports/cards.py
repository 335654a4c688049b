"""One thumbnail of a sheet, and a sheet of them as a single picture."""

import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from ..images.crops import Box
from .tables import one_line

SIDE, ACROSS = 160, 6
_FILLS = {"query": "#d3e3f8", "miss": "#f8d7d3"}


@dataclass
class Card:
    path: str
    caption: str
    role: str = ""
    badge: str = ""
    jpeg: bytes | None = field(default=None, repr=False)
    outline: Any = None
    verified: bool = False
    kind: str = "stored"
    """That of an `Origin`."""
    crop: Box | None = None


def draw_cards(rows: Sequence[Sequence[Card]]) -> Image.Image:
    """Each row starts a line."""
    import matplotlib

    # Pillow's own font has no accents.
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 11)
    lines = [row[start : start + ACROSS] for row in rows for start in range(0, len(row), ACROSS)]
    wide, tall = SIDE + 8, SIDE + 24
    lines = lines[: 65000 // tall]  # JPEG's limit.
    sheet = Image.new("RGB", (ACROSS * wide + 8, len(lines) * tall + 8), "white")
    draw = ImageDraw.Draw(sheet)
    for y, line in enumerate(lines):
        for x, card in enumerate(line):
            left, top = 8 + x * wide, 8 + y * tall
            fill = _FILLS.get(card.role, "#f4f5f7")
            draw.rectangle((left, top, left + SIDE - 1, top + SIDE - 1), fill)
            if card.jpeg:
                small = Image.open(io.BytesIO(card.jpeg))
                small.thumbnail((SIDE, SIDE))
                corner = left + (SIDE - small.width) // 2, top + (SIDE - small.height) // 2
                sheet.paste(small, corner)
            draw.text((left, top + SIDE + 2), _label(card, font), "black", font)
    return sheet


def _label(card: Card, font: ImageFont.FreeTypeFont) -> str:
    """The badge, and as much of the path's end as fits."""
    path = unicodedata.normalize("NFC", one_line(card.path))
    for start in range(max(0, len(path) - 60), len(path)):
        text = f"{card.badge}  {'…' * bool(start)}{path[start:]}".lstrip()
        if font.getlength(text) <= SIDE:
            return text
    return card.badge

"""Results as thumbnails: of queries, of groups of duplicates, or of any images."""

import html
import io
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import CbirError
from ..files.columns import put, strings, take
from ..files.locations import Place
from ..files.names import to_name
from ..files.paths import match_paths
from ..files.tables import is_table, read_paths, read_table
from ..images.thumbnails import small_jpeg
from ..runtime.threads import threads
from ..search.examples import Example, name_of
from ..search.matches import MATCH_COLUMNS
from ..search.origins import Origin, query_name, read_origins
from ..store.snapshot import Snapshot
from .cards import ACROSS, SIDE, Card, draw_cards
from .duplicates import Review
from .outlines import outlined
from .output import replace_file
from .pages import render

_MOST_CARDS = 2000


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
            drawn = draw_cards([cards for _, cards in self.rows])
            drawn.save(content, "PNG" if suffix == ".png" else "JPEG")
        replace_file(Path(file), content.getvalue())

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook's.
        height = min(800, 120 + sum(60 + 190 * -(-len(row) // ACROSS) for _, row in self.rows))
        style = f"width:100%;height:{height}px;border:0"
        page = html.escape(self.html())
        return f'<div><iframe sandbox style="{style}" srcdoc="{page}"></iframe></div>'


def make_sheet(images: Any, snapshot: Snapshot, given: Sequence[Any] = ()) -> Sheet:
    """A sheet of the images in the column `path`, arranged by what other columns there are.

    `given` are the pictures that any queries were made with.
    """
    table = _as_table(images)
    if review := Review.of(table, snapshot, _MOST_CARDS):
        return _copies_sheet(review)
    names, prefixes = set(table.column_names), snapshot.manifest.prefixes()
    used = names & {"path", "query", "rank", "distance", "group", "kind"}
    if names.issuperset(MATCH_COLUMNS):
        used.update(MATCH_COLUMNS)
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
        origins = read_origins(images) if isinstance(images, pa.Table) else []
        known = {query_name(examples): examples for examples in origins}
        rows = [
            _answer(name, list(found), known.get(name))
            for name, found in groupby(shown, itemgetter("query"))
        ]
    else:
        title, cards = "Images", [Card(row["path"], row["path"]) for row in shown]
        rows = [(f"{len(table):,} in all", cards)] if cards else []

    at_hand = {name_of(image, number): image for number, image in enumerate(given)}

    def load(card: Card) -> None:
        with suppress(OSError, ValueError, CbirError):
            card.jpeg = _picture(card, snapshot, at_hand if card.role == "query" else {})
        if card.jpeg and card.outline is not None:
            card.jpeg = outlined(card.jpeg, card.outline, card.verified)

    list(threads().map(load, [card for _, row in rows for card in row]))
    return Sheet(title, rows, max(len(table) - _MOST_CARDS, 0))


def _picture(card: Card, snapshot: Snapshot, at_hand: Mapping[str, Any]) -> bytes | None:
    """A stored image, unless the card is known to be of another file with the same path."""
    if card.kind in ("words", "vector"):
        return None
    row = None if card.kind == "outside" else snapshot.find(card.path)
    example = Example(card.path, -1 if row is None else row, crop=card.crop)
    if row is None:
        example.image = at_hand.get(card.path, file := Path(to_name(card.path)))
        if example.image is file and not file.is_file():
            return None
        if hasattr(example.image, "seekable") and example.image.seekable():
            example.image.seek(0)
    return small_jpeg(example.pixels(snapshot, [1])[0], SIDE)


def _copies_sheet(review: Review) -> Sheet:
    groups = groupby(review.rows[: review.shown], itemgetter("group"))
    rows = [(f"Group {number}", list(map(_copy, group))) for number, group in groups]
    return Sheet("Duplicates", rows, len(review.rows) - review.shown, review)


def _copy(row: dict[str, Any]) -> Card:
    role = "query" if row["kind"] == "original" else ""
    return Card(row["path"], row["path"], role, row["kind"], row.get("jpeg"))


def _answer(
    name: str, results: list[dict[str, Any]], examples: list[Origin] | None
) -> tuple[str, list[Card]]:
    if examples is None:  # A stored query is never among its own results.
        is_outside = any(row["path"] == name for row in results)
        examples = [Origin(name, "outside" if is_outside else "stored")]
    queries, cards = list(map(_example, examples)), list(map(_result, results))
    if "verified" in results[0]:
        if len(queries) == 1:  # An outline lies on the whole picture, and shows the part itself.
            queries[0].outline, queries[0].verified = results[0]["query_outline"], cards[0].verified
            queries[0].crop = None if queries[0].outline is not None else queries[0].crop
        if not any(card.verified for card in cards):
            name, queries[0].badge = f"{name}: not found, since no result is verified", "not found"
    return name, [*queries, *cards]


def _example(origin: Origin) -> Card:
    role, badge = ("miss", "unlike") if origin.unlike else ("query", "query")
    badge += ", cropped" * bool(origin.crop)
    return Card(origin.name, origin.name, role, badge, kind=origin.kind, crop=origin.crop)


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
        if not os.fspath(images).lower().endswith((".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")):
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

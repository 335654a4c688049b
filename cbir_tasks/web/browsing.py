"""List a snapshot's images and folders."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import xxhash

from ..api.store import Store
from ..errors import CbirError
from .models import MAX_RESULTS, Browse, Folder, Folders, ImagePage, Info, Item, RecipeInfo


class NotIndexedError(CbirError):
    """A request named a path that the snapshot lacks."""


def describe(store: Store) -> Info:
    """Unlike `Store.info`, this leaves out where the source lies."""
    recipes = [RecipeInfo(**each) for each in store.describe_recipes()]
    return Info(snapshot=store.snapshot, images=len(store), recipes=recipes, columns=store.columns)


def browse(store: Store, asked: Browse) -> ImagePage:
    check_folders(asked.folder)
    rows: Any = range(len(store))
    if asked.path:
        rows = sorted({row for row in map(store.find, asked.path) if row is not None})
    if asked.folder or asked.glob or asked.where:
        passing = store.select(folder=asked.folder, glob=asked.glob, where=asked.where)
        rows = passing[np.isin(passing, rows)] if asked.path else passing
    shown = items(store, list(rows[asked.offset : asked.offset + asked.limit]))
    images = [Item(**item) for item in shown]
    return ImagePage(snapshot=store.snapshot, total=len(rows), offset=asked.offset, images=images)


def subfolders(store: Store, folder: str, offset: int) -> Folders:
    check_folders([folder])
    found = store.folders(folder)
    folders = [Folder(**each) for each in found[offset : offset + MAX_RESULTS].to_pylist()]
    return Folders(snapshot=store.snapshot, total=len(found), folders=folders)


def check_folders(folders: Sequence[str]) -> None:
    """The library takes full paths too, by which a client could guess where the source lies."""
    if any(folder.startswith("/") or "://" in folder for folder in folders):
        raise CbirError("Name a folder as it appears in the images' paths, with no leading slash.")


def exact_row(store: Store, path: str) -> int:
    if (row := store.find(path)) is None:
        raise NotIndexedError(f"{path} is not in the store.")
    return row


def items(store: Store, rows: Sequence[int]) -> list[dict[str, Any]]:
    """The fields of an `Item` for each row."""
    columns = store.columns if store.sources else []
    shot = [f"exif:{n}" if f"exif:{n}" in columns else n for n in ("taken", "camera") if columns]
    table = store.table(["path", "width", "height", "size", "content", *shot])
    table = table.rename_columns([name.removeprefix("exif:") for name in table.column_names])
    found: list[dict[str, Any]] = table.take(pa.array(rows, pa.int64())).to_pylist()
    for item in found:
        address = {"path": item["path"], "v": _version(item["path"], item.pop("content"))}
        item["thumbnail"] = f"api/thumbnail?{urlencode(address)}"
    return found


def version(store: Store, path: str) -> str:
    """A text that changes whenever the indexed file does."""
    return _version(path, store.table("content")[0][exact_row(store, path)].as_py())


def _version(path: str, content: bytes | None) -> str:
    return xxhash.xxh3_64_hexdigest(path.encode() + (content or b""))

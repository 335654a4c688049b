"""List a snapshot's images and folders."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..errors import CbirError
from ..opened import Store
from ..search.filters import select
from .models import MAX_RESULTS, Browse, Folder, Folders, Info, Item, Listing, RecipeInfo


class NotIndexedError(CbirError):
    """A request named a path that the snapshot lacks."""


def describe(store: Store) -> Info:
    """Unlike `Store.info`, this leaves out where the source lies."""
    recipes = [
        RecipeInfo(name=each.name, description=each.recipe.description, imported=each.imported)
        for each in store.contents.manifest.recipes
    ]
    columns = list(store.contents.table_columns())
    return Info(snapshot=store.snapshot, images=len(store), recipes=recipes, columns=columns)


def browse(store: Store, asked: Browse) -> Listing:
    check_folders(asked.folder)
    rows = np.flatnonzero(select(store.contents, asked.folder, asked.glob, asked.where))
    shown = items(store, rows[asked.offset : asked.offset + asked.limit].tolist())
    images = [Item(**item) for item in shown]
    return Listing(snapshot=store.snapshot, total=len(rows), offset=asked.offset, images=images)


def subfolders(store: Store, folder: str) -> Folders:
    check_folders([folder])
    paths = store.contents.paths[store.contents.folder(folder or ".")]
    depth = len([part for part in folder.split("/") if part not in ("", ".")])
    found = pc.extract_regex(paths, f"^(?P<path>(?:[^/]*/){{{min(depth, 999)}}}[^/]*)/")
    counts = found.drop_null().field("path").value_counts()
    folders = [
        Folder(path=each["values"], images=each["counts"])
        for each in counts[:MAX_RESULTS].to_pylist()
    ]
    return Folders(snapshot=store.snapshot, total=len(counts), folders=folders)


def check_folders(folders: Sequence[str]) -> None:
    """The library takes full paths too, by which a client could guess where the source lies."""
    if any(folder.startswith("/") or "://" in folder for folder in folders):
        raise CbirError("Name a folder as it appears in the images' paths, with no leading slash.")


def exact_row(store: Store, path: str) -> int:
    if (row := store.contents.find(path)) is None:
        raise NotIndexedError(f"{path} is not in the store.")
    return row


def items(store: Store, rows: Sequence[int]) -> list[dict[str, Any]]:
    """The fields of an `Item` for each row."""
    table = store.contents.columns("path", "width", "height", "size", "content")
    found: list[dict[str, Any]] = table.take(pa.array(rows, pa.int64())).to_pylist()
    for item in found:
        address = {"path": item["path"], "v": _version(item["path"], item.pop("content"))}
        item["thumbnail"] = f"api/thumbnail?{urlencode(address)}"
    return found


def version(store: Store, path: str) -> str:
    """A text that changes whenever the indexed file does."""
    return _version(path, store.contents.columns("content")[0][exact_row(store, path)].as_py())


def _version(path: str, content: bytes | None) -> str:
    return xxhash.xxh3_64_hexdigest(path.encode() + (content or b""))

"""The images of a snapshot that a typed path or folder means."""

import os
import posixpath
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, flags
from ..files.names import to_text
from ..files.paths import match_paths, under
from ..kernels.arrays import Array
from ..store.snapshot import Snapshot

_STRETCH = 32


def row_of(snapshot: Snapshot, typed: str) -> int:
    """The number of one image. Its path may be typed in other ways than it is stored."""
    for path in (to_text(typed), typed):
        if (row := snapshot.find(path)) is not None:
            return row
    paths = snapshot.paths
    spellings = [to_text(typed), to_text(os.path.abspath(typed))]  # noqa: PTH100 - keeps links
    for row in match_paths(pa.array(spellings), paths, snapshot.manifest.prefixes()).tolist():
        if row >= 0:
            return int(row)
    example = f", such as {paths[0].as_py()}" if len(paths) else ""
    raise CbirError(f"{to_text(typed)} is not in the store. Paths start below its source{example}.")


def rows_in(snapshot: Snapshot, folder: str) -> slice:
    """The images in a folder and below it."""
    stored = _stored_folder(snapshot, folder)
    return under(snapshot.paths, stored) if stored else slice(None)


def _stored_folder(snapshot: Snapshot, typed: str) -> str:
    """The folder as the images' paths spell it, which for the top is empty."""
    path = f"{to_text(typed or '.')}/"
    for prefix, stored in snapshot.manifest.prefixes():
        if (prefix.startswith("/") or "://" in prefix) and path.startswith(prefix):
            path = stored + path.removeprefix(prefix)
            break
    if (path := posixpath.normpath(path.replace("\\", "/"))) == ".":
        return ""
    for form in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
        if (rows := under(snapshot.paths, form)).start < rows.stop:
            return form
    raise CbirError(f"The store has no images in a folder {to_text(typed)}.")


def subfolders(snapshot: Snapshot, folder: str) -> pa.Table:
    """The `path` of each folder directly inside one, and the number of `images` under it."""
    stored = _stored_folder(snapshot, folder)
    depth = stored.count("/") + 1 if stored else 0
    pattern = f"^(?P<path>(?:[^/]*/){{{min(depth, 999)}}}[^/]*)/"
    paths = snapshot.paths[rows_in(snapshot, folder)]

    def folders_of(rows: Array) -> pa.Array:
        return pc.extract_regex(paths.take(rows), pattern).flatten()[0]

    # Paths are sorted, so a stretch that starts in the same folder as the next one lies all in it.
    starts = np.arange(0, len(paths), _STRETCH)
    firsts, mixed = folders_of(starts), np.ones(len(starts), bool)
    mixed[:-1] = ~flags(pc.equal(firsts[:-1], firsts[1:]))
    rows = np.sort(np.append(starts[~mixed], starts[mixed, None] + np.arange(_STRETCH)))
    rows = rows[rows < len(paths)]
    (codes, names), stands_for = encode(folders_of(rows)), np.diff(rows, append=len(paths))
    counts = np.bincount(codes[codes >= 0], stands_for[codes >= 0]).astype(np.int64)
    return pa.table({"path": names, "images": counts})

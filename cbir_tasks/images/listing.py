"""List the image files of a source."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..locations import Location, why
from .limits import SUFFIXES
from .names import glob_regex, to_text

FILES = pa.schema(
    [
        ("path", pa.large_string()),
        ("size", pa.int64()),
        ("modified", pa.timestamp("ns", "UTC")),
        ("etag", pa.string()),
    ]
)
File = tuple[str, int | None, int | None, str | None]

# Hidden files, and the thumbnails, trash and snapshots of NAS boxes, Windows and zip archives.
_PASSED_OVER = (
    *(".*", "@eaDir", "@Recycle", "@Recently-Snapshot", "@__thumb", "#recycle", "#snapshot"),
    *("~snapshot", "$RECYCLE.BIN", "System Volume Information", "lost+found", "__MACOSX"),
    "Network Trash Folder",
)


@dataclass
class Listing:
    files: pa.Table
    """Rows of FILES, sorted by path."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, each with the reason."""


def list_source(
    source: Location, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Listing:
    """Every image file under the source that some `include` and no `exclude` pattern matches."""
    unwanted = glob_regex([*_PASSED_OVER, *exclude])
    unlisted: dict[str, str] = {}
    try:
        if source.is_local:
            files = tabulate(_walk(source.url, re.compile(unwanted), unlisted))
        elif source.is_s3:
            from .s3_listing import walk_bucket

            files = tabulate(walk_bucket(source))
        else:
            with source.faults():
                files = tabulate(_walk_remote(source, re.compile(unwanted), unlisted))
    except (FileNotFoundError, NotADirectoryError):
        raise CbirError(
            f"The source {source} is not a folder that exists. Check its name and its mount."
        ) from None
    except PermissionError as error:
        raise CbirError(f"Cannot list {source}: {why(error)}. Check the access to it.") from None
    if exclude or not source.is_local:
        files = files.filter(pc.invert(pc.match_substring_regex(files["path"], unwanted)))
    if include:
        files = files.filter(pc.match_substring_regex(files["path"], glob_regex(include)))
    return Listing(files.take(pc.sort_indices(files["path"])), unlisted)


def tabulate(files: Iterable[File]) -> pa.Table:
    """Rows as a table, a batch at a time so that few Python objects live at once."""
    rows, batches = iter(files), []
    while batch := list(islice(rows, 20_000)):
        batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=FILES))
    return pa.Table.from_batches(batches, FILES)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


def _walk(root: str, unwanted: re.Pattern[str], unlisted: dict[str, str]) -> Iterator[File]:
    """Each folder once: under its own name if it has one here, else by the first link to it."""
    visited = {_identity(parent) for parent in Path(root).resolve().parents}
    folders = [""]
    links: list[str] = []
    while folders or links:
        if not folders:
            links.sort(reverse=True)
        prefix = folders.pop() if folders else links.pop()
        try:
            if (identity := _identity(Path(root, prefix))) in visited:
                continue
            visited.add(identity)
            with os.scandir(Path(root, prefix)) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    if entry.name[0] == ".":
                        continue
                    if entry.is_symlink() and (fault := _broken(entry)):
                        if is_image_name(path):
                            yield to_text(path), None, None, None
                        elif fault.errno != errno.ELOOP and not unwanted.search(to_text(path)):
                            unlisted[to_text(path)] = why(fault)  # Perhaps an absent mount.
                    elif entry.is_dir():
                        if not unwanted.search(to_text(path)):
                            (links if entry.is_symlink() else folders).append(path + "/")
                    elif is_image_name(path):
                        try:
                            facts = entry.stat()
                        except OSError:  # Reading it will tell why.
                            yield to_text(path), None, None, None
                        else:
                            if stat.S_ISREG(facts.st_mode):
                                yield to_text(path), facts.st_size, facts.st_mtime_ns, None
        except OSError as error:
            if not prefix:
                raise
            unlisted[to_text(prefix[:-1])] = why(error)


def _identity(folder: Path) -> object:
    facts = folder.stat()
    return (facts.st_dev, facts.st_ino) if facts.st_ino else folder.resolve()


def _broken(link: os.DirEntry[str]) -> OSError | None:
    try:
        link.stat()
    except OSError as error:
        return error
    return None


def _walk_remote(
    source: Location, unwanted: re.Pattern[str], unlisted: dict[str, str]
) -> Iterator[File]:
    """Folder by folder, since fsspec's own `find` drops errors."""
    from fsspec.utils import tokenize

    folders = [""]
    while folders:
        prefix = folders.pop()
        folder = source.path(prefix[:-1])
        try:
            with source.faults():
                entries = source.fs.ls(folder, detail=True)
        except OSError as error:
            if not prefix:
                raise
            unlisted[to_text(prefix[:-1])] = why(error)
            continue
        for entry in entries:
            parent, _, name = entry["name"].rstrip("/").rpartition("/")
            if not name or parent.strip("/") != folder.strip("/") or unwanted.search(prefix + name):
                continue
            if entry["type"] == "directory":
                folders.append(f"{prefix}{name}/")
            elif is_image_name(name):
                # Each file system has its own fields for a version; all of them together serve.
                facts = {k: v for k, v in entry.items() if k not in ("name", "atime", "time")}
                moment = entry.get("mtime") or entry.get("last_modified")
                modified = nanoseconds(moment) if isinstance(moment, datetime) else None
                yield to_text(prefix + name), entry.get("size"), modified, tokenize(facts)

"""Any other fsspec URL as a source, such as an archive or a web server."""

import re
from collections.abc import Iterator
from datetime import datetime

from ..files.locations import Location, why
from ..files.names import to_text
from .limits import is_image_name
from .source import File, Source, nanoseconds


class Remote(Source):
    def _files(self, unwanted: re.Pattern[str], unlisted: dict[str, str]) -> Iterator[File]:
        with self.location.faults():
            yield from _walk(self.location, unwanted, unlisted)


def _walk(source: Location, unwanted: re.Pattern[str], unlisted: dict[str, str]) -> Iterator[File]:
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
                version = {k: v for k, v in entry.items() if k not in ("name", "atime", "time")}
                moment = entry.get("mtime") or entry.get("last_modified")
                modified = nanoseconds(moment) if isinstance(moment, datetime) else None
                yield to_text(prefix + name), entry.get("size"), modified, tokenize(version)

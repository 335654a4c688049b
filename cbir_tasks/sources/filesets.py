"""The files that a pattern names, such as `shards/*.tar` or `{00000..00099}.tar`, or one file."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

from ..errors import CbirError
from ..files.locations import Location, why
from ..files.names import to_name, to_text
from ..files.storage import modified_time
from ..runtime.threads import prefetch
from .listing import Shard, nanoseconds

Entry = dict[str, Any]
"""What fsspec tells of a file."""
_WILD = re.compile(r"[*?]|\[.+\]")
MAGIC = re.compile(_WILD.pattern + r"|\{.*(,|\.\.).*\}")
_MOST_NAMES = 100_000


@dataclass(frozen=True)
class FileSet:
    place: Location
    pattern: str = ""
    """The end of the place, from the first part that is a pattern. Empty for one file."""
    root: str = ""
    """What the store calls this source. It tells apart the versions of two copies of a file."""

    @property
    def base(self) -> Location:
        """The folder that the pattern starts in, or the one file."""
        return self.folder if self.pattern else self.place

    @property
    def name(self) -> str:
        """The pattern, or the one file's own name."""
        return self.pattern or self.place.plain.rpartition("/")[2]

    @property
    def folder(self) -> Location:
        return self.place.without(self.name)

    def find(self) -> tuple[list[Shard], dict[str, str]]:
        """The files by name, and those that are named without a wildcard and are not there."""
        try:
            results = dict(
                each for found in prefetch(self._find, self._names(), 32, len) for each in found
            )
        except FileNotFoundError, NotADirectoryError:
            results = {}
        except PermissionError as error:
            raise CbirError(f"Cannot list {self.place}: {why(error)}. Check the access.") from None
        if not (files := sorted(each for each in results.values() if isinstance(each, Shard))):
            fault = "matches no file" if self.pattern else "is not a file that exists"
            raise CbirError(f"The source {self.place} {fault}. Check its name and its mount.")
        return files, {name: each for name, each in results.items() if isinstance(each, str)}

    def look_at(self, name: str) -> Shard:
        """One file as it is now. Every fault is an OSError."""
        path = self.base.path(to_name(name))
        if self.base.is_local:
            return self._shard(name, _local_entry(Path(path)))
        with self.base.access() as fs:
            return self._shard(name, fs.info(path))

    def _shard(self, name: str, entry: Entry) -> Shard:
        """Its version must be the same from a folder's listing and from a look at the file."""
        moment = modified_time(entry)
        modified = nanoseconds(moment) if moment else entry.get("ns")
        mark = entry.get("ETag") or entry.get("etag") or modified or entry.get("Last-Modified")
        version = xxhash.xxh3_64_hexdigest(repr([self.root, name, entry["size"], mark]).encode())
        return Shard(name, entry["size"] or 0, version, modified, self.root)

    def _names(self) -> list[str]:
        from braceexpand import braceexpand

        try:
            names = list(islice(braceexpand(self.pattern), _MOST_NAMES + 1))
        except ValueError:
            raise CbirError(f"The pattern {self.place} has a brace without its partner.") from None
        if len(names) > _MOST_NAMES:
            raise CbirError(f"{self.place} names over {_MOST_NAMES:,} files. Write it with a *.")
        return names

    def _find(self, pattern: str) -> list[tuple[str, Shard | str]]:
        if _WILD.search(pattern):
            return [(each.name, each) for each in self._matches("", pattern.split("/"))]
        try:
            return [(to_text(pattern), self.look_at(to_text(pattern)))]
        except FileNotFoundError as error:
            return [(to_text(pattern), why(error))]

    def _matches(self, folder: str, parts: Sequence[str]) -> Iterator[Shard]:
        """A folder at a time, since the globs of Python and fsspec drop errors."""
        if parts[0] == "**" and parts[1:]:
            yield from self._matches(folder, parts[1:])

        def fits(name: str) -> bool:
            return name[0] != "." and (name == parts[0] or fnmatchcase(name, parts[0]))

        for name, entry in self._entries(folder, fits):
            if entry["type"] != "directory":
                if not parts[1:]:
                    yield self._shard(to_text(folder + name), entry)
            elif parts[0] == "**" and not entry.get("link"):
                yield from self._matches(f"{folder}{name}/", parts)
            elif parts[1:]:
                yield from self._matches(f"{folder}{name}/", parts[1:])

    def _entries(self, folder: str, fits: Callable[[str], bool]) -> Iterator[tuple[str, Entry]]:
        path = self.base.path(folder[:-1])
        if self.base.is_local:
            for file in (each for each in Path(path).iterdir() if fits(each.name)):
                # A link that leads nowhere is listed, so that reading it tells why.
                yield (
                    file.name,
                    _local_entry(file) if file.exists() else {"type": "file", "size": 0},
                )
            return
        with self.base.access() as fs:
            entries = fs.ls(path, detail=True)
        for entry in entries:
            parent, _, name = entry["name"].rstrip("/").rpartition("/")
            if parent.strip("/") == path.strip("/") and name and fits(name):
                yield name, entry


def _local_entry(file: Path) -> Entry:
    status, link = file.stat(), file.is_symlink()
    kind = "directory" if file.is_dir() else "file"
    return {"type": kind, "link": link, "size": status.st_size, "ns": status.st_mtime_ns}

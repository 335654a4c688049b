"""Lists of paths and URLs as a source. They are read anew at every listing."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import CbirError
from ...files.columns import Column, flags, put
from ...files.locations import WEB, Location
from ...files.names import glob_regex, to_name, to_text
from ..columns import source_columns
from ..filesets import FileSet
from ..limits import LIST_SUFFIXES, PARQUET_SUFFIXES
from ..listing import File, Listing, Shard, tabulate
from ..source import Patterns, Source, Wanted
from ..trees import open_tree
from .downloads import ONLY_HTTP, Downloads
from .entries import REFUSED, Entries, on_the_web, read_entries


class Lists(Source):
    def __init__(self, files: FileSet, downloads: Downloads) -> None:
        super().__init__(files.place)
        self._files, self._downloads, self._folder = files, downloads, files.folder
        self._secrets: dict[str, str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_secrets": None}  # A worker is sent only those of its own files.

    def list(self, patterns: Patterns) -> Listing:
        rows, self._secrets = _entries(self._files, self._lists())
        if patterns.include:
            rows = rows.filter(pc.match_substring_regex(rows["path"], patterns.included.pattern))
        if patterns.exclude:  # Hidden files are not passed over, since the list names them.
            excluded = pc.match_substring_regex(rows["path"], glob_regex(patterns.exclude))
            rows = rows.filter(pc.invert(excluded))
        files = tabulate(self._stamped(rows["path"].to_pylist(), rows["etag"].to_pylist()))
        if (urls := on_the_web(files)).any():
            self.latency = 0.02
        if len(files) and not (urls | flags(files["size"].is_valid())).any():
            raise CbirError(
                f"None of the files in {self} is there, such as {files['path'][0]}. Check their "
                f"mount. Paths start from the list's own folder, and of URLs {ONLY_HTTP}."
            )
        for name in source_columns(rows.column_names):
            files = files.append_column(name, rows[name])
        return Listing([files.sort_by("path")])

    def read(self, file: Wanted) -> bytes:
        address = file.address or ""
        if address.startswith(REFUSED):
            raise PermissionError(errno.EACCES, address.removeprefix(REFUSED))
        if address.lower().startswith(WEB):
            return self._downloads.get(address)
        if address.startswith("/"):
            return Location(to_name(address)).read()
        return self._folder.read(to_name(file.path))

    def address(self, path: str, etag: str | None) -> str | None:
        if not (etag and etag.startswith(WEB) and etag.endswith("?")):
            return etag
        secrets = self._secrets or _secrets_in(self._files, self._lists())
        return secrets.get(path, f"{REFUSED}it is no longer in the list")

    def sort_keys(self, files: pa.Table) -> Column:
        """Read backward, URLs mix their hosts, none of which then holds up a whole partition."""
        paths = files["path"].cast(pa.string())
        return pc.if_else(on_the_web(files), pc.utf8_reverse(paths), paths)

    def full_path(self, path: str, etag: str | None) -> str:
        if etag and etag.startswith(WEB):
            return etag.removesuffix("?")
        if etag and etag.startswith("/"):
            return etag
        return f"{to_text(self._folder.plain.rstrip('/'))}/{path}"

    def own_file(self, path: str, etag: str | None) -> tuple[str, bool] | None:
        if etag and etag.startswith(WEB):
            return None
        return self._name(path, etag), self._folder.is_local

    def _name(self, path: str, etag: str | None) -> str:
        return to_name(etag) if etag and etag.startswith("/") else self._folder.path(to_name(path))

    def _lists(self) -> tuple[Shard, ...]:
        lists, absent = self._files.find()
        for name, reason in absent.items():
            raise CbirError(f"Cannot read the list {self._folder.plain}/{name}: {reason}.")
        return tuple(lists)

    def _stamped(self, paths: Sequence[str], etags: Sequence[str | None]) -> Iterator[File]:
        """With the size and the time of those that are files. A URL's picture is taken as fixed."""
        stamps = None
        for path, etag in zip(paths, etags, strict=True):
            if etag and not etag.startswith("/"):
                yield path, None, None, etag
            elif self._folder.is_local:
                yield _on_disk(path, self._name(path, etag), etag)
            else:  # One listing of the folder is far quicker than a request for each file.
                stamps = self._stamps() if stamps is None else stamps
                yield stamps.get(path, (path, None, None, None))

    def _stamps(self) -> dict[str, File]:
        files = open_tree(self._folder).list(Patterns()).files
        files = put(files, "modified", files["modified"].cast(pa.int64()))
        return {file[0]: file for file in zip(*files.to_pydict().values(), strict=True)}


def _entries(files: FileSet, lists: Sequence[Shard]) -> Entries:
    names = [each.name or to_text(files.name) for each in lists]
    suffixes = *LIST_SUFFIXES, *PARQUET_SUFFIXES
    return read_entries(files.folder, [name for name in names if name.lower().endswith(suffixes)])


@lru_cache(maxsize=2)
def _secrets_in(files: FileSet, lists: tuple[Shard, ...]) -> dict[str, str]:
    """For a reader, who reads the lists again only when they have changed."""
    return _entries(files, lists).secrets


def _on_disk(path: str, name: str, etag: str | None) -> File:
    try:
        status = os.stat(name)  # noqa: PTH116 - per image
    except OSError:  # Reading it will tell why.
        return path, None, None, etag
    if not stat.S_ISREG(status.st_mode):
        return path, None, None, f"{REFUSED}it is not a file"
    return path, status.st_size, status.st_mtime_ns, etag

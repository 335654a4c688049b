"""Where each entry of some lists lies.

A file's `etag` tells that: as a URL, as an absolute path, or by a mark and the reason why it is not
to be read. Any other file lies at its path below the lists' folder.
"""

import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urljoin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import CbirError
from ...files.columns import encode, flags, only, put, whole
from ...files.locations import WEB, Location, redact, why
from ...files.names import to_name, to_text
from ..columns import attach, from_values, joined, source_columns
from ..listing import Names, tabulate
from .downloads import ONLY_HTTP
from .tables import parse_list
from .urls import parse_url

REFUSED = "!"
_SCHEME = re.compile(r"(?i)[a-z][a-z0-9+.-]*://|data:")


class Entries(NamedTuple):
    rows: pa.Table
    """The `path`, the `etag` and the columns of each file that is named."""
    secrets: dict[str, str]
    """By path, the whole of each URL that its `etag` gives only in part."""


def read_entries(folder: Location, lists: Sequence[str]) -> Entries:
    """From the lists with these names below the folder."""
    names, secrets, paths, tables = Names(), {}, {}, []
    base = to_text(folder.plain.rstrip("/"))
    for name in lists:
        try:
            table, located = parse_list(folder.read(to_name(name)), name), []
        except (FileNotFoundError, PermissionError) as error:
            raise CbirError(f"Cannot read the list {base}/{name}: {why(error)}.") from None
        below = posixpath.dirname(name)
        for entry in table["path"].to_pylist():
            if base.startswith(WEB) and not _SCHEME.match(entry):
                entry = urljoin(f"{base}/{name}", entry)
            path, etag = place = parse_url(entry) or _locate(entry, base, below)
            if place not in paths:
                paths[place] = names.claim(path)
            if etag and etag.startswith(WEB) and etag.endswith("?"):
                secrets[paths[place]] = entry
            located.append((paths[place], None, None, etag))
        files = tabulate(located).select(["path", "etag"])
        columns = {title: table[title] for title in table.column_names if title != "path"}
        urls = only(on_the_web(files), whole(files["etag"]))
        tables.append(attach(files, {"url": pc.utf8_rtrim(urls, "?")} | columns))
    return Entries(_without_repeats(joined(tables)), secrets)


def on_the_web(files: pa.Table) -> np.ndarray:
    return flags(pc.match_substring_regex(files["etag"], "^https?://"))


def _locate(entry: str, base: str, below: str) -> tuple[str, str | None]:
    """The path and the `etag` of an entry that is no web address, in a list `below` the base."""
    if "/" not in entry:  # It may come from Windows. A backslash may also escape a byte.
        entry = re.sub(r"\\(?!x[89a-f][0-9a-f])", "/", entry)
    if entry.startswith(f"{base}/"):
        entry, below = entry.removeprefix(f"{base}/"), ""
    if _SCHEME.match(entry):
        return posixpath.normpath(redact(entry)[:200].replace(":", "", 1)), REFUSED + ONLY_HTTP
    path = posixpath.normpath(posixpath.join(below, entry))
    if not f"{path}/".startswith(("/", "../")):
        return path, None
    if "://" in base:
        return path.lstrip("./"), f"{REFUSED}it lies outside the folder of its list"
    path = posixpath.normpath(posixpath.join(f"{base}/", path))
    return path.lstrip("/"), path


def _without_repeats(rows: pa.Table) -> pa.Table:
    """One row for each file. Values in which its rows differ, such as captions, become a list."""
    codes, paths = encode(rows["path"])
    if len(paths) == len(rows):
        return rows
    merged = rows.take(np.unique(codes, return_index=True)[1])
    for name in source_columns(rows.column_names):
        groups: list[dict[Any, None]] = [{} for _ in paths]
        for code, value in zip(codes.tolist(), rows[name].to_pylist(), strict=True):
            if value is not None:
                groups[code][value] = None
        values = [list(each) if len(each) > 1 else next(iter(each), None) for each in groups]
        merged = put(merged, name, from_values(values))
    return merged

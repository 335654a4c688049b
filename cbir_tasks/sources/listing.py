"""What a source says that it holds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..files.columns import Column, conform
from ..files.paths import under
from ..kernels.arrays import Array
from .columns import unified

FILES = pa.schema(
    [
        ("path", pa.large_string()),
        ("size", pa.int64()),
        ("modified", pa.timestamp("ns", "UTC")),
        ("etag", pa.string()),
    ]
)
File = tuple[str, int | None, int | None, str | None]

RUN_FILES = 2**19
_FARTHEST = 106_751 * 86_400 * 10**9
"""The most whole days from 1970 that `modified` can hold: 22 September 1677 to 11 April 2262."""
_LONGEST_SUFFIX = 8


class Shard(NamedTuple):
    """A file that holds many images, which a listing names without opening it."""

    name: str
    """Its path below its source's folder, or empty if it is itself the source."""
    size: int
    version: str
    """It changes with the file. The `etag` of each image inside starts with it."""
    modified: int | None = None
    root: str = ""
    """What the store calls its source."""

    @property
    def folder(self) -> str:
        """The folder of its images among a store's paths."""
        return "/".join(filter(None, [self.root, self.name]))


@dataclass
class Listing:
    runs: list[pa.Table] = field(default_factory=list)
    """Tables of FILES and of the source's own columns, each sorted by path. Sorting all at once
    would take twice their size."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """Folders and shards that could not be listed, each with the reason."""
    passed_over: Counter[str] = field(default_factory=Counter)
    """How many files of each suffix are no images."""
    shards: list[Shard] = field(default_factory=list)
    """Those whose images are not among the `runs` yet."""
    unvisited: Callable[[Column], Array] | None = None
    """Tells which paths are of sources that were not asked for."""

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def copy(self) -> Listing:
        parts = list(self.runs), dict(self.unlisted), Counter(self.passed_over), list(self.shards)
        return Listing(*parts, self.unvisited)

    @property
    def files(self) -> pa.Table:
        """All rows, sorted by path."""
        return self.between([slice(None)] * len(self.runs), self.schema())

    def schema(self, earlier: Iterable[pa.Field] = ()) -> pa.Schema:
        """FILES, and each further column in a type that holds its values, and any earlier ones."""
        fields = unified(each for run in self.runs for each in run.schema)
        wanted = (each for each in earlier if each.name in fields or self.is_partial)
        return pa.schema(unified([*FILES, *wanted, *fields.values()]).values())

    def between(self, spans: Sequence[slice], schema: pa.Schema) -> pa.Table:
        """The rows of a span of each run, sorted by path."""
        tables = list(filter(len, (run[span] for run, span in zip(self.runs, spans, strict=True))))
        files = pa.concat_tables([conform(t, schema) for t in tables] or [schema.empty_table()])
        return files.sort_by("path") if len(tables) > 1 else files

    @property
    def is_partial(self) -> bool:
        return bool(self.unlisted or self.unvisited)

    def unseen(self, paths: Column) -> Array:
        """Which of some ascending paths may be there though they are not listed."""
        unseen = self.unvisited(paths) if self.unvisited else np.zeros(len(paths), bool)
        for folder in self.unlisted:
            unseen[under(paths, folder)] = True
        return unseen

    def pass_over(self, path: str) -> None:
        name, dot, suffix = path.rpartition("/")[2].rpartition(".")
        usual = name and suffix.isalnum() and len(suffix) <= _LONGEST_SUFFIX
        self.passed_over[dot + suffix.lower() if usual and not suffix.isdigit() else ""] += 1


class Names:
    """Gives out each name once. Later askers get it with a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = Counter(set(taken))

    def claim(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.claim(marked(name, str(self._uses[name])))


def marked(path: str, mark: str) -> str:
    """`a/b.jpg` as `a/b~mark.jpg`."""
    stem, _, suffix = path.rpartition(".")
    return f"{stem}~{mark}.{suffix}" if stem and "/" not in suffix else f"{path}~{mark}"


def tabulate(files: Iterable[File]) -> pa.Table:
    """Rows as a table, a batch at a time so that few Python objects live at once."""
    batches = []
    for batch in batched(files, 20_000, strict=False):
        try:
            batches.append(_columns(batch))
        except OverflowError:
            batches.append(_columns(map(_fitted, batch)))
    return pa.Table.from_batches(batches, FILES)


def _columns(files: Iterable[File]) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*files, strict=True)), schema=FILES)


def _fitted(file: File) -> File:
    """A time beyond 64 bits becomes the nearest day that fits, and the etag keeps it whole."""
    path, size, modified, etag = file
    if modified is None or -(2**63) <= modified < 2**63:
        return file
    return path, size, _FARTHEST if modified > 0 else -_FARTHEST, f"{etag or ''}@{modified}"


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000

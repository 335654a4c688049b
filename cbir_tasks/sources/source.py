"""What every kind of source can do: list its images, read one, and read many in order."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import flags
from ..files.locations import Location, why
from ..files.names import glob_regex, to_name
from ..runtime.threads import prefetch

FILES = pa.schema(
    [
        ("path", pa.large_string()),
        ("size", pa.int64()),
        ("modified", pa.timestamp("ns", "UTC")),
        ("etag", pa.string()),
    ]
)
File = tuple[str, int | None, int | None, str | None]

_RUN_FILES = 2**19
_FARTHEST = 106_751 * 86_400 * 10**9
"""The most whole days from 1970 that `modified` can hold: 22 September 1677 to 11 April 2262."""

# Hidden files, and the thumbnails, trash and snapshots of NAS boxes, Windows and zip archives.
_PASSED_OVER = (
    *(".*", "@eaDir", "@Recycle", "@Recently-Snapshot", "@__thumb", "#recycle", "#snapshot"),
    *("~snapshot", "$RECYCLE.BIN", "System Volume Information", "lost+found", "__MACOSX"),
    "Network Trash Folder",
)


@dataclass
class Listing:
    runs: list[pa.Table]
    """Tables of FILES, each sorted by path. Sorting all at once would take twice their size."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, each with the reason."""

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    @property
    def files(self) -> pa.Table:
        """All rows, sorted by path."""
        return self.between([slice(None)] * len(self.runs))

    def between(self, spans: Sequence[slice]) -> pa.Table:
        """The rows of a span of each run, sorted by path."""
        tables = list(filter(len, (run[span] for run, span in zip(self.runs, spans, strict=True))))
        files = pa.concat_tables(tables or [FILES.empty_table()])
        return files.sort_by("path") if len(tables) > 1 else files


class Source(ABC):
    """Where images come from. It travels to workers, and nothing is ever written to it."""

    latency = 0.002
    """The rough seconds that a read waits, which size partitions."""
    prunes = False
    """Whether `_files` passes over hidden files and unwanted folders itself."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def __str__(self) -> str:
        return str(self.location)

    def list(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> Listing:
        """Every image file that some `include` and no `exclude` pattern matches."""
        unwanted = glob_regex([*_PASSED_OVER, *exclude])
        unlisted: dict[str, str] = {}
        runs = []
        try:
            found = self._files(re.compile(unwanted), unlisted)
            while len(files := tabulate(islice(found, _RUN_FILES))):
                if exclude or not self.prunes:
                    files = files.filter(~flags(pc.match_substring_regex(files["path"], unwanted)))
                if include:
                    files = files.filter(
                        pc.match_substring_regex(files["path"], glob_regex(include))
                    )
                runs.append(files.sort_by("path"))
        except (FileNotFoundError, NotADirectoryError):
            raise CbirError(
                f"The source {self} is not a folder that exists. Check its name and its mount."
            ) from None
        except PermissionError as error:
            raise CbirError(f"Cannot list {self}: {why(error)}. Check the access to it.") from None
        return Listing(runs, unlisted)

    def read(self, path: str) -> bytes:
        """The file at a listed path. Every fault is an OSError."""
        return self.location.read(to_name(path))

    def read_each(self, paths: Sequence[str], sizes: Sequence[int]) -> Iterator[bytes | OSError]:
        """For each path in order, its bytes or why it cannot be read. Reads run ahead."""

        def attempt(number: int) -> bytes | OSError:
            try:
                return self.read(paths[number])
            except OSError as error:
                return error

        width, step = self._read_ahead(sizes)
        numbers = range(len(paths))
        for results in prefetch(
            lambda run: [attempt(number) for number in run],
            [numbers[start : start + step] for start in numbers[::step]],
            width,
            lambda run: sum(sizes[number] for number in run),
        ):
            yield from results

    @abstractmethod
    def _files(self, unwanted: re.Pattern[str], unlisted: dict[str, str]) -> Iterator[File]:
        """Rows of FILES in any order. Folders that cannot be listed go into `unlisted`."""

    def _read_ahead(self, sizes: Sequence[int]) -> tuple[int, int]:
        """How many threads read files of these sizes, and how many files each takes at once."""
        return 32, 1


def tabulate(files: Iterable[File]) -> pa.Table:
    """Rows as a table, a batch at a time so that few Python objects live at once."""
    rows, batches = iter(files), []
    while batch := list(islice(rows, 20_000)):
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

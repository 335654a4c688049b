"""What every kind of source can do: list its images, read one, and read many in order."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from ..files.columns import Column
from ..files.locations import Location
from ..files.names import glob_regex, to_text
from ..once import cached_property
from ..runtime.threads import prefetch
from .listing import Listing

# Hidden files, and the thumbnails, trash and snapshots of NAS boxes, Windows and zip archives.
_PASSED_OVER = (
    *(".*", "@eaDir", "@Recycle", "@Recently-Snapshot", "@__thumb", "#recycle", "#snapshot"),
    *("~snapshot", "$RECYCLE.BIN", "System Volume Information", "lost+found", "__MACOSX"),
    "Network Trash Folder",
)
_USUAL_BYTES = 2**21
"""What is set aside for a file of unknown size."""


@dataclass(frozen=True)
class Patterns:
    """A file is wanted if some `include` and no `exclude` pattern matches its path."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @cached_property
    def unwanted(self) -> re.Pattern[str]:
        """It finds the excluded files and folders, and those that are always passed over."""
        return re.compile(glob_regex([*_PASSED_OVER, *self.exclude]))

    @cached_property
    def included(self) -> re.Pattern[str]:
        return re.compile(glob_regex(self.include) if self.include else "")

    def want(self, path: str) -> bool:
        return not self.unwanted.search(path) and bool(self.included.search(path))


class Wanted(NamedTuple):
    """A listed file, as `Source.locate` gives it."""

    path: str
    size: int = 0
    address: str | None = None
    """Where in its source it lies, if its path does not tell. It may hold a secret."""


class Source(ABC):
    """Where images come from. It travels to workers, and nothing is ever written to it."""

    latency = 0.002
    """The rough seconds that a read waits, which size partitions."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def __str__(self) -> str:
        return str(self.location)

    @abstractmethod
    def list(self, patterns: Patterns) -> Listing:
        """Every image that is wanted."""

    @abstractmethod
    def read(self, file: Wanted) -> bytes:
        """Every fault is an OSError."""

    def read_each(self, files: Sequence[Wanted]) -> Iterator[bytes | OSError]:
        """For each file in order, its bytes or why it cannot be read. Reads run ahead."""

        def attempt(file: Wanted) -> bytes | OSError:
            try:
                return self.read(file)
            except OSError as error:
                return error

        width, step = self._read_ahead(files)
        for results in prefetch(
            lambda run: [attempt(file) for file in run],
            [files[start : start + step] for start in range(0, len(files), step)],
            width,
            lambda run: sum(file.size or _USUAL_BYTES for file in run),
        ):
            yield from results

    def address(self, path: str, etag: str | None) -> str | None:
        """What reading a listed file takes beside its path."""
        return None

    def sort_keys(self, files: pa.Table) -> Column | None:
        """Text in whose order these listed files are best read, unless that is their own."""
        return None

    def full_path(self, path: str, etag: str | None) -> str:
        """A listed file's name for people and for other programs."""
        return f"{to_text(self.location.plain.rstrip('/'))}/{path}"

    def own_file(self, path: str, etag: str | None) -> tuple[str, bool] | None:
        """Where a listed file lies and whether that is on a disk, if it can be deleted alone."""
        return None

    def _read_ahead(self, files: Sequence[Wanted]) -> tuple[int, int]:
        """How many threads read these files, and how many files each takes at once."""
        return 32, 1

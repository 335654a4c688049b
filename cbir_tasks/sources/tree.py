"""A source whose images are the files under a folder, wherever that lies."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice

import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import flags
from ..files.locations import why
from ..files.names import to_name
from .listing import RUN_FILES, File, Listing, tabulate
from .source import Patterns, Source, Wanted


class Tree(Source):
    prunes = False
    """Whether `_files` passes over hidden files and unwanted folders itself."""

    def list(self, patterns: Patterns) -> Listing:
        listing = Listing()
        try:
            found = self._files(patterns, listing)
            while len(files := tabulate(islice(found, RUN_FILES))):
                if patterns.exclude or not self.prunes:
                    unwanted = pc.match_substring_regex(files["path"], patterns.unwanted.pattern)
                    files = files.filter(~flags(unwanted))
                if patterns.include:
                    included = pc.match_substring_regex(files["path"], patterns.included.pattern)
                    files = files.filter(included)
                listing.runs.append(files.sort_by("path"))
        except FileNotFoundError, NotADirectoryError:
            raise CbirError(
                f"The source {self} is not a folder that exists. Check its name and its mount."
            ) from None
        except PermissionError as error:
            raise CbirError(f"Cannot list {self}: {why(error)}. Check the access to it.") from None
        return listing

    def read(self, file: Wanted) -> bytes:
        return self.location.read(to_name(file.path))

    def own_file(self, path: str, etag: str | None) -> tuple[str, bool] | None:
        # Two addresses of a bucket may be one server, so its keys alone name the file.
        return self.location.path(to_name(path)), self.location.is_local

    @abstractmethod
    def _files(self, patterns: Patterns, listing: Listing) -> Iterator[File]:
        """Rows of FILES in any order. The listing is told what is unlisted or passed over."""

"""Shards as a source. Listing it names the shards, and a `Scan` of each finds the images."""

import errno
from collections.abc import Iterator, Sequence
from itertools import groupby

import pyarrow as pa

from ...files.columns import Column
from ...files.locations import Location
from ...files.names import to_name, to_text
from ...runtime.errands import Stalled
from ...runtime.threads import prefetch
from ..filesets import FileSet
from ..limits import is_shard_name
from ..listing import Listing, Shard
from ..source import Patterns, Source, Wanted
from .scan import Scan, open_format, parse_etag


class Shards(Source):
    latency = 0.0

    def __init__(self, files: FileSet) -> None:
        super().__init__(files.place)
        self._files = files

    def list(self, patterns: Patterns) -> Listing:
        shards, absent = self._files.find()
        unwanted = patterns.unwanted.search
        listing = Listing(
            unlisted={name: why for name, why in absent.items() if not unwanted(name)}
        )
        for shard in (each for each in shards if not unwanted(each.name)):
            if not shard.name or is_shard_name(shard.name):
                listing.shards.append(shard)
            else:
                listing.pass_over(shard.name)
        return listing

    def scan(self, shard: Shard, patterns: Patterns) -> Scan:
        return Scan(self._location_of(shard.name), shard, patterns)

    def read(self, file: Wanted) -> bytes:
        (data,) = self.read_each([file])
        if isinstance(data, OSError):
            raise data
        return data

    def read_each(self, files: Sequence[Wanted]) -> Iterator[bytes | OSError]:
        located = ((self._shard_of(file.path), *parse_etag(file.address or "")) for file in files)
        for (name, version), run in groupby(located, lambda each: each[:2]):
            spots, done = [spot for _, _, spot in run], 0
            try:
                for data in self._read(name, version, spots):
                    yield data
                    done += 1
            except Stalled:
                raise
            except OSError as error:
                yield from [error] * (len(spots) - done)

    def address(self, path: str, etag: str | None) -> str | None:
        return etag

    def sort_keys(self, files: pa.Table) -> Column:
        return files["etag"]

    def full_path(self, path: str, etag: str | None) -> str:
        return f"{to_text(self._files.base.plain)}/{path}"

    def _read(
        self, name: str, version: str, spots: Sequence[tuple[int, ...]]
    ) -> Iterator[bytes | OSError]:
        (found,) = prefetch(self._files.look_at, [name], 1, len)  # So that it can be given up.
        if found.version != version:
            raise OSError(errno.ESTALE, "its shard has changed since it was listed")
        location = self._location_of(name)
        try:
            yield from open_format(location).read(spots)
        except OSError:
            raise
        except Exception:  # Each format and each file system has errors of its own.
            with location.faults():
                raise

    def _shard_of(self, path: str) -> str:
        """The name of the shard that a path leads into."""
        if not self._files.pattern:
            return ""
        # A folder may be named like a shard, so the pattern's own folders are passed first.
        parts, least = path.split("/"), self._files.pattern.replace("**/", "").count("/") + 1
        depth = next(
            (n for n, part in enumerate(parts, 1) if n >= least and is_shard_name(part)), 1
        )
        return "/".join(parts[:depth])

    def _location_of(self, name: str) -> Location:
        return self._files.base.child(to_name(name)) if name else self._files.base

"""Go through a shard once, to learn what it holds."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from ...errors import CbirError
from ...files.locations import Location, why
from ...files.names import to_text
from ..columns import attach
from ..limits import is_image_name, too_large
from ..listing import File, Listing, Names, Shard, tabulate
from ..source import Patterns
from . import parquet, tars, zips
from .members import Member
from .sidecars import Sidecars, is_sidecar

Format = tars.Tar | zips.Zip | parquet.Parquet


def open_format(location: Location) -> Format:
    name = location.plain.lower()
    if name.endswith(parquet.SUFFIXES):
        return parquet.Parquet(location)
    return zips.Zip(location) if name.endswith(zips.SUFFIXES) else tars.Tar(location)


def etag_of(shard: Shard, spot: tuple[int, ...]) -> str:
    """As text, these sort by shard, and then in the shard's own order."""
    return ":".join([shard.version, f"{spot[0]:012x}", *(f"{number:x}" for number in spot[1:])])


def parse_etag(etag: str) -> tuple[str, tuple[int, ...]]:
    version, *numbers = etag.split(":")
    return version, tuple(int(number, 16) for number in numbers)


class Scan:
    """Run `images` to its end, and then ask for the `listing`."""

    def __init__(self, location: Location, shard: Shard, patterns: Patterns) -> None:
        self._location, self._shard, self._patterns = location, shard, patterns
        self._format, self._sidecars = open_format(location), Sidecars()
        self._listing = Listing()
        self._files: list[File] = []
        self._keys: list[tuple[str, int]] = []

    def images(self) -> Iterator[tuple[File, bytes]]:
        """The images with their bytes, if listing them takes as long as reading them anyway."""
        try:
            with self._location.faults():
                for file, member in self._wanted():
                    if self._format.streams and member.load and not too_large(member.size):
                        with suppress(*zips.FAULTS):  # Reading it by itself will tell why.
                            yield file, member.load()
        except (OSError, CbirError) as error:
            self.give_up(error)

    def listing(self) -> Listing:
        """What was found. If the shard could not be read to its end, it is also unlisted."""
        files, columns = list(self._files), {}  # A scan that was given up may still go on.
        keys = self._keys[: len(files)]
        try:
            if isinstance(self._format, parquet.Parquet):
                columns = self._format.columns([row for _, row in keys])
            else:
                columns = self._sidecars.columns([name for name, _ in keys])
        except CbirError as error:
            self.give_up(error)
        self._listing.runs = [attach(tabulate(files), columns)]
        return self._listing

    def give_up(self, error: Exception) -> None:
        reason = why(error) if isinstance(error, OSError) else str(error)
        self._listing.unlisted[self._shard.folder] = reason

    def _wanted(self) -> Iterator[tuple[File, Member]]:
        shard, names = self._shard, Names()
        all_images = isinstance(self._format, parquet.Parquet)
        for member in self._format.members():
            # Without `./` and `/` in front, and with no way up.
            name = to_text(posixpath.normpath("/" + member.name.lstrip("/"))[1:])
            wanted = name and self._patterns.want(f"{shard.name}/{name}" if shard.name else name)
            if not (all_images or is_image_name(name)):
                if is_sidecar(name):
                    self._sidecars.add(name, member)
                elif wanted:
                    self._listing.pass_over(name)
            elif wanted:
                path = "/".join(filter(None, [shard.folder, names.claim(name)]))
                modified = shard.modified if member.modified is None else member.modified
                self._keys.append((name, member.spot[0]))
                self._files.append((path, member.size, modified, etag_of(shard, member.spot)))
                yield self._files[-1], member

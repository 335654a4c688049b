"""Go through a shard once, to learn what it holds."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from ...errors import CbirError
from ...files.locations import Location, why
from ...files.names import to_text
from ..columns import attach
from ..limits import PARQUET_SUFFIXES, ZIP_SUFFIXES, is_image_name, too_large
from ..listing import File, Listing, Names, Shard, tabulate
from ..source import Patterns
from . import parquet, tars, zips
from .members import Member
from .sidecars import Sidecars, is_sidecar

Format = tars.Tar | zips.Zip | parquet.Parquet


def open_format(location: Location) -> Format:
    name = location.plain.lower()
    if name.endswith(PARQUET_SUFFIXES):
        return parquet.Parquet(location)
    return zips.Zip(location) if name.endswith(ZIP_SUFFIXES) else tars.Tar(location)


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
        self._listing, self._names = Listing(), Names()
        self._files: list[File] = []
        self._keys: list[tuple[str, int]] = []

    def images(self) -> Iterator[tuple[File, bytes] | None]:
        """For each member, the image with its bytes if those pass by anyway, and else None."""
        try:
            with self._location.faults():
                for member in self._format.members():
                    file, image = self._note(member), None
                    if file and self._format.streams and member.load and not too_large(member.size):
                        with suppress(*zips.FAULTS):  # Reading it by itself will tell why.
                            image = file, member.load()
                    yield image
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

    def _note(self, member: Member) -> File | None:
        """Put a member where it belongs, and return its row if it is a wanted image."""
        shard = self._shard
        # Without `./` and `/` in front, and with no way up.
        name = to_text(posixpath.normpath("/" + member.name.lstrip("/"))[1:])
        is_image = isinstance(self._format, parquet.Parquet) or is_image_name(name)
        if not is_image and is_sidecar(name):
            self._sidecars.add(name, member)
        elif name and self._patterns.want(f"{shard.name}/{name}" if shard.name else name):
            if not is_image:
                self._listing.pass_over(name)
                return None
            path = "/".join(filter(None, [shard.folder, self._names.claim(name)]))
            modified = shard.modified if member.modified is None else member.modified
            self._keys.append((name, member.spot[0]))
            self._files.append((path, member.size, modified, etag_of(shard, member.spot)))
            return self._files[-1]
        return None

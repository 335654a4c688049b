"""Any other fsspec URL as a source, such as an archive or a web server."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..files.locations import Location, why
from ..files.names import to_text
from ..files.storage import modified_time
from .limits import is_image_name
from .listing import File, Listing, nanoseconds
from .source import Patterns, Wanted
from .tree import Tree

# The times of a file's last access, in the words of several file systems. A read changes them.
_ACCESS_TIMES = ("atime", "time", "accessTime", "last_accessed_on")


class Remote(Tree):
    def _files(self, patterns: Patterns, listing: Listing) -> Iterator[File]:
        return _walk(self.location, "", patterns, listing)

    def _read_ahead(self, files: Sequence[Wanted]) -> tuple[int, int]:
        return (1, 1) if self.location.takes_turns else super()._read_ahead(files)


class Archive(Remote):
    """A zip or tar file. `tar cf photos.tar .` puts `./` before each name, which paths omit."""

    def _files(self, patterns: Patterns, listing: Listing) -> Iterator[File]:
        plain = list(super()._files(patterns, listing))
        yield from plain
        taken = {file[0] for file in plain}
        with suppress(FileNotFoundError):
            dotted = _walk(self.location, "./", patterns, listing)
            yield from (file for file in dotted if file[0] not in taken)

    def read(self, file: Wanted) -> bytes:
        try:
            return super().read(file)
        except FileNotFoundError:
            return super().read(Wanted(f"./{file.path}"))

    def own_file(self, path: str, etag: str | None) -> None:
        return None


def _walk(source: Location, top: str, patterns: Patterns, listing: Listing) -> Iterator[File]:
    """The files under `top`, folder by folder, since fsspec's own `find` drops errors."""
    from fsspec.utils import tokenize

    folders = [""]
    while folders:
        prefix = folders.pop()
        folder = source.path((top + prefix)[:-1])
        try:
            with source.access() as fs:
                entries = fs.ls(folder, detail=True)
        except OSError as error:
            if not prefix:
                raise
            listing.unlisted[to_text(prefix[:-1])] = why(error)
            continue
        for entry in entries:
            parent, _, name = entry["name"].rstrip("/").rpartition("/")
            if (
                not name
                or parent.strip("/") != folder.strip("/")
                or patterns.unwanted.search(prefix + name)
            ):
                continue
            if entry["type"] == "directory":
                folders.append(f"{prefix}{name}/")
            elif is_image_name(name):
                # Each file system has its own fields for a version; all of them together serve.
                version = {k: v for k, v in entry.items() if k not in ("name", *_ACCESS_TIMES)}
                moment = modified_time(entry)
                modified = nanoseconds(moment) if moment else None
                yield to_text(prefix + name), entry.get("size"), modified, tokenize(version)
            elif patterns.want(prefix + name):
                listing.pass_over(name)

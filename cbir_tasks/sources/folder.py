"""A folder on a disk as a source."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..files.locations import why
from ..files.names import to_text
from .limits import is_image_name
from .listing import File, Listing
from .source import Patterns, Wanted
from .tree import Tree


class Folder(Tree):
    latency = 0.0
    prunes = True

    def _files(self, patterns: Patterns, listing: Listing) -> Iterator[File]:
        return _walk(self.location.url, patterns, listing)

    def _read_ahead(self, files: Sequence[Wanted]) -> tuple[int, int]:
        # Handing over between threads costs as much as reading a small local file.
        return 2, 8 if all(file.size < 2**20 for file in files) else 1


def _walk(root: str, patterns: Patterns, listing: Listing) -> Iterator[File]:
    """Each folder once: under its own name if it has one here, else by the first link to it.

    A folder is known by its real path. Inode numbers can repeat, as on btrfs over NFS.
    """
    top = Path(os.path.realpath(root))
    visited = set(map(str, top.parents))
    folders = [("", str(top))]
    links: list[tuple[str, str]] = []
    while folders or links:
        if not folders:
            links.sort(reverse=True)
        prefix, real = folders.pop() if folders else links.pop()
        if real in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(Path(root, prefix)) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    if entry.name[0] == ".":
                        continue
                    if entry.is_symlink() and (fault := _broken(entry)):
                        if is_image_name(path):
                            yield to_text(path), None, None, None
                        elif fault.errno != errno.ELOOP and not patterns.unwanted.search(
                            to_text(path)
                        ):
                            listing.unlisted[to_text(path)] = why(fault)  # Perhaps an absent mount.
                    elif entry.is_dir():
                        if patterns.unwanted.search(to_text(path)):
                            continue
                        if entry.is_symlink():
                            links.append((path + "/", os.path.realpath(entry)))
                        else:
                            folders.append((path + "/", str(Path(real, entry.name))))
                    elif is_image_name(path):
                        try:
                            status = entry.stat()
                        except OSError:  # Reading it will tell why.
                            yield to_text(path), None, None, None
                        else:
                            if stat.S_ISREG(status.st_mode):
                                yield to_text(path), status.st_size, status.st_mtime_ns, None
                    elif not (patterns.include or patterns.exclude) or patterns.want(to_text(path)):
                        listing.pass_over(path)
        except OSError as error:
            if not prefix:
                raise
            listing.unlisted[to_text(prefix[:-1])] = why(error)


def _broken(link: os.DirEntry[str]) -> OSError | None:
    try:
        link.stat()
    except OSError as error:
        return error
    return None

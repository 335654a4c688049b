"""Where the local cache lies, and how large it may grow.

Each user has folders of their own, since whoever can write to a cache decides what a search finds
and what code a kernel runs.
"""

import errno
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from ..errors import CbirError

DEFAULT_GIGABYTES = 20

_SIZE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf)\s*(?:([kmgt])(i?)b?)?", re.IGNORECASE)
_WRITING_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class CacheError(CbirError):
    """The cache's disk has failed."""


def cache_limit() -> float:
    """The cache's size in bytes. `CBIR_CACHE_GB` is in gigabytes, unless it has another unit."""
    text = os.environ.get("CBIR_CACHE_GB", "").strip() or str(DEFAULT_GIGABYTES)
    if not (size := _SIZE.fullmatch(text)):
        raise CbirError(f"CBIR_CACHE_GB must be a size such as 20, 1.5TB or 500MB, not {text!r}.")
    power = "kmgt".index((size[2] or "g").lower()) + 1
    return float(size[1]) * (1024.0 if size[3] else 1000.0) ** power


def cache_folder(name: str) -> Path:
    """A writable folder of the cache, private to this user.

    In a cache that others own or may write to, it lies in a subfolder for this user. A cache with
    no place for that is passed over for the user's usual one, and that for a temporary one.
    """
    cache_limit()  # A mistyped size is refused before anything is built.
    usual = Path(platformdirs.user_cache_dir("cbir"))
    chosen = Path(os.environ.get("CBIR_CACHE") or usual).expanduser().absolute()
    with cache_faults(chosen):
        if chosen.is_file():
            raise NotADirectoryError(errno.ENOTDIR, "It is a file, not a folder", str(chosen))
        for root in _roots(chosen, usual):
            if _claim(root, follow=root in (chosen, usual)) and _claim(root / name, close=True):
                if not root.is_relative_to(chosen) and chosen != usual:
                    _tell_once(f"Cannot write to the cache {chosen}. Using {root} instead.")
                return root / name
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(chosen))


def is_ours(status: os.stat_result) -> bool:
    """Whether a file belongs to this user."""
    return status.st_uid == _user()


@contextmanager
def cache_faults(folder: Path) -> Iterator[None]:
    """Name the cache in the faults of this folder. Those of a store or a source pass unchanged."""
    try:
        yield
    except OSError as error:
        # A failed write does not say to which file.
        named = Path(str(error.filename)).is_relative_to(folder)
        if not named and (error.filename or error.errno not in _WRITING_FAULTS):
            raise
        raise CacheError(
            f"Cannot use the cache {folder}: {error.strerror}. "
            "Mend that, or set CBIR_CACHE to another folder."
        ) from error


def _roots(chosen: Path, usual: Path) -> Iterator[Path]:
    own = f"cbir-{_user()}"
    yield from (chosen, chosen / own, usual, usual / own)
    yield Path(tempfile.gettempdir(), own)  # Containers often have no writable home.


def _claim(folder: Path, *, follow: bool = False, close: bool = False) -> bool:
    """Make the folder if need be, and tell whether this user, and no other, can write to it.

    With `follow` it may be a link. With `close`, others lose their access to it.
    """
    try:
        if not folder.is_dir():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat(follow_symlinks=follow)
        if not (is_ours(status) and os.access(folder, os.W_OK)):
            return False
        if close and status.st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False
    return close or os.name != "posix" or not status.st_mode & 0o022


def _user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0


@cache
def _tell_once(text: str) -> None:
    logging.getLogger("cbir").warning(text)

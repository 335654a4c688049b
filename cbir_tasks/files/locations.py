"""Where a source or a store lies: a folder or an fsspec URL."""

import gc
import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CbirError
from . import s3
from .faults import classify

Place = str | os.PathLike[str]
WEB = "http://", "https://"

_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):(?!\d+&)[^/\s]*@")
_QUERY = re.compile(r"\b([a-z][\w+]*)(://(?:(?!::)[^\s?])*)\?([^\s'\"]*)")
_NO_BUCKET = "bucket does not exist"
_OTHER_CLOUDS = ("gs", "gcs", "az", "abfs", "abfss")
# These serve threads side by side, as do all asynchronous file systems.
_THREAD_SAFE = ("file", "simplecache", "hdfs", "webhdfs")


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URLs in it."""

    def public(url: re.Match[str]) -> str:
        parts = url[3].split("&") if f"{url[1]}://" in s3.SCHEMES else []
        query = "&".join(part for part in parts if part.partition("=")[0] in s3.OPTIONS)
        return url[1] + url[2] + (query and f"?{query}")

    return _QUERY.sub(public, _PASSWORD.sub(r"\1@", text))


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or a URL. S3 URLs take `s3.OPTIONS`, as in `?profile=NAME`."""

    url: str
    within: tuple[Location, str] | None = field(default=None, compare=False)
    """A `child`'s folder and name. It uses that one's connection, since shards are thousands."""

    @classmethod
    def of(cls, place: Place | Location) -> Location:
        if isinstance(place, Location):
            return place
        text = os.fspath(place).removeprefix("file://")
        if not text:
            raise CbirError("A source or store is empty text. Give a folder or a URL.")
        if "://" not in text:
            return cls(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - keeps links
        base, mark, query = text.partition("?")
        location = cls((base if base.endswith("://") else base.rstrip("/")) + mark + query)
        _open(location.url)
        return location

    def __str__(self) -> str:
        """The name to show and to record, which holds no credential."""
        return redact(self.url)

    __repr__ = __str__

    @property
    def plain(self) -> str:
        """The path, or the URL without its query and its password."""
        return self.url if self.is_local else str(self).partition("?")[0]

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_s3(self) -> bool:
        return self.url.startswith(s3.SCHEMES)

    @property
    def is_cloud(self) -> bool:
        """Whether this is a bucket of S3, Google Cloud Storage or Azure."""
        return self.is_s3 or self.url.partition("://")[0] in _OTHER_CLOUDS

    @property
    def takes_turns(self) -> bool:
        """Whether only one thread at a time may use the file system, as in an archive."""
        return not isinstance(self._connection.turn, nullcontext)

    @property
    def fs(self) -> Any:
        return self._connection.fs

    @property
    def _connection(self) -> _Connection:
        if self.within is None:
            return _open(self.url)
        folder, name = self.within
        return folder._connection._replace(root=folder.path(name))

    def path(self, name: str = "") -> str:
        """The full path of `name`, as the file system spells it."""
        root = self.url if self.is_local else self._connection.root
        if name and root.startswith(WEB):  # Its query stays at the end.
            return self.child(name).url
        return f"{root.rstrip('/')}/{name}" if name and root else name or root

    def child(self, name: str) -> Location:
        base, mark, query = (self.url, "", "") if self.is_local else self.url.partition("?")
        return Location(f"{base.removesuffix('/')}/{name}{mark}{query}", (self, name))

    def without(self, tail: str) -> Location:
        """The folder that this is the `child` of under that name."""
        base, mark, query = (self.url, "", "") if self.is_local else self.url.partition("?")
        return Location((base.removesuffix(f"/{tail}") or "/") + mark + query)

    def same_as(self, other: Location) -> bool:
        if self.is_local and other.is_local:
            return os.path.realpath(self.url) == os.path.realpath(other.url)
        return self.plain == other.plain

    def read(self, name: str = "") -> bytes:
        if self.is_local:
            with open(self.path(name), "rb", buffering=0) as file:  # noqa: PTH123 - per image
                return file.readall()
        with self.access() as fs:
            return bytes(fs.cat_file(self.path(name)))

    @contextmanager
    def access(self) -> Iterator[Any]:
        """The file system, safe from other threads, and with its errors as `faults` gives them."""
        connection = self._connection
        with connection.turn, self.faults():
            yield connection.fs

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Turn whatever a remote file system raises into an OSError that names the place."""
        try:
            yield
        except CbirError, MemoryError:
            raise
        except Exception as error:
            kind, code, reason = classify(error)
            told = why(error) if isinstance(error, OSError) else redact(str(error))
            fault = kind(code, reason or told or type(error).__name__, str(self))
            # Tracebacks reach logs, so the cause is left off where it may quote a secret.
            public = str(self) == self.url and redact(str(error)) == str(error)
            raise fault from (error if public else None)


def why(error: OSError) -> str:
    """The cause of an I/O fault in a few words."""
    if isinstance(error, FileNotFoundError):
        return _NO_BUCKET if _NO_BUCKET in str(error) else "no such file or folder"
    return redact(error.strerror or str(error) or type(error).__name__).rstrip(".")


class _Connection(NamedTuple):
    fs: Any
    root: str
    turn: AbstractContextManager[Any]
    """A lock, where threads would share one file position or one socket."""


def _open(url: str) -> _Connection:
    return _connect(url, os.getpid())  # A forked process would share the position too.


@cache
def _connect(url: str, _process: int) -> _Connection:
    from fsspec import get_filesystem_class, url_to_fs

    # In a chain such as zip://::s3://bucket/photos.zip, the last link holds the bytes.
    links = [url] if url.startswith(s3.SCHEMES) else url.split("::")
    protocols = [link.partition("://")[0] for link in links]
    if "://" not in links[-1]:
        protocols[-1] = "file"
    options: dict[str, Any] = {"skip_instance_cache": True}
    if links[-1].startswith(s3.SCHEMES):
        links[-1], _, query = links[-1].partition("?")
        if "@" in links[-1].split("/")[2]:
            raise CbirError("Give S3 keys in AWS_ACCESS_KEY_ID and its kin, not in the URL.")
        options |= s3.storage_options(query)
    elif protocols[-1] in _OTHER_CLOUDS:
        options["use_listings_cache"] = False
    if len(links) > 1:
        options = {protocols[-1]: options, "skip_instance_cache": True}
    url = "::".join(links)
    try:
        fs, root = (s3.connect if url.startswith(s3.SCHEMES) else url_to_fs)(url, **options)
        safe = all(p in _THREAD_SAFE or get_filesystem_class(p).async_impl for p in protocols)
    except Exception as error:  # Each file system has errors of its own.
        cause = why(error) if isinstance(error, OSError) else str(error).partition("\n")[0]
        raise CbirError(f"Cannot open {redact(url)}: {redact(cause)}") from None
    return _Connection(fs, root, nullcontext() if safe else threading.Lock())


def forget_connections() -> None:
    """Let the next access see renewed credentials and changed archives."""
    if _connect.cache_info().currsize:
        _connect.cache_clear()
        gc.collect()  # Here: on a thread with Dask's event loop, s3fs fails to close its session.

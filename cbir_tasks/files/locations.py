"""Where a source or a store lies: a folder or an fsspec URL."""

import errno
import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from ..errors import CbirError, unknown

Place = str | os.PathLike[str]

_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):(?!\d+&)[^/\s]*@")
_QUERY = re.compile(r"\b([a-z][\w+]*)(://(?:(?!::)[^\s?])*)\?([^\s'\"]*)")
_S3 = ("s3://", "s3a://")
_S3_OPTIONS = ("profile", "endpoint", "anon")
_NO_BUCKET = "bucket does not exist"
_CODES: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URLs in it."""

    def public(url: re.Match[str]) -> str:
        parts = url[3].split("&") if f"{url[1]}://" in _S3 else []
        query = "&".join(part for part in parts if part.partition("=")[0] in _S3_OPTIONS)
        return url[1] + url[2] + (query and f"?{query}")

    return _QUERY.sub(public, _PASSWORD.sub(r"\1@", text))


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or a URL. S3 URLs take `?profile=...&endpoint=...&anon=true`."""

    url: str

    @classmethod
    def of(cls, place: "Place | Location") -> "Location":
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
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_s3(self) -> bool:
        return self.url.startswith(_S3)

    @property
    def fs(self) -> Any:
        return _open(self.url)[0]

    def path(self, name: str = "") -> str:
        """The full path of `name`, as the file system spells it."""
        root = self.url if self.is_local else _open(self.url)[1]
        return f"{root.rstrip('/')}/{name}" if name and root else name or root

    def child(self, name: str) -> "Location":
        base, mark, query = (self.url, "", "") if self.is_local else self.url.partition("?")
        return Location(f"{base}/{name}{mark}{query}")

    def same_as(self, other: "Location") -> bool:
        if self.is_local and other.is_local:
            return os.path.realpath(self.url) == os.path.realpath(other.url)
        return str(self).partition("?")[0] == str(other).partition("?")[0]

    def read(self, name: str = "") -> bytes:
        if self.is_local:
            with open(self.path(name), "rb", buffering=0) as file:  # noqa: PTH123 - per image
                return file.readall()
        with self.faults():
            return bytes(self.fs.cat_file(self.path(name)))

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Turn whatever a remote file system raises into an OSError that names the place."""
        try:
            yield
        except (CbirError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError):
                kind = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
                fault = kind(error.errno or _CODES.get(kind, 0), why(error), str(self))
            else:
                lacking = re.search("Credential|Profile|Token", type(error).__name__)
                absent = isinstance(error, KeyError)  # Archives say it that way.
                code = errno.EACCES if lacking else errno.ENOENT if absent else errno.EIO
                fault = OSError(code, redact(str(error) or type(error).__name__), str(self))
            # Tracebacks reach logs, so the cause is left off where it may quote a secret.
            public = str(self) == self.url and redact(str(error)) == str(error)
            raise fault from (error if public else None)


def why(error: OSError) -> str:
    """The cause of an I/O fault in a few words."""
    if isinstance(error, FileNotFoundError):
        return _NO_BUCKET if _NO_BUCKET in str(error) else "no such file or folder"
    return redact(error.strerror or str(error) or type(error).__name__).rstrip(".")


@cache
def _open(url: str) -> tuple[Any, str]:
    import fsspec

    options: dict[str, Any] = {}
    # In a chain such as zip://::s3://bucket/photos.zip, the last link holds the bytes.
    if (last := url.rpartition("::")[2]).startswith(_S3) or url.startswith(_S3):
        if "@" in (url if url.startswith(_S3) else last).partition("?")[0].split("/")[2]:
            raise CbirError("Give S3 keys in AWS_ACCESS_KEY_ID and its kin, not in the URL.")
        url, _, query = url.partition("?")
        options = _s3_options(query)
        if not url.startswith(_S3):
            options = {last.partition(":")[0]: options | {"skip_instance_cache": True}}
    try:
        fs, root = fsspec.core.url_to_fs(url, skip_instance_cache=True, **options)
    except Exception as error:  # Each file system has errors of its own.
        cause = why(error) if isinstance(error, OSError) else str(error).partition("\n")[0]
        raise CbirError(f"Cannot open {redact(url)}: {redact(cause)}") from None
    if url.startswith(_S3):
        from aiobotocore.session import AioSession

        # Not among the options, which Zarr copies as JSON.
        fs.session = AioSession(profile=options["profile"])
        parsers = fs.session.get_component("response_parser_factory")
        parsers.set_parser_defaults(timestamp_parser=_moment)
    return fs, root


def _s3_options(query: str) -> dict[str, Any]:
    given = dict(parse_qsl(query, keep_blank_values=True))
    for name in given.keys() - _S3_OPTIONS:
        raise unknown("S3 option", name, _S3_OPTIONS)
    endpoint = given.get("endpoint")
    if endpoint is not None and not re.fullmatch(r"https?://[^@\s]+", endpoint):
        raise CbirError("Write an S3 endpoint as http://HOST:PORT or https://HOST, without keys.")
    return {
        "profile": given.get("profile") or None,
        "endpoint_url": endpoint,
        "anon": given.get("anon", "").lower() in ("1", "true"),
        "use_listings_cache": False,
        "config_kwargs": {"max_pool_connections": 64},
    }


def _moment(text: str) -> Any:
    """A time in an S3 response. botocore's general parser would be most of a listing's cost."""
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        from botocore.utils import parse_timestamp

        return parse_timestamp(text)


def forget_connections() -> None:
    """Let the next access see renewed credentials and changed archives."""
    if _open.cache_info().currsize:
        _open.cache_clear()
        gc.collect()  # Here: on a thread with Dask's event loop, s3fs fails to close its session.

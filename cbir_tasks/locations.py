"""Where a source or a store lies: a folder or an fsspec URL."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from .errors import CbirError, unknown

Place = str | os.PathLike[str]

_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):[^/\s]*@")
_QUERY = re.compile(r"(\b(?!s3a?:)[a-z][\w+]*://[^\s?]*)\?[^\s'\"]*")
_S3_OPTIONS = {"profile": "profile", "endpoint": "endpoint_url", "anon": "anon"}


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URLs in it."""
    return _QUERY.sub(r"\1", _PASSWORD.sub(r"\1@", text))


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
        return self.url.startswith(("s3://", "s3a://"))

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
        """Turn whatever a remote file system raises into an OSError."""
        try:
            yield
        except (OSError, CbirError, MemoryError):
            raise
        except Exception as error:
            lacking = re.search("Credential|Profile|Token", type(error).__name__)
            code = errno.EACCES if lacking else errno.EIO
            raise OSError(code, redact(str(error) or type(error).__name__), str(self)) from error


def why(error: OSError) -> str:
    """The cause of an I/O fault in a few words."""
    if isinstance(error, FileNotFoundError):
        return "no such file or folder"
    return redact(error.strerror or str(error) or type(error).__name__).rstrip(".")


@cache
def _open(url: str) -> tuple[Any, str]:
    import fsspec

    options: dict[str, Any] = {}
    if url.startswith(("s3://", "s3a://")):
        url, _, query = url.partition("?")
        if "@" in url.split("/")[2]:
            raise CbirError("Give S3 keys in AWS_ACCESS_KEY_ID and its kin, not in the URL.")
        options = {"use_listings_cache": False, "config_kwargs": {"max_pool_connections": 64}}
        for key, value in parse_qsl(query):
            if key not in _S3_OPTIONS:
                raise unknown("S3 option", key, _S3_OPTIONS)
            options[_S3_OPTIONS[key]] = value.lower() in ("1", "true") if key == "anon" else value
    try:
        fs, root = fsspec.core.url_to_fs(url, skip_instance_cache=True, **options)
    except (ImportError, ValueError, OSError) as error:
        raise CbirError(redact(f"Cannot open {url}: {error}")) from None
    return fs, root


def forget_connections() -> None:
    """Let the next access see renewed credentials and changed archives."""
    _open.cache_clear()

"""The options of an S3 URL, and what s3fs needs beyond them."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from ..errors import CbirError, unknown

SCHEMES = ("s3://", "s3a://")
_SWITCHES = ("anon", "requester_pays")
OPTIONS = ("profile", "endpoint", *_SWITCHES)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}

_Parts = tuple[str, str, str | None]
"""A bucket, a key and a version."""


def storage_options(query: str) -> dict[str, Any]:
    """The options of s3fs for a URL's query. None of them is None, which Zarr cannot copy."""
    given = dict(parse_qsl(query, keep_blank_values=True))
    for name in given.keys() - OPTIONS:
        raise unknown("S3 option", name, OPTIONS)
    options: dict[str, Any] = {
        "use_listings_cache": False,
        "max_concurrency": 1,  # With more, s3fs asks for an object's size before each read.
        "config_kwargs": {"max_pool_connections": 64},
    }
    if profile := given.get("profile"):
        options["profile"] = profile
    if (endpoint := given.get("endpoint")) is not None:
        if not re.fullmatch(r"https?://[^@\s]+", endpoint):
            raise CbirError(
                "Write an S3 endpoint as http://HOST:PORT or https://HOST, without keys."
            )
        options["endpoint_url"] = endpoint
    for name in _SWITCHES:
        if (value := given.get(name, "false").lower()) not in _TRUTHS:
            raise CbirError(f"Write the S3 option {name} as {name}=true or {name}=false.")
        options[name] = _TRUTHS[value]
    return options


def connect(url: str, **options: Any) -> tuple[Any, str]:
    """The file system and the path of a URL without its query. Keys are taken literally."""
    from aiobotocore.session import AioSession
    from s3fs import S3FileSystem

    fs = S3FileSystem(**options)
    # Not among the options, which Zarr copies as JSON.
    fs.session = AioSession(profile=options.get("profile"))
    parsers = fs.session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=_moment)
    fs.split_path = partial(_split_literally, fs.split_path)
    return fs, url.partition("://")[2].rstrip("/")


def _split_literally(split: Callable[[str], _Parts], path: str) -> _Parts:
    """s3fs would cut a key at `?versionId=`, and so read another object or none."""
    head, mark, tail = path.partition("?versionId=")
    bucket, key, _ = split(head)
    return bucket, key + mark + tail, None


def _moment(text: str) -> Any:
    """A time in an S3 response. botocore's general parser would be most of a listing's cost."""
    try:
        return datetime.fromisoformat(text)
    except TypeError, ValueError:
        from botocore.utils import parse_timestamp

        return parse_timestamp(text)

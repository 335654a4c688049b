"""A URL as a stored path, which holds none of its secrets."""

import re
from typing import NamedTuple

import xxhash

from ..listing import marked

_URL = re.compile(r"(?is)(https?)://(?:([^/?#]*)@)?([^/?#]+)([^?#]*)(?:\?([^#]*))?")
# What S3, Google, Azure and CloudFront sign a URL with. It is new each day, and the picture is not.
_SIGNING = re.compile(
    r"(?i)(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|policy"
    r"|key-pair-id|(access_)?token)="
)
_AZURE_SIGNING = re.compile(r"(s[eipstv]|s[ir]p?|spr|srt|sk\w+|sig)=")


class Url(NamedTuple):
    path: str
    public: str
    """The URL without its login and its query. If it had either, a `?` ends it."""


def parse_url(entry: str) -> Url | None:
    if not (parts := _URL.match(entry)):
        return None
    scheme, login, host, tail, query = parts.groups("")
    path = "/".join(part for part in [host.lower(), *tail.split("/")] if part.strip("."))
    fields = [each for each in query.split("&") if each and not _SIGNING.match(each)]
    if any(each.startswith("sig=") for each in fields):
        fields = [each for each in fields if not _AZURE_SIGNING.match(each)]
    if fields:  # They may be what tells two pictures apart.
        path = marked(
            path if "/" in path else f"{path}/", xxhash.xxh3_64_hexdigest("&".join(fields).encode())
        )
    return Url(path, f"{scheme.lower()}://{host}{tail}{'?' if login or query else ''}")

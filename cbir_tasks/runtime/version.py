"""Which code this is, exactly."""

from functools import cache
from pathlib import Path

import xxhash

from .. import __version__


@cache
def code_version() -> str:
    """The version and a digest of the library's code, which installs from git do not share."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{__version__}+{xxhash.xxh32_hexdigest(b''.join(map(Path.read_bytes, files)))}"

"""Tell which files of a folder a report wrote, by a hidden record of their checksums."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..files.locations import Location
from ..files.storage import open_files
from .unrecorded import unrecorded_files

RECORD = ".cbir-report.json"


def checksum(folder: Location, name: str) -> str:
    path = folder.path(name)
    with Path(path).open("rb") if folder.is_local else folder.fs.open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encode_record(*reports: Mapping[str, str]) -> bytes:
    """Pairs of name and checksum, of all the files of these reports."""
    return json.dumps([pair for report in reports for pair in report.items()], indent=1).encode()


def our_files(folder: Location) -> dict[str, str]:
    """By name, the checksum of each file that a report wrote and nobody has changed since."""
    there = set(open_files(folder).children())
    if RECORD not in there:
        return {name: checksum(folder, name) for name in unrecorded_files(folder, there)}
    with suppress(ValueError, TypeError):
        listed = {(name, digest) for name, digest in json.loads(folder.read(RECORD))}
        found = {name: checksum(folder, name) for name in there & dict(listed).keys()}
        return dict(listed & found.items())
    return {}

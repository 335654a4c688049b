"""Zip archives."""

import calendar
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ...files.locations import Location
from .members import Member, open_shard, read_spans
from .sidecars import is_sidecar

FAULTS = zipfile.BadZipFile, zlib.error, NotImplementedError
"""Of one member, in an archive whose others may be sound."""
_ENCRYPTED, _UTF_8 = 0x1, 0x800


class Zip:
    def __init__(self, location: Location) -> None:
        self._location = location
        self.streams = False
        """Whether listing it takes as long as reading it. That is known from its first member."""

    def members(self) -> Iterator[Member]:
        with open_shard(self._location) as file, zipfile.ZipFile(file) as archive:
            entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
            sidecars = sum(is_sidecar(entry.filename) for entry in entries)
            self.streams = not self._location.is_local and 10 * sidecars > len(entries)
            ends = [*(entry.header_offset for entry in entries[1:]), archive.start_dir]
            for entry, end in zip(entries, ends, strict=False):
                if entry.flag_bits & _ENCRYPTED:
                    raise OSError("it is encrypted")
                if not entry.is_dir():
                    packing = entry.compress_type, entry.compress_size, entry.file_size, entry.CRC
                    spot, load = (
                        (entry.header_offset, end, *packing),
                        partial(_load, archive, entry),
                    )
                    yield Member(_name(entry), entry.file_size, _time(entry), spot, load)

    def read(self, spots: Sequence[tuple[int, ...]]) -> Iterator[bytes | OSError]:
        spans = read_spans(self._location, [(spot[0], spot[1]) for spot in spots])
        for spot, data in zip(spots, spans, strict=True):
            entry = zipfile.ZipInfo()
            entry.compress_type, entry.compress_size, entry.file_size, entry.CRC = spot[2:]
            try:
                stream = io.BytesIO(data)
                stream.seek(30 + sum(struct.unpack_from("<HH", data, 26)))  # Past its own header.
                yield zipfile.ZipExtFile(stream, "r", entry).read(entry.file_size + 1)
            except Exception as error:  # Each way of packing has errors of its own.
                yield OSError(f"it cannot be unpacked: {error}")


def _load(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as stream:
        return stream.read(entry.file_size + 1)


def _name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and Windows may write backslashes."""
    name = entry.filename.replace("\\", "/")
    if not entry.flag_bits & _UTF_8:
        with suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


def _time(entry: zipfile.ZipInfo) -> int | None:
    """A zip's times have no zone. They are taken for UTC."""
    with suppress(ValueError):
        return calendar.timegm(entry.date_time) * 10**9
    return None

"""Tar archives. Their headers are read here, since tarfile takes a tenth of a photo's time."""

from collections.abc import Callable, Iterator, Sequence
from compression import bz2, gzip, lzma, zstd
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from ...files.locations import Location
from ...runtime.threads import in_background
from .members import Member, open_shard, read_spans

_UNPACKERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys((".tar.gz", ".tgz"), gzip.open),
    ".tar.bz2": bz2.open,
    ".tar.xz": lzma.open,
    ".tar.zst": zstd.open,
}
_BLOCK, _LONGEST_HEADER = 512, 2**20
_REGULAR = b"0", b"\0", b"7"
_LONG_NAMES = {b"L": "path", b"K": "linkpath"}


class Tar:
    def __init__(self, location: Location) -> None:
        self._location, name = location, location.plain.lower()
        self._unpack = next((f for end, f in _UNPACKERS.items() if name.endswith(end)), None)
        self.streams = bool(self._unpack) or not location.is_local
        """Whether listing it takes as long as reading it."""

    def members(self) -> Iterator[Member]:
        spots: dict[str, tuple[int, int]] = {}
        with self._open() as file:
            for kind, fields, start, size in _entries(file):
                name, modified = fields["path"], int(float(fields["mtime"])) * 10**9
                if kind in _REGULAR and not name.endswith("/"):
                    spot = spots[name] = start, start + size
                    yield Member(name, size, modified, spot, partial(_read, file, *spot))
                elif kind == b"1" and (target := spots.get(fields["linkpath"])):
                    yield Member(name, target[1] - target[0], modified, target, None)

    def read(self, spots: Sequence[tuple[int, ...]]) -> Iterator[bytes]:
        spans = [(start, stop) for start, stop in spots]
        return (
            in_background(self._unpacked(spans))
            if self._unpack
            else read_spans(self._location, spans)
        )

    def _unpacked(self, spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
        with self._open() as file:
            for span in spans:
                yield _read(file, *span)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file = stack.enter_context(open_shard(self._location))
            yield stack.enter_context(self._unpack(file)) if self._unpack else file


def _entries(file: IO[bytes]) -> Iterator[tuple[bytes, dict[str, Any], int, int]]:
    """Each entry's kind, its fields by their POSIX names, and its bytes' start and number."""
    position = 0
    extended: dict[str, Any] = {}
    while (header := _read(file, position, position + _BLOCK)) != bytes(_BLOCK):
        # The checksum counts its own eight bytes as spaces.
        if _number(header[148:156]) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
            raise OSError(f"damaged at byte {position:,}" if position else "not a tar archive")
        kind, start = header[156:157], position + _BLOCK
        size = int(extended.get("size", _number(header[124:136])))
        if size < 0 or (kind in b"xLK" and size > _LONGEST_HEADER):
            raise OSError(f"damaged at byte {position:,}")
        if kind == b"x":
            extended |= _records(_read(file, start, start + size))
        elif kind in _LONG_NAMES:
            extended[_LONG_NAMES[kind]] = _text(_read(file, start, start + size))
        else:
            name = _text(header[:100])
            if header[257:263] == b"ustar\0" and header[345]:
                name = f"{_text(header[345:500])}/{name}"
            fields = {"path": name, "mtime": _number(header[136:148])}
            yield kind, fields | {"linkpath": _text(header[157:257])} | extended, start, size
            extended, size = {}, 0 if kind in b"123456" else size
        position = start + -(-size // _BLOCK) * _BLOCK


def _read(file: IO[bytes], start: int, stop: int) -> bytes:
    file.seek(start)
    if len(data := file.read(stop - start)) < stop - start:
        raise OSError("it is truncated")
    return data


def _records(data: bytes) -> dict[str, str]:
    """Those of an extended header. Each is `LENGTH NAME=VALUE` and a line's end."""
    records = {}
    while (length := int(data[: data.find(b" ")] or 0) if data.strip(b"\0") else 0) > 0:
        name, _, value = _text(data[data.index(b" ") + 1 : length - 1]).partition("=")
        records[name], data = value, data[length:]
    return records


def _number(field: bytes) -> int:
    """Octal digits; or, after a mark, a large or negative number's bytes. -1 if it is neither."""
    if field[0] in (0x80, 0xFF):
        return int.from_bytes(field[1:], signed=field[0] == 0xFF)
    try:
        return int(field.strip(b" \0") or b"0", 8)
    except ValueError:
        return -1


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")

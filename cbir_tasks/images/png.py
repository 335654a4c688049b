"""The PNGs that Pillow does not read as they are."""

import struct
import zlib

_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_LONGEST = 2**20
"""Pillow refuses a file in which a text or a profile inflates to more."""


def without_long_metadata(data: bytes) -> bytes:
    """The file without its texts, and without a color profile that is too long."""
    kept, start = [data[:8]], 8
    while start + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        chunk, start = data[start : start + size + 12], start + size + 12
        if kind not in _TEXTS and not (kind == b"iCCP" and _is_long(chunk[8:-4])):
            kept.append(chunk)
    return b"".join(kept)


def _is_long(profile: bytes) -> bool:
    packed = profile.partition(b"\0")[2][1:]  # After its name and its method.
    return len(zlib.decompressobj().decompress(packed, _LONGEST)) == _LONGEST

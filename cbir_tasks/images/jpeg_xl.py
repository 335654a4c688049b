"""JPEG XL, through libjxl. Its size and its EXIF block are read here, which imagecodecs omits."""

import struct
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs

from .limits import check_pixels
from .metadata import Tag, read_tags
from .samples import Samples

_ASPECTS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)
_LONGEST_EXIF = 2**22


def as_jpeg(data: bytes, max_pixels: int) -> bytes | None:
    """The very JPEG that the file was packed from, if it was."""
    boxes = dict(_boxes(data))
    check_pixels(*_size(boxes), max_pixels)
    return bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)) if b"jbrd" in boxes else None


def read_jpeg_xl(data: bytes, max_pixels: int) -> Samples:
    """The first frame, upright."""
    boxes = dict(_boxes(data))
    check_pixels(*_size(boxes), max_pixels)
    values = imagecodecs.jpegxl_decode(data, index=0, numthreads=1)
    tags = read_tags(_exif(boxes))
    tags[Tag.Orientation] = 1  # The codestream has its own, which libjxl applies.
    # The header is not read far enough to know the frames, the depth or the loss.
    info = {"tags": tags, "unseen": "several pages or frames", "lossy": True}
    return Samples.of(values, format="JXL", info=info)


def _boxes(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The kind and the content of each box, the last first. A bare codestream counts as one."""
    view, start, found = memoryview(data), 0, []
    if data[0] == 0xFF:
        found.append((b"jxlc", view))
    while data[0] != 0xFF and start + 8 <= len(data):
        (size, kind), header = struct.unpack_from(">I4s", data, start), 8
        if size == 1:
            (size,), header = struct.unpack_from(">Q", data, start + 8), 16
        stop = start + size if size >= header else len(data)
        content = view[start + header : stop]
        found.append((kind + content[:4] if kind == b"brob" else kind, content))
        start = stop
    return reversed(found)


def _size(boxes: dict[bytes, memoryview]) -> tuple[int, int]:
    """From the codestream's SizeHeader, whose bits count from the low end."""
    start = boxes[b"jxlc"][:12] if b"jxlc" in boxes else boxes.get(b"jxlp", b"")[4:16]
    bits = int.from_bytes(start[2:], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if small else take((9, 13, 18, 30)[take(2)]) + 1

    small = take(1)
    height = side()
    if aspect := take(3):
        across, down = _ASPECTS[aspect - 1]
        return height * across // down, height
    return side(), height


def _exif(boxes: dict[bytes, memoryview]) -> bytes | None:
    """The box starts with the offset of its TIFF. Brotli may have packed it."""
    box = bytes(boxes.get(b"Exif", b""))
    if packed := boxes.get(b"brobExif"):
        with suppress(RuntimeError):
            box = bytes(imagecodecs.brotli_decode(bytes(packed[4:]), out=_LONGEST_EXIF))
    return box[4 + int.from_bytes(box[:4]) :]

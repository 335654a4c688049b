"""The thumbnails last asked for, within a bounded size."""

from collections import OrderedDict

_ENTRY_BYTES = 256
"""About what a key and its place cost, which counts where thumbnails are tiny."""


class ThumbnailCache:
    """Only the event loop touches it, so it has no lock."""

    def __init__(self, room: int = 32 * 1024**2) -> None:
        self._room = room
        self._jpegs: OrderedDict[str, bytes] = OrderedDict()

    def get(self, key: str) -> bytes | None:
        if key in self._jpegs:
            self._jpegs.move_to_end(key)
        return self._jpegs.get(key)

    def put(self, key: str, jpeg: bytes) -> None:
        if key not in self._jpegs:
            self._jpegs[key] = jpeg
            self._room -= len(jpeg) + _ENTRY_BYTES
        while self._room < 0:
            self._room += len(self._jpegs.popitem(last=False)[1]) + _ENTRY_BYTES

"""What the formats of shards have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from ...files.locations import Location
from ...runtime.threads import prefetch

_BLOCK_BYTES, _GAP_BYTES = 2**23, 2**16
_PARALLEL = 4


class Member(NamedTuple):
    """A file inside a shard."""

    name: str
    size: int
    modified: int | None
    spot: tuple[int, ...]
    """Numbers by which its format finds it again. The first orders a shard's members."""
    load: Callable[[], bytes] | None
    """It works until the next member is asked for. None if the bytes lie elsewhere."""


def open_shard(location: Location, jumping: bool = False) -> IO[bytes]:
    """A remote file is fetched in large blocks. With `jumping`, the last few are kept."""
    if location.is_local:
        return open(location.url, "rb")  # noqa: PTH123 - its caller closes it
    caching = {"cache_type": "blockcache", "cache_options": {"maxblocks": 3}} if jumping else {}
    with location.access() as fs:
        file: IO[bytes] = fs.open(location.path(), "rb", block_size=_BLOCK_BYTES, **caching)
    return file


def read_spans(location: Location, spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    """The bytes from each start to its stop. Spans that follow each other take one read."""
    runs: list[list[tuple[int, int]]] = []
    most = _BLOCK_BYTES // 16 if location.is_local else _BLOCK_BYTES
    for start, stop in spans:
        if runs and 0 <= start - runs[-1][-1][1] <= _GAP_BYTES and stop - runs[-1][0][0] <= most:
            runs[-1].append((start, stop))
        else:
            runs.append([(start, stop)])

    def read(run: list[tuple[int, int]]) -> list[bytes]:
        first, last = run[0][0], run[-1][1]
        with location.access() as fs:
            data = fs.cat_file(location.path(), start=first, end=last) if last > first else b""
        if len(data) != last - first:
            raise OSError("the shard ends before it")
        return [data[start - first : stop - first] for start, stop in run]

    for parts in prefetch(read, runs, _PARALLEL, lambda run: run[-1][1] - run[0][0]):
        yield from parts

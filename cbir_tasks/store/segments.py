"""Feature segments: Zarr arrays of one uncompressed chunk.

That makes a chunk the plain bytes of an array, which can be checksummed, synced and
mapped into memory, and spares workers and queries the import of zarr.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import xxhash

from ..files.storage import Files, new_name
from ..kernels.arrays import Array
from ..runtime.threads import prefetch
from .manifest import Segment, StoredFeature
from .reading import Reader

SEGMENT_BYTES = 32 * 1024**2
_STORED = {"float32": "<f4", "uint8": "u1"}


def segment_files(fingerprint: str, segment: Segment) -> tuple[str, str]:
    """The names of a segment's chunk and of its metadata."""
    folder = f"segments/{fingerprint}/{segment.name}.zarr"
    return f"{folder}/c.0.0.0", f"{folder}/zarr.json"


def encode_segment(
    fingerprint: str, values: Array, dtype: str = "float32"
) -> tuple[Segment, dict[str, bytes]]:
    """A new segment of `images x tiles x values`, and the files to write for it."""
    data = values.astype(_STORED[dtype], copy=False).tobytes()
    segment = Segment(name=new_name(), rows=len(values), checksum=xxhash.xxh3_64_hexdigest(data))
    contents = data, json.dumps(zarr_metadata(values.shape, dtype)).encode()
    return segment, dict(zip(segment_files(fingerprint, segment), contents, strict=True))


def zarr_metadata(shape: Sequence[int], dtype: str = "float32") -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "dimension_names": ["images", "tiles", "values"],
        "data_type": dtype,
        "fill_value": "NaN" if dtype == "float32" else 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(shape)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    }


def write_segment(files: Files, fingerprint: str, values: Array, dtype: str = "float32") -> Segment:
    segment, contents = encode_segment(fingerprint, values, dtype)
    files.write(contents)
    return segment


def by_segment(feature: StoredFeature, addresses: Array) -> list[tuple[Segment, Array]]:
    """The segments that hold the addresses, each with the positions of those in `addresses`."""
    order = np.argsort(addresses, kind="stable")
    ascending, groups = addresses[order], []
    start = int(ascending.searchsorted(0))
    while start < len(order):
        number = bisect_right(feature.segments, ascending[start], key=attrgetter("first")) - 1
        segment = feature.segments[number]
        stop = int(ascending.searchsorted(segment.first + segment.rows))
        assert stop > start, "An address lies in no segment."
        groups.append((segment, order[start:stop]))
        start = stop
    return groups


def read_rows(
    reader: Reader, fingerprint: str, feature: StoredFeature, addresses: Array
) -> Iterator[tuple[Array, Array]]:
    """Positions in `addresses` with their values, a segment at a time. -1 is passed over."""

    def read(group: tuple[Segment, Array]) -> tuple[Array, Array]:
        segment, positions = group
        name = segment_files(fingerprint, segment)[0]
        data = reader.read(name, segment.rows * feature.row_bytes, segment.checksum)
        values = np.frombuffer(data, _STORED[feature.dtype]).reshape(segment.rows, *feature.shape)
        return positions, values[addresses[positions] - segment.first]

    groups = by_segment(feature, addresses)
    if reader.files.location.is_local:
        return map(read, groups)
    return prefetch(read, groups, 16, lambda group: 2 * group[0].rows * feature.row_bytes)

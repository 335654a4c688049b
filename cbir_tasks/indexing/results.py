"""Write what was learned of some files as one segment for each feature, and a receipt."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import put
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..sources.listing import FILES
from ..store.catalog import CATALOG
from ..store.manifest import StoredFeature
from ..store.receipts import write_receipt
from ..store.segments import encode_segment
from .task import Done, Task, origin_of

Row = dict[str, Any]


class Results(NamedTuple):
    files: pa.Table
    rows: list[Row]
    """One for each file. Under a feature's fingerprint it has the file's place among `values`."""
    values: dict[str, Array]
    described: int
    faulty: bool
    """Whether a descriptor failed on a file."""


def write_results(task: Task, parts: Sequence[Results], stalled: Sequence[str] = ()) -> Done:
    stored: dict[str, StoredFeature] = {}
    contents: dict[str, bytes] = {}
    rows = [[dict(row) for row in part.rows] for part in parts]
    for feature in task.features:
        key, descriptor = feature.fingerprint, feature.descriptor
        blocks: list[Array] = []
        for part, own in zip(parts, rows, strict=True):
            if key in part.values:
                before = sum(map(len, blocks))
                for row in (row for row in own if key in row):
                    row[key] += before
                blocks.append(part.values[key])
                check_shape(descriptor.name, blocks[-1].shape[1:], blocks[0].shape[1:])
        if blocks:
            segment, encoded = encode_segment(key, np.concatenate(blocks), descriptor.dtype)
            contents |= encoded
            stored[key] = StoredFeature(
                descriptor=descriptor.name,
                parameters=dict(feature.parameters),
                shape=blocks[0].shape[1:],
                dtype=descriptor.dtype,
                columns=descriptor.column_names(feature.parameters),
                segments=[segment],
            )
    task.store.write(contents)
    files = pa.concat_tables(part.files for part in parts)
    table = receipt_rows(files, [row for own in rows for row in own], list(stored))
    origin = origin_of(task.source, task.features if any(part.faulty for part in parts) else ())
    receipt = write_receipt(task.store, table, stored, origin)
    return Done(receipt, sum(part.described for part in parts), stalled)


def check_shape(descriptor: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise CbirError(
            f"Descriptor {descriptor} gave {shape} tiles and values, and before that {expected}. "
            "It must give as many for every image; if its code changed, raise its version."
        )


def receipt_rows(files: pa.Table, rows: Sequence[Row], fingerprints: Sequence[str]) -> pa.Table:
    files = files.select(FILES.names)
    for column in [*list(CATALOG)[len(FILES) :], *(pa.field(f, pa.int64()) for f in fingerprints)]:
        values = pa.array([row.get(column.name) for row in rows], column.type)
        files = files.append_column(column, values)
    return put(files, "decoder", pa.array(np.full(len(files), DECODER_VERSION, np.int16)))

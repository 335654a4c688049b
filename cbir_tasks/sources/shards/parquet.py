"""Parquet files with a column of images, as Hugging Face and img2dataset write them."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...files.columns import integers, take
from ...files.locations import Location
from ...runtime.threads import in_background
from ..columns import check_count, is_bulky, plain
from ..limits import is_image_name
from .members import Member, open_shard

_USUAL_NAMES = "image", "img", "jpg", "jpeg", "png", "webp"
_BATCH_ROWS = 16


def holds_images(location: Location) -> bool:
    with _open(location) as file:
        return _image_column(file.schema_arrow) is not None


class Parquet:
    streams = True

    def __init__(self, location: Location) -> None:
        self._location = location
        self._others: list[pa.RecordBatch] = []
        self._labels: dict[str, list[str]] = {}

    def members(self) -> Iterator[Member]:
        """A row without bytes, as of a download that failed, is none."""
        with _open(self._location) as file:
            schema, row = file.schema_arrow, 0
            if (images := _image_column(schema)) is None:
                raise OSError("it has no column of images")
            others = [field.name for field in schema if not is_bulky(field.type)]
            check_count(len(others))
            self._labels, digits = _class_names(schema), len(str(file.metadata.num_rows))
            for batch in file.iter_batches(
                _BATCH_ROWS, columns=[images, *others], use_threads=False
            ):
                self._others.append(batch.select(others))
                keys = batch["key"].to_pylist() if "key" in others else [None] * len(batch)
                for (data, name), key in zip(_contents(batch[images]), keys, strict=True):
                    if data is not None:
                        suffix = f".{images}" if is_image_name(f".{images}") else ""
                        name = name or f"{key or str(row).zfill(digits)}{suffix}"
                        yield Member(name, len(data), None, (row,), partial(bytes, data))
                    row += 1

    def columns(self, rows: Sequence[int]) -> dict[str, pa.Array]:
        """The other columns of rows that `members` has passed."""
        if not rows:
            return {}
        table = pa.Table.from_batches(self._others)
        found = {name: plain(take(table[name], np.array(rows))) for name in table.column_names}
        for name, classes in self._labels.items():
            if name in found and found[name].type == pa.int64():
                codes = integers(found[name])
                names = take(pa.array(classes), np.where(codes < len(classes), codes, -1))
                found.setdefault(f"{name}_name", names)
        return found

    def read(self, spots: Sequence[tuple[int, ...]]) -> Iterator[bytes]:
        return in_background(self._read([row for (row,) in spots]))

    def _read(self, rows: list[int]) -> Iterator[bytes]:
        """A group of rows can only be read from its start, but is left after the last wanted."""
        with _open(self._location) as file:
            sizes = (file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))
            starts, images = list(accumulate(sizes, initial=0)), _image_column(file.schema_arrow)
            group, end, batch = -1, 0, pa.record_batch([])
            for row in rows:
                if (wanted := bisect_right(starts, row) - 1) != group or row < end - len(batch):
                    group, end = wanted, starts[wanted]
                    batches = file.iter_batches(_BATCH_ROWS, [group], [images], use_threads=False)
                while row >= end:
                    end += len(batch := next(batches))
                yield _contents(batch[0].slice(row - end + len(batch), 1))[0][0] or b""


@contextmanager
def _open(location: Location) -> Iterator[Any]:
    """With a buffer, Arrow reads a page at a time, and not a whole group of rows."""
    with open_shard(location, jumping=True) as stream:
        yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)


def _image_column(schema: pa.Schema) -> str | None:
    """One of bytes, or of Hugging Face's records with `bytes`; the likeliest by its name."""

    def holds_bytes(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0 and holds_bytes(kind.field("bytes").type)
        return kind in (pa.binary(), pa.large_binary(), pa.binary_view())

    names: list[str] = [field.name for field in schema if holds_bytes(field.type)]
    return min(names, key=lambda name: name.lower() not in _USUAL_NAMES, default=None)


def _contents(column: pa.Array) -> list[tuple[bytes | None, str | None]]:
    """Each row's bytes, and the name of the file that they came from."""
    return [
        (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)
        for value in column.to_pylist()
    ]


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores classes as numbers, and their names in the file's metadata."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        named = {name: each for name, each in features.items() if "names" in each}
        return {name: list(map(str, each["names"])) for name, each in named.items()}
    return {}

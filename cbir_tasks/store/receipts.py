"""Receipts: finished partitions that no snapshot names yet. Resuming is adopting them."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pydantic import TypeAdapter

from ..files.columns import read_parquet
from ..files.storage import Files, new_name
from ..runtime.threads import prefetch
from .catalog import encode_table
from .manifest import StoredFeature
from .segments import segment_files


@dataclass(frozen=True)
class Receipt:
    name: str
    rows: pa.Table
    """Catalog rows, whose addresses count from 0 in this receipt's own segments."""
    features: dict[str, StoredFeature]
    """One segment for each."""
    origin: str
    """What the rows' paths and reasons depend on, such as the source and the decoder."""

    def chunks(self) -> dict[str, int]:
        """The names and sizes of its segments' chunks."""
        return {
            segment_files(key, segment)[0]: segment.rows * feature.row_bytes
            for key, feature in self.features.items()
            for segment in feature.segments
        }


def write_receipt(
    files: Files, rows: pa.Table, features: dict[str, StoredFeature], origin: str
) -> Receipt:
    """Mark a partition complete. Its segments must have been written."""
    name = f"work/{new_name()}.parquet"
    metadata = {
        "origin": origin,
        "features": TypeAdapter(dict[str, StoredFeature]).dump_json(features),
    }
    files.write({name: encode_table(rows.replace_schema_metadata(metadata))})
    return Receipt(name, rows, features, origin)


def read_receipts(files: Files, names: list[str]) -> list[Receipt]:
    """Those of the named receipts that are still there, with all their segments."""

    def read(name: str) -> Receipt | None:
        with suppress(FileNotFoundError):
            receipt = _decode(name, files.read(name))
            if receipt and all(files.size(n) == size for n, size in receipt.chunks().items()):
                return receipt
        return None

    return list(filter(None, prefetch(read, names, 16, lambda name: 0)))


def work_files(files: Files, suffix: str) -> list[str]:
    ours = re.compile(f"[0-9a-f]{{32}}{re.escape(suffix)}")
    return [f"work/{name}" for name in sorted(filter(ours.fullmatch, files.children("work")))]


def _decode(name: str, data: bytes) -> Receipt | None:
    """None for a damaged receipt, whose partition is then computed again."""
    with suppress(pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        rows = read_parquet(data)
        metadata = rows.schema.metadata
        features = TypeAdapter(dict[str, StoredFeature]).validate_json(metadata[b"features"])
        return Receipt(name, rows.replace_schema_metadata(), features, metadata[b"origin"].decode())
    return None

"""Receipts: finished partitions that no snapshot names yet. Resuming is adopting them."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pydantic import TypeAdapter

from ..prefetch import prefetch
from .catalog import decode_table, encode_table
from .files import Files, new_name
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
    """The source and the decoder's version: what the rows' paths and reasons depend on."""


def write_receipt(
    files: Files, rows: pa.Table, features: dict[str, StoredFeature], origin: str
) -> Receipt:
    """Mark a partition complete. Its segments must have been written."""
    name = f"work/{new_name()}.parquet"
    facts = {
        "origin": origin,
        "features": TypeAdapter(dict[str, StoredFeature]).dump_json(features),
    }
    files.write({name: encode_table(rows.replace_schema_metadata(facts))})
    return Receipt(name, rows, features, origin)


def read_receipts(files: Files, names: list[str]) -> list[Receipt]:
    """Those of the named receipts that are still there, with all their segments."""

    def read(name: str) -> Receipt | None:
        with suppress(FileNotFoundError, ValueError):
            rows = decode_table(files.read(name))
            facts = rows.schema.metadata
            features = TypeAdapter(dict[str, StoredFeature]).validate_json(facts[b"features"])
            if all(
                files.size(segment_files(key, segment)[0]) == segment.rows * feature.row_bytes
                for key, feature in features.items()
                for segment in feature.segments
            ):
                origin = facts[b"origin"].decode()
                return Receipt(name, rows.replace_schema_metadata(), features, origin)
        return None

    return list(filter(None, prefetch(read, names, 16, lambda name: 0)))


def work_files(files: Files, suffix: str) -> list[str]:
    names = sorted(files.children("work"))
    return [f"work/{name}" for name in names if name[32:] == suffix]

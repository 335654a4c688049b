"""The catalog: a row for each listed file, and for each feature a column of addresses."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from ..files.columns import flags, integers, read_parquet
from ..files.storage import Files, new_name
from ..kernels.arrays import Array
from ..sources.source import FILES
from .manifest import Blob, Manifest
from .reading import Reader

USER = "user:"
"""Goes before the names of a user's own columns."""

CATALOG = pa.schema(
    [
        *FILES,
        ("content", pa.binary(16)),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("reason", pa.string()),
        ("retry", pa.bool_()),
    ]
)


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    counted = {f.name: "DELTA_BINARY_PACKED" for f in table.schema if f.type == pa.int64()}
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=False,
        column_encoding=counted,
        write_page_checksum=True,  # A receipt has no other.
    )
    return bytes(sink.getvalue())


def read_catalog(
    reader: Reader, manifest: Manifest, columns: Sequence[str] | None = None
) -> pa.Table:
    if (blob := manifest.catalog) is None:
        return CATALOG.empty_table()
    return read_parquet(reader.read(blob.name, blob.size, blob.checksum), columns)


def user_columns(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.startswith(USER)]


def with_catalog(files: Files, manifest: Manifest, catalog: pa.Table) -> Manifest:
    """Write the catalog, and return the manifest with it and with only what it still needs."""
    wanted = manifest.fingerprints(imported=False) + manifest.fingerprints(imported=True)
    indexed = is_image(catalog)
    paths = xxhash.xxh3_128()
    for buffer in catalog["path"].filter(indexed).combine_chunks().buffers()[1:]:
        paths.update(buffer or b"")
    features = {}
    for key in filter(manifest.features.__contains__, wanted):
        feature, addresses = manifest.features[key], integers(catalog[key])[indexed]
        firsts = [segment.first for segment in feature.segments]
        used = np.bincount(np.searchsorted(firsts, addresses, "right"), minlength=len(firsts) + 1)
        segments = [segment for segment, n in zip(feature.segments, used[1:], strict=True) if n]
        digest = paths.copy()
        digest.update(addresses.data)
        digest.update(repr([(segment.first, segment.checksum) for segment in segments]).encode())
        update = {"segments": segments, "digest": digest.hexdigest()}
        features[key] = feature.model_copy(update=update)

    annotations = user_columns(catalog.column_names)
    name = f"catalogs/{new_name()}.parquet"
    data = encode_table(catalog.select([*CATALOG.names, *wanted, *annotations]))
    files.write({name: data})
    return manifest.model_copy(
        update={
            "catalog": Blob(name=name, size=len(data), checksum=xxhash.xxh3_64_hexdigest(data)),
            "features": features,
            "images": int(indexed.sum()),
            "annotations": [column.removeprefix(USER) for column in annotations],
        }
    )


def is_image(catalog: pa.Table) -> Array:
    """Which rows are indexed images, and not skipped files."""
    return flags(catalog["reason"].is_null())

"""Check a store's files against their sizes and checksums."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import CbirError
from ..files.columns import integers, nullable, put
from ..files.locations import Place
from ..files.storage import Files, open_files
from ..runtime.threads import prefetch
from .catalog import read_catalog, with_catalog
from .commits import commit, existing_manifest, manifest_name, read_manifest, until_committed
from .manifest import Manifest
from .reading import DamagedError, Reader
from .receipts import read_receipts, work_files
from .segments import by_segment, segment_files, zarr_metadata


class _Expected(NamedTuple):
    name: str
    size: int
    checksum: str
    metadata: str = ""
    """For a chunk, the file that describes it to Zarr."""
    shape: tuple[int, ...] = ()


def run_verification(store: Place, repair: bool) -> dict[str, Any]:
    """Read every file of every kept snapshot. The result's `damaged` lists those that are bad.

    With `repair`, commit a snapshot without the damaged segments, which the next index run
    then computes again.
    """
    files = open_files(store)
    latest = existing_manifest(files)
    users: dict[_Expected, list[int]] = defaultdict(list)
    damaged: dict[str, list[int]] = {}
    for event in latest.history:
        try:
            for expected in _expected(read_manifest(files, event.snapshot)):
                users[expected].append(event.snapshot)
        except DamagedError:
            damaged[manifest_name(event.snapshot)] = [event.snapshot]
    faults = prefetch(lambda each: _fault(files, each), users, 8, lambda each: each.size)
    damaged |= {name: users[each] for each, name in zip(users, faults, strict=True) if name}

    # What a compaction has expired meanwhile is not damage.
    kept = {event.snapshot for event in existing_manifest(files).history}
    damaged = {name: sorted(kept & set(numbers)) for name, numbers in damaged.items()}
    damaged = {name: numbers for name, numbers in damaged.items() if numbers}
    number = until_committed(lambda: _drop(files, set(damaged))) if repair else latest.snapshot
    return {
        "snapshot": number,
        "files": len(users),
        "bytes": sum(each.size for each in users),
        "damaged": [{"file": name, "snapshots": numbers} for name, numbers in damaged.items()],
    }


def _expected(manifest: Manifest) -> Iterator[_Expected]:
    if catalog := manifest.catalog:
        yield _Expected(catalog.name, catalog.size, catalog.checksum)
    for key, feature in manifest.features.items():
        for segment in feature.segments:
            chunk, metadata = segment_files(key, segment)
            size, shape = segment.rows * feature.row_bytes, (segment.rows, *feature.shape)
            yield _Expected(chunk, size, segment.checksum, metadata, shape)


def _fault(files: Files, expected: _Expected) -> str:
    """The name of the bad file, if there is one."""
    try:
        Reader(files).read(expected.name, expected.size, expected.checksum)
    except DamagedError:
        return expected.name
    if expected.metadata:
        with suppress(FileNotFoundError, ValueError):
            if json.loads(files.read(expected.metadata)) == zarr_metadata(expected.shape):
                return ""
    return expected.metadata


def _drop(files: Files, damaged: set[str]) -> int:
    manifest = existing_manifest(files)
    if manifest.catalog and manifest.catalog.name in damaged:
        raise CbirError(
            f"The catalog {manifest.catalog.name} is damaged, which cannot be repaired. "
            "`cbir restore` a sound snapshot, or index into a new store."
        )
    # A receipt that outlived its commit would offer the same segment again.
    folders = {name.rpartition("/")[0] for name in damaged}
    for receipt in read_receipts(files, work_files(files, ".parquet")):
        if any(chunk.rpartition("/")[0] in folders for chunk in receipt.chunks()):
            files.delete([receipt.name])
    catalog, dropped = read_catalog(Reader(files), manifest), False
    for key, feature in manifest.features.items():
        addresses = integers(catalog[key])
        for segment, positions in by_segment(feature, addresses):
            if damaged.intersection(segment_files(key, segment)):
                addresses[positions], dropped = -1, True
        catalog = put(catalog, key, nullable(addresses))
    if not dropped:
        return manifest.snapshot
    return commit(files, with_catalog(files, manifest, catalog), "repair").snapshot

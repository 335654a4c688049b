"""Check a store's files against their sizes and checksums."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..files.locations import Place
from ..files.storage import Files, open_files
from ..runtime.threads import prefetch
from .commits import existing_manifest, manifest_name, read_manifest, until_committed
from .manifest import Finish, Manifest
from .reading import DamagedError, Reader
from .repairing import drop_segments
from .segments import segment_files, zarr_metadata


class _Expected(NamedTuple):
    name: str
    size: int
    checksum: str
    metadata: str = ""
    """For a chunk, the file that describes it to Zarr."""
    shape: tuple[int, ...] = ()
    dtype: str = ""
    imported: bool = False

    @property
    def zarr(self) -> dict[str, Any]:
        return zarr_metadata(self.shape, self.dtype)


def run_verification(
    store: Place, repair: bool, drop_imported: bool, finish: Finish
) -> dict[str, Any]:
    """Read every file of every kept snapshot, and if asked, repair what can be."""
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
    bad = {name: each for each, name in zip(users, faults, strict=True) if name}
    damaged |= {name: users[each] for name, each in bad.items()}

    # What a compaction has expired meanwhile is not damage.
    kept = {event.snapshot for event in existing_manifest(files).history}
    damaged = {name: sorted(kept & set(numbers)) for name, numbers in damaged.items()}
    damaged = {name: numbers for name, numbers in damaged.items() if numbers}
    imported = {name for name, each in bad.items() if each.imported and name == each.name}
    rewritten = [name for name in damaged if repair and name in bad and name == bad[name].metadata]
    if repair:
        files.write({n: json.dumps(bad[n].zarr).encode() for n in rewritten})
        lost = damaged.keys() - set(rewritten) - (set() if drop_imported else imported)
        latest = until_committed(lambda: drop_segments(files, lost, finish))
        for name in damaged.keys() & {each.name for each in _expected(latest)}:
            damaged[name] = sorted({*damaged[name], latest.snapshot})
    return {
        "snapshot": latest.snapshot,
        "files": len(users),
        "bytes": sum(each.size for each in users),
        "damaged": [
            {"file": name, "snapshots": numbers, "imported": name in imported}
            for name, numbers in damaged.items()
            if name not in rewritten
        ],
        "rewritten": rewritten,
    }


def _expected(manifest: Manifest) -> Iterator[_Expected]:
    for blob in manifest.blobs():
        yield _Expected(blob.name, blob.size, blob.checksum)
    imported = manifest.fingerprints(imported=True)
    for key, feature in manifest.features.items():
        for segment in feature.segments:
            chunk, metadata = segment_files(key, segment)
            size, shape = segment.rows * feature.row_bytes, (segment.rows, *feature.shape)
            yield _Expected(
                chunk, size, segment.checksum, metadata, shape, feature.dtype, key in imported
            )


def _fault(files: Files, expected: _Expected) -> str:
    """The name of the bad file, if there is one."""
    try:
        Reader(files).read(expected.name, expected.size, expected.checksum)
    except DamagedError:
        return expected.name
    if expected.metadata:
        with suppress(FileNotFoundError, ValueError):
            if json.loads(files.read(expected.metadata)) == expected.zarr:
                return ""
    return expected.metadata

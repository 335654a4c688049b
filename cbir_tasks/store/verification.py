"""Check a store's files against their sizes and checksums."""

from typing import Any

from ..columns import integers, nullable
from ..errors import CbirError
from ..locations import Place
from ..prefetch import prefetch
from .catalog import put, read_catalog, with_catalog
from .commits import commit, manifest_name, read_manifest, until_committed
from .files import Files, open_files
from .reading import DamagedError, Reader
from .segments import by_segment, segment_files
from .snapshot import existing_manifest


def verify(store: Place, *, repair: bool = False) -> dict[str, Any]:
    """Read every file of every kept snapshot. The result's `damaged` lists those that are bad.

    With `repair`, commit a snapshot without the damaged segments, which the next index run
    then computes again.
    """
    files = open_files(store)
    latest = existing_manifest(files)
    expected: dict[str, tuple[int, str]] = {}
    users: dict[str, list[int]] = {}
    metadata: dict[str, str] = {}
    damaged = []
    for event in latest.history:
        try:
            manifest = read_manifest(files, event.snapshot)
        except CbirError:
            damaged.append({"file": manifest_name(event.snapshot), "snapshots": [event.snapshot]})
            continue
        assert manifest.catalog
        own = {manifest.catalog.name: (manifest.catalog.size, manifest.catalog.checksum)}
        for key, feature in manifest.features.items():
            for segment in feature.segments:
                chunk, metadata[chunk] = segment_files(key, segment)
                own[chunk] = segment.rows * feature.row_bytes, segment.checksum
        expected |= own
        for name in own:
            users.setdefault(name, []).append(event.snapshot)

    def fault(name: str) -> str | None:
        try:
            Reader(files).read(name, *expected[name])
        except DamagedError:
            return name
        return metadata[name] if name in metadata and not files.size(metadata[name]) else None

    faults = prefetch(fault, expected, 8, lambda name: expected[name][0])
    bad = {name: found for name, found in zip(expected, faults, strict=True) if found}
    damaged += [{"file": found, "snapshots": users[name]} for name, found in bad.items()]
    return {
        "snapshot": until_committed(lambda: _drop(files, set(bad))) if repair else latest.snapshot,
        "files": len(expected),
        "bytes": sum(size for size, _ in expected.values()),
        "damaged": damaged,
    }


def _drop(files: Files, chunks: set[str]) -> int:
    manifest = existing_manifest(files)
    catalog = before = read_catalog(Reader(files), manifest)
    for key, feature in manifest.features.items():
        addresses = integers(catalog[key])
        for segment, positions in by_segment(feature, addresses):
            if segment_files(key, segment)[0] in chunks:
                addresses[positions] = -1
        catalog = put(catalog, key, nullable(addresses))
    if catalog.equals(before):
        return manifest.snapshot
    return commit(files, with_catalog(files, manifest, catalog), "repair").snapshot

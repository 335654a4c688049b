"""List the changes between two snapshots."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import alike, index_in, put
from ..files.locations import Place
from ..files.paths import first_from, join
from ..files.storage import open_files
from ..store.catalog import Catalog
from ..store.commits import existing_manifest, kept_manifest
from ..store.manifest import Manifest
from ..store.reading import Reader
from .changes import Changes
from .pairing import pair

_COLUMNS = ["path", "size", "modified", "etag", "content", "reason", "retry", "id"]


def list_changes(store: Place, start: int | None, end: int | None) -> pa.Table:
    files = open_files(store)
    latest = existing_manifest(files)
    later = latest if end is None else kept_manifest(files, latest, end)
    if start is None:
        start = _before_last_change(latest, later.snapshot)
    earlier = kept_manifest(files, latest, start) if start else Manifest()

    reader = Reader(files, cache=True)
    first, second = Catalog(reader, earlier), Catalog(reader, later)
    old, new = map(pa.concat_tables, zip(*_differences(first, second), strict=True))
    departed = first.departed(_COLUMNS)
    known = pa.concat_tables([old, departed.filter(pc.is_in(departed["id"], new["id"]))])
    if _share_ids(latest, earlier, later):
        origin = index_in(new["id"], known["id"])
    else:
        origin = pair(new, known, len(old))
    return Changes(new, known, len(old), origin).table()


def _before_last_change(latest: Manifest, end: int) -> int:
    """The snapshot before the last one up to `end` that may have changed images."""
    actions = {event.snapshot: event.action.split()[0] for event in latest.history}
    while end in actions and actions[end] not in ("index", "import", "restore"):
        end -= 1
    if end not in actions or (end > 1 and end - 1 not in actions):
        raise CbirError(
            "The snapshots around the last run have expired, so its changes are no longer known. "
            "Name two that `cbir info` lists, or 0 for none."
        )
    return end - 1


def _share_ids(latest: Manifest, earlier: Manifest, later: Manifest) -> bool:
    """Snapshots of format 1 have no ids, and restoring one gives it new ones."""
    low, high = sorted((earlier.snapshot, later.snapshot))
    between = (event for event in latest.history if low < event.snapshot <= high)
    restored = any(event.action.startswith("restore") for event in between)
    return min(earlier.format, later.format) > 1 and not restored


def _differences(first: Catalog, second: Catalog) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The rows of each that the other does not have alike, a stretch of the second at a time."""
    supply = first.stretches(_COLUMNS)
    ahead = next(supply)
    ends = [*(part.first for part in second.parts[1:]), None]
    for new, end in zip(second.stretches(_COLUMNS), ends, strict=True):
        while end is None or first_from(ahead["path"], end) == len(ahead):
            if (more := next(supply, None)) is None:
                break
            ahead = pa.concat_tables([ahead, more])
        cut = len(ahead) if end is None else first_from(ahead["path"], end)
        old, ahead = ahead[:cut], ahead[cut:]
        before = join(new["path"], old["path"])
        states = [put(rows, "image", rows["reason"].is_null()) for rows in (new, old)]
        same, differs = (
            alike(states[0], states[1], before, ["content", "image"]),
            np.ones(len(old), bool),
        )
        differs[before[same]] = False
        yield old.filter(differs), new.filter(~same)

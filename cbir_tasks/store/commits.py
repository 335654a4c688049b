"""Read manifests, and commit the next one."""

import json
import random
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

import xxhash

from ..errors import CbirError
from ..files.locations import why
from ..files.storage import Files, new_name
from .manifest import FORMAT, Event, Manifest
from .reading import DamagedError, GoneError
from .revising import Revision

MARKER = "cbir-store.txt"
STUB = b'{"expired": true}'
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|lost\+found|@eaDir|\.\w{32}\.draft")


class ConflictError(CbirError):
    """Another writer committed first."""


def manifest_name(snapshot: int) -> str:
    return f"manifests/{snapshot:08}/manifest.json"


def latest_manifest(files: Files) -> Manifest:
    """The newest manifest; for a store that has none yet, an empty one numbered 0."""
    number = latest_number(files)
    while number:
        try:
            return read_manifest(files, number)
        except GoneError:  # A compaction has replaced it since the listing.
            if (newer := latest_number(files)) == number:
                raise
            number = newer
    return Manifest()


def latest_number(files: Files) -> int:
    try:
        names = files.children("manifests")
    except NotADirectoryError:
        raise CbirError(f"{files.location} is a file, not a store.") from None
    except PermissionError as error:
        raise CbirError(f"Cannot open {files.location}: {why(error)}. Check the access.") from None
    return max((int(name) for name in names if re.fullmatch(r"[0-9]{8}", name)), default=0)


def read_manifest(files: Files, snapshot: int) -> Manifest:
    name = manifest_name(snapshot)
    try:
        fields = json.loads(data := files.read(name))
        if fields.get("expired"):
            raise GoneError(f"Snapshot {snapshot} has expired. `cbir info` lists those kept.")
        sealed = fields.pop("checksum", None) is not None
        if sealed and data != _sealed(b"{" + data.partition(b",")[2]):
            raise ValueError
        if fields["format"] > FORMAT:
            raise CbirError(
                f"{files.location} has format {fields['format']}, newer than the format {FORMAT} "
                "that this cbir reads. Upgrade cbir."
            )
        if fields["snapshot"] != snapshot or not (sealed or fields["format"] == 1):
            raise ValueError
        return Manifest.model_validate(fields)
    except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
        remedy = (
            "delete its folder to fall back on the snapshot before"
            if snapshot == latest_number(files)
            else "unpin it and drop it with `cbir compact --keep-days 0`"
        )
        raise DamagedError(
            f"{name} in {files.location} is missing or damaged. Bring it back from a backup, "
            f"or {remedy}."
        ) from None


def _sealed(text: bytes) -> bytes:
    """A JSON object with its own checksum put in as the first field."""
    return b'{"checksum":"%s",%s' % (xxhash.xxh3_64_hexdigest(text).encode(), text[1:])


def check_ours(files: Files) -> None:
    """Refuse a place that holds anything but a store."""
    names = files.children()
    if "work" in names and all(name.endswith(".probe") for name in files.children("work")):
        names.remove("work")  # A first run is probing the place, or was killed at that.
    if MARKER not in names and (others := sorted(n for n in names if not _LITTER.fullmatch(n))):
        raise CbirError(
            f"{files.location} is not a store and holds other files, such as {others[0]!r}. "
            "Give a new or empty folder as STORE."
        )


def mark(files: Files) -> None:
    """Make the place a store, if it can be one. This comes before any other write."""
    files.check_exclusive()
    if files.size(MARKER) is None:
        files.write({MARKER: b"This is a cbir store. `cbir info` describes it.\n"})


def commit(files: Files, manifest: Manifest, action: str) -> Manifest:
    """Commit a changed copy of the latest manifest as the next snapshot, in today's format."""
    if manifest.format < FORMAT:
        manifest = Revision(files, manifest).finish(manifest)
    number, now = manifest.snapshot + 1, datetime.now(UTC)
    # A clock that stands before a snapshot's making is wrong. A later commit will tell the time.
    history = [
        event
        if event.superseded or now < event.created
        else event.model_copy(update={"superseded": now})
        for event in manifest.history
    ]
    history.append(Event(snapshot=number, created=now, action=action, images=manifest.images))
    manifest = manifest.model_copy(
        update={"snapshot": number, "writer": new_name(), "history": history}
    )
    if not files.claim(manifest_name(number), _sealed(manifest.model_dump_json().encode())):
        raise ConflictError(f"Other writers keep changing {files.location}. Run again after them.")
    return manifest


def until_committed[Result](work: Callable[[], Result]) -> Result:
    """Run `work`, which reads the latest manifest and commits, again if it loses a race."""
    gone = ""
    for attempt in range(5):
        try:
            return work()
        except ConflictError:
            time.sleep(random.uniform(0, 0.1 * 2**attempt))
        except GoneError as error:  # A race with a compaction, unless the next try misses it too.
            if str(error) == gone:
                raise
            gone = str(error)
    return work()


def existing_manifest(files: Files) -> Manifest:
    manifest = latest_manifest(files)
    if not manifest.snapshot:
        raise CbirError(f"No store at {files.location}. Make one with `cbir index SOURCE STORE`.")
    return manifest


def kept_manifest(files: Files, latest: Manifest, number: int) -> Manifest:
    if number not in {event.snapshot for event in latest.history}:
        fault = "has expired" if 0 < number < latest.snapshot else "does not exist"
        raise CbirError(f"Snapshot {number} {fault}. `cbir info` lists those that are kept.")
    return latest if number == latest.snapshot else read_manifest(files, number)

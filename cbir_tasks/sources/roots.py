"""The sources that a store remembers, and how those that a user names relate to them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer

from ..errors import CbirError
from ..files.locations import WEB, Location, why
from ..files.names import to_name, to_text
from .filesets import MAGIC, FileSet
from .limits import LIST_SUFFIXES, PARQUET_SUFFIXES, is_shard_name
from .listing import Names

Name = Annotated[str, AfterValidator(to_name), PlainSerializer(to_text)]
"""JSON cannot hold a folder's name that is not UTF-8."""
Kind = Literal["folder", "shards", "list"]
_RANGE = re.compile(r"\{\d+\.\.\d+\}")
BESIDE_BARE = "@"
"""Starts the name of a source that joins one without a name, so that it is none of its folders."""


class Root(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    place: Name
    """The path or the URL, without credentials."""
    kind: Kind = "folder"
    pattern: Name = ""
    """The end of `place` that is a pattern."""
    name: str = ""
    """The folder that its images are in among the store's paths. One source may have none."""
    shards: dict[str, str] = {}
    """By name, the version of each shard that has been gone through to its end."""

    @property
    def files(self) -> FileSet:
        return FileSet(Location(self.place), self.pattern)

    def prefixes(self) -> dict[str, str]:
        """What a user may type in front of its images' paths, with what the store has there."""
        base = self.files.folder if self.kind == "list" else self.files.base
        folder, stored = to_text(base.plain.rstrip("/")), self.name and f"{self.name}/"
        typed = [f"{folder}/", f"{folder.rpartition('/')[2]}/"]
        return dict.fromkeys(typed + ["/", *WEB] * (self.kind == "list"), stored)


Named = dict[str, Location]
"""The sources that a run was given, by their roots' names and with any credentials."""


def settle_roots(
    known: Sequence[Root], given: Sequence[Location], dropped: Sequence[Location], relocate: bool
) -> tuple[list[Root], Named]:
    """The roots that a store is to have after a run on the `given` places."""
    roots = {_identity(Location(root.place)): root for root in known}
    for place in dropped:
        if roots.pop(_identity(place), None) is None:
            raise CbirError(f"{place} is no source of the store, which has {listed(known)}.")
    places = {_identity(place): place for place in given}
    if both := places.keys() & map(_identity, dropped):
        raise CbirError(f"{places[min(both)]} is both given and dropped.")
    new, others = (
        [key for key in a if key not in b] for a, b in ((places, roots), (roots, places))
    )
    if new and others and relocate:
        if len(new) != len(others):
            raise CbirError(
                f"It is not clear which source has moved. Give all of them, in the order of "
                f"{listed(known)}."
            )
        moves = dict(zip(others, new, strict=True))
        roots, new = {moves.get(key, key): root for key, root in roots.items()}, []
    elif new and others and len(new) == len(places):
        first, place = roots[others[0]].place, places[new[0]]
        raise CbirError(
            f"The store's source is {listed(known)}, not {place}. To add it, give both: "
            f"cbir index {shlex.quote(first)} {shlex.quote(str(place))} STORE\n"
            "If instead the images have moved there, add --relocate."
        )
    names, bare = (
        Names(root.name for root in roots.values()),
        any(not r.name for r in roots.values()),
    )
    for key, place in places.items():
        if key in new:
            root = _examined(place)
            name = (
                ""
                if len(places) == 1 and not roots
                else names.claim(BESIDE_BARE * bare + _name(root))
            )
            roots[key] = root.model_copy(update={"name": name})
        elif str(place) != roots[key].place:
            kept = roots[key].model_dump(include={"name", "shards"})
            roots[key] = _examined(place).model_copy(update=kept)
    return list(roots.values()), {roots[key].name: place for key, place in places.items()}


def _identity(place: Location) -> str:
    """Equal for two spellings of a place, and for a pattern whose range has grown."""
    return _RANGE.sub("{}", os.path.realpath(place.url) if place.is_local else place.plain)


def listed(roots: Sequence[Root]) -> str:
    return ", ".join(root.place for root in roots[:3]) + ", ..." * (len(roots) > 3)


def _name(root: Root) -> str:
    return to_text(root.files.base.plain.rstrip("/").rpartition("/")[2]) or "images"


def _examined(place: Location) -> Root:
    """A place as what it is. One that exists is never read as a pattern."""
    text = place.plain
    is_file_name = is_shard_name(text) or text.lower().endswith(LIST_SUFFIXES)
    if not (is_file_name or MAGIC.search(text)) or "::" in text or _kind_at(place) == "directory":
        if place.is_local and Path(place.url).is_file():
            raise _no_source(place)
        return _root(place)
    pattern = "" if _kind_at(place) else _pattern(place)
    files = FileSet(place, pattern)
    names = [each.name for each in files.find()[0]]
    for name in names:
        file = files.base.child(to_name(name)) if name else place
        if file.plain.lower().endswith(PARQUET_SUFFIXES):
            return _root(place, _parquet_kind(file), pattern)
        if is_shard_name(file.plain):
            return _root(place, "shards", pattern)
    if not any((name or text).lower().endswith(LIST_SUFFIXES) for name in names):
        raise _no_source(place)
    return _root(place, "list", pattern)


def _root(place: Location, kind: Kind = "folder", pattern: str = "") -> Root:
    return Root(place=to_text(str(place)), kind=kind, pattern=to_text(pattern))


def _kind_at(place: Location) -> str | None:
    """ "file" or "directory", or None if nothing is there."""
    if place.plain.startswith(WEB):  # A server answers for anything.
        return None if MAGIC.search(place.plain) else "file"
    try:
        with place.access() as fs:
            return str(fs.info(place.path())["type"])
    except FileNotFoundError, NotADirectoryError:
        return None
    except PermissionError as error:
        raise CbirError(f"Cannot list {place}: {why(error)}. Check the access to it.") from None


def _pattern(place: Location) -> str:
    """The end of a place, from its first part that is a pattern and is not there as it is."""
    parts = place.plain.split("/")
    for number, part in enumerate(parts):
        tail, rest = "/".join(parts[number:]), "/".join(parts[number + 1 :])
        if MAGIC.search(part) and not (rest and _kind_at(place.without(rest))):
            return tail
    return ""


def _parquet_kind(file: Location) -> Kind:
    from .shards.parquet import holds_images

    try:
        with file.faults():
            return "shards" if holds_images(file) else "list"
    except OSError as error:
        raise CbirError(f"Cannot read {file}: {why(error)}.") from None


def _no_source(place: Location) -> CbirError:
    return CbirError(
        f"The source {place} is not a folder, a shard (.tar, .zip, .parquet) or a list (.csv, "
        ".txt, .parquet). To index only some images, give their folder and --include."
    )

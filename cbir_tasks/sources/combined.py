"""All of a store's sources as one. Each has its own folder among the store's paths."""

import errno
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import Column, index_in, integers, put, strings, whole
from ..files.locations import Location
from ..files.paths import under
from ..kernels.arrays import Array
from .filesets import FileSet
from .listing import Listing, Shard
from .lists.downloads import Downloads
from .roots import Named, Root, listed
from .source import Patterns, Source, Wanted
from .trees import open_tree

if TYPE_CHECKING:
    from .shards.scan import Scan


class Sources:
    """It does what a `Source` does, for the paths of a store. It travels to workers."""

    def __init__(
        self,
        roots: Sequence[Root],
        named: Named | None = None,
        downloads: Downloads | None = None,
        dropped: Sequence[str] = (),
    ) -> None:
        """Only the `named` roots are listed. Any root can be read. `dropped` names former ones."""
        self._dropped = list(dropped)
        self.named, self._downloads = named or {}, downloads or Downloads()
        self.roots = {root.name: root.model_copy(update={"shards": {}}) for root in roots}
        self._opened: dict[str, Source] = {}

    def __str__(self) -> str:
        return listed([self.roots[name] for name in self.named or self.roots])

    @property
    def latency(self) -> float:
        return max(self._source(name).latency for name in self.named)

    @property
    def are_trees(self) -> bool:
        """Whether a path alone tells where its file lies."""
        return all(root.kind == "folder" for root in self.roots.values())

    def list(self, patterns: Patterns) -> Listing:
        """The patterns apply to the paths within each source."""
        listing = Listing()
        for name in self.named:
            own = self._source(name).list(patterns)
            for run in own.runs:
                if name:
                    lead = pa.scalar(f"{name}/", pa.large_string())
                    glue = pa.scalar("", pa.large_string())
                    run = put(run, "path", pc.binary_join_element_wise(lead, run["path"], glue))
                listing.runs.append(run)
            listing.unlisted |= {_joined(name, path): why for path, why in own.unlisted.items()}
            listing.shards += own.shards
            listing.passed_over += own.passed_over
            if not name:
                self._refuse_clashes(own)
        if others := [number for number, name in enumerate(self.roots) if name not in self.named]:
            listing.unvisited = lambda paths: np.isin(self.owners(paths), others)
        return listing

    def scan(self, shard: Shard, patterns: Patterns) -> Scan:
        from .shards.source import Shards

        source = self._source(shard.root)
        assert isinstance(source, Shards)
        return source.scan(shard, patterns)

    def owners(self, paths: Column) -> Array:
        """For each path, the number of its root, or -1 if that was dropped."""
        names = list(self.roots)
        bare = names.index("") if "" in names else -1
        if names == [""] and not self._dropped:
            return np.zeros(len(paths), np.int8)
        tops = pc.list_element(pc.split_pattern(paths, "/", max_splits=1), 0).cast(pa.string())
        numbers = index_in(tops, strings([*names, *self._dropped]))
        return np.where(numbers < 0, bare, np.where(numbers < len(names), numbers, -1))

    def locate(self, files: pa.Table) -> Sequence[Wanted]:
        """What reading these rows of a listing or of a catalog takes."""
        paths, sizes = files["path"].to_pylist(), np.maximum(integers(files["size"]), 0).tolist()
        if self.are_trees:
            return list(map(Wanted, paths, sizes, strict=True))
        return list(map(self.wanted, paths, sizes, files["etag"].to_pylist(), strict=True))

    def wanted(self, path: str, size: int, etag: str | None) -> Wanted:
        source, inside = self._split(path)
        return Wanted(path, size, source.address(inside, etag))

    def read(self, file: Wanted) -> bytes:
        source, inside = self._split(file.path)
        return source.read(file._replace(path=inside))

    def read_each(self, files: Sequence[Wanted]) -> Iterator[bytes | OSError]:
        split = ((*self._split(file.path), file) for file in files)
        for source, run in groupby(split, lambda each: each[0]):
            yield from source.read_each([file._replace(path=inside) for _, inside, file in run])

    def in_order(self, files: pa.Table, rows: Array) -> Array:
        """These rows of a listing, in the order in which they are best read."""
        if self.are_trees:
            return rows
        owners = self.owners(files["path"].take(rows))
        order = np.argsort(owners, kind="stable")
        numbers, starts = np.unique(owners[order], return_index=True)
        parts, names = np.split(rows[order], starts[1:]), list(self.roots)
        for place, number in enumerate(numbers):
            own = files.select(["path", "etag"]).take(parts[place])
            if (keys := self._source(names[number]).sort_keys(own)) is not None:
                parts[place] = parts[place][integers(pc.sort_indices(whole(keys)))]
        return np.concatenate(parts)

    def shared_among(self, processes: int) -> Self:
        shared = copy(self)
        shared._opened, shared._downloads = {}, self._downloads.shared_among(processes)
        return shared

    def full_path(self, path: str, etag: str | None) -> str:
        source, inside = self._split(path)
        return source.full_path(inside, etag)

    def own_file(self, path: str, etag: str | None) -> tuple[str, bool] | None:
        source, inside = self._split(path)
        return source.own_file(inside, etag)

    def _split(self, path: str) -> tuple[Source, str]:
        """A path's source, and the path within that."""
        name, _, inside = path.partition("/")
        if name and name in self.roots:
            return self._source(name), inside
        if "" not in self.roots:
            raise FileNotFoundError(errno.ENOENT, "it is of no source of the store")
        return self._source(""), path

    def _source(self, name: str) -> Source:
        if name not in self._opened:
            root = self.roots[name]
            place = self.named.get(name) or Location(root.place)
            self._opened.setdefault(name, _open(root, place, self._downloads))
        return self._opened[name]

    def _refuse_clashes(self, bare: Listing) -> None:
        for name in filter(None, self.roots):
            spans = (under(run["path"], name) for run in bare.runs)
            if any(span.start < span.stop for span in spans):
                raise CbirError(
                    f"{self.roots[''].place} has a folder {name}, which is the store's name for "
                    f"{self.roots[name].place}. Rename that folder, or --exclude it."
                )


def _open(root: Root, place: Location, downloads: Downloads) -> Source:
    if root.kind == "folder":
        return open_tree(place)
    from .lists.source import Lists
    from .shards.source import Shards

    files = FileSet(place, root.pattern, root.name)
    return Shards(files) if root.kind == "shards" else Lists(files, downloads)


def _joined(name: str, path: str) -> str:
    return "/".join(filter(None, [name, path]))

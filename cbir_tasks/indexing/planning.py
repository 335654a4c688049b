"""Work out the next catalog from a listing, the last catalog, and finished partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import flags, integers, nullable, pick, put
from ..files.paths import first_from, under
from ..kernels.arrays import Array
from ..sources.source import FILES, Listing
from ..store.catalog import CATALOG, is_image

_STRETCH = 2**15


@dataclass
class Plan:
    """What is known before reading any file. Tables have an address column for each feature."""

    listing: Listing
    old: pa.Table
    adopted: pa.Table
    """Rows of earlier runs' receipts. Their features are good for any file of that content."""
    trusted: Array
    """Which adopted rows also tell what lies at their path."""
    computed: Sequence[str]
    """Fingerprints of the features that every image must have."""
    imported: Sequence[str] = ()
    rehash: bool = False
    retry_skipped: bool = False
    files: pa.Table = field(init=False)
    """The listed files, and those that unlisted folders held."""
    listed: Array = field(init=False)
    before: Array = field(init=False)
    """For each file, the old row at its path, or -1."""

    def __post_init__(self) -> None:
        self.files = self.listing.files
        self.listed = np.ones(len(self.files), bool)
        if self.listing.unlisted:
            held = self.old.select(FILES.names).filter(self._under_unlisted())
            both = pa.concat_tables([self.files, held])
            order = pc.sort_indices(both["path"])
            self.files, self.listed = both.take(order), integers(order) < len(self.files)
        self.before = _join(self.files["path"], self.old["path"])

    def draft(self, fresh: pa.Table | None = None) -> "Draft":
        """The catalog as far as it is known, given this run's receipts."""
        fresh = self.adopted.slice(0, 0) if fresh is None else fresh
        # Each file takes its values from one row of the pool: fresh, old or adopted, in that order.
        pool = pa.concat_tables([self.old, self.adopted, fresh], promote_options="default")
        skipped, retry = ~is_image(pool), flags(pool["retry"])
        doubted = skipped if self.retry_skipped else retry
        chosen = np.full(len(self.files), -1)
        if not self.rehash:
            adopted = positions(self.files["path"], self.adopted["path"])
            adopted = np.where(pick(self.trusted, adopted, False), adopted + len(self.old), -1)
            for rows in (adopted, self.before):
                usable = self._same_stamp(pool, rows) & ~pick(doubted, rows, False)
                chosen = np.where(usable, rows, chosen)
        read = positions(self.files["path"], fresh["path"])
        chosen = np.where(read >= 0, read + len(pool) - len(fresh), chosen)
        if self.rehash and len(fresh):  # A confirmed row stays as it is, addresses included.
            now, then = (pool["content"].take(nullable(rows)) for rows in (chosen, self.before))
            confirmed = flags(pc.equal(now, then)) & self._same_stamp(pool, self.before)
            chosen = np.where(confirmed, self.before, chosen)
        stale = pick(retry, chosen, False) & pick(~skipped, self.before, False)
        chosen = np.where(stale | ~self.listed, self.before, chosen)

        pool = _fill_by_content(pool.drop_columns("path"), ["width", "height", *self.computed])
        lacking = pick(_gaps(pool, self.computed) & ~skipped, chosen, True)
        pool = pool.select([*CATALOG.names[1:], *self.computed, *self.imported])
        pending = np.flatnonzero(lacking & self.listed)
        failed = pick(retry, chosen, False) | stale
        return Draft(self.files["path"], pool, chosen, pending, stale, failed)

    def known(self, pending: Array) -> tuple[Array, Array]:
        """Contents that a pending file may have, sorted, and which features each has."""
        pool = pa.concat_tables([self.old, self.adopted], promote_options="default")
        pool = pool.select(["size", "content", *self.computed])
        sizes = pc.unique(self.files["size"].take(pending))
        pool = pool.filter(pc.and_(pc.is_in(pool["size"], sizes), pool["content"].is_valid()))
        contents, index = np.unique(_as_bytes(pool["content"]), return_inverse=True)
        has = np.zeros((len(contents), len(self.computed)), bool)
        for column, name in enumerate(self.computed):
            has[index[flags(pool[name].is_valid())], column] = True
        return contents, has

    def _same_stamp(self, pool: pa.Table, rows: Array) -> Array:
        same: Array = rows >= 0
        if same.any():
            for name in ("size", "modified", "etag"):
                now, then = self.files[name], pool[name].take(nullable(rows))
                same &= flags(pc.equal(now, then)) | flags(pc.and_(now.is_null(), then.is_null()))
            # A file that could not be examined has no stamp to go by.
            same &= flags(pc.or_(self.files["size"].is_valid(), self.files["etag"].is_valid()))
        return same

    def _under_unlisted(self) -> Array:
        held, paths = np.zeros(len(self.old), bool), self.old["path"]
        for folder in self.listing.unlisted:
            held[under(paths, folder)] = True
        return held & (_join(paths, self.listing.files["path"]) < 0)


@dataclass(frozen=True)
class Draft:
    paths: pa.ChunkedArray
    pool: pa.Table
    chosen: Array
    """For each file, the row of the pool that has its values, or -1."""
    pending: Array
    """Rows whose files must still be read."""
    stale: Array
    """Which files could not be read and keep their old features."""
    failed: Array
    """Which files could not be read."""

    @cached_property
    def catalog(self) -> pa.Table:
        same = np.array_equal(self.chosen, np.arange(len(self.pool)))
        rows = self.pool if same else self.pool.take(nullable(self.chosen))
        return rows.add_column(0, "path", self.paths)


def _join(paths: pa.ChunkedArray, among: pa.ChunkedArray) -> Array:
    """`positions` for two ascending columns, a stretch at a time so that little is hashed."""
    found = np.empty(len(paths), np.int64)
    for start in range(0, len(paths), _STRETCH):
        ours = paths[start : start + _STRETCH]
        first, last = (first_from(among, ours[end].as_py()) for end in (0, -1))
        places = positions(ours, among[first : last + 1])
        found[start : start + _STRETCH] = np.where(places < 0, -1, places + first)
    return found


def positions(values: pa.ChunkedArray, among: pa.ChunkedArray) -> Array:
    """Where each value is found, or -1. Only the shorter column is hashed."""
    if values.equals(among):
        return np.arange(len(values))
    if len(among) <= len(values):
        return integers(pc.index_in(values, among))
    reverse = integers(pc.index_in(among, values))
    found = np.full(len(values), -1)
    found[reverse[reverse >= 0]] = np.flatnonzero(reverse >= 0)
    return found


def _gaps(table: pa.Table, names: Sequence[str]) -> Array:
    """Which rows lack a value in any of these columns."""
    gaps = np.zeros(len(table), bool)
    for name in names:
        if table[name].null_count:
            gaps |= flags(table[name].is_null())
    return gaps


def _fill_by_content(pool: pa.Table, names: Sequence[str]) -> pa.Table:
    """Fill gaps in columns that depend on content alone from any row of the same content."""
    rows = np.flatnonzero(_gaps(pool, names) & flags(pool["content"].is_valid()))
    if not len(rows):
        return pool
    wanted = pool["content"].take(rows).combine_chunks().dictionary_encode()
    donors = integers(pc.index_in(pool["content"], wanted.dictionary))
    for name in names:
        values = integers(pool[name])
        best = np.full(len(wanted.dictionary), -1)
        good = (donors >= 0) & (values >= 0)
        best[donors[good]] = values[good]
        values[rows] = np.where(values[rows] >= 0, values[rows], best[integers(wanted.indices)])
        pool = put(pool, name, nullable(values).cast(pool[name].type))
    return pool


def _as_bytes(contents: pa.ChunkedArray) -> Array:
    flat = contents.combine_chunks()
    return np.frombuffer(flat.buffers()[1] or b"", "V16", len(flat), 16 * flat.offset)

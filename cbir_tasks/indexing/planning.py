"""Work out the next catalog from a listing, the last catalog, and finished partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..columns import flags, integers, nullable
from ..images.listing import FILES, Listing
from ..store.catalog import CATALOG, put, under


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
        self.before = positions(self.files["path"], self.old["path"])

    def draft(self, fresh: pa.Table | None = None) -> "Draft":
        """The catalog as far as it is known, given this run's receipts."""
        fresh = self.adopted.slice(0, 0) if fresh is None else fresh
        # Each file takes its facts from one row of the pool: fresh, old or adopted, in that order.
        pool = pa.concat_tables([self.old, self.adopted, fresh], promote_options="default")
        skipped = _pad(flags(pool["reason"].is_valid()), False)
        retry = _pad(flags(pool["retry"]), False)
        doubted = skipped if self.retry_skipped else retry
        chosen = np.full(len(self.files), -1)
        if not self.rehash:
            adopted = positions(self.files["path"], self.adopted["path"])
            adopted = np.where(_pad(self.trusted, False)[adopted], adopted + len(self.old), -1)
            for rows in (adopted, self.before):
                chosen = np.where(self._same_stamp(pool, rows) & ~doubted[rows], rows, chosen)
        read = positions(self.files["path"], fresh["path"])
        chosen = np.where(read >= 0, read + len(pool) - len(fresh), chosen)
        if self.rehash and len(fresh):  # A confirmed row stays as it is, addresses included.
            now, then = (pool["content"].take(nullable(rows)) for rows in (chosen, self.before))
            confirmed = flags(pc.equal(now, then)) & self._same_stamp(pool, self.before)
            chosen = np.where(confirmed, self.before, chosen)
        stale = retry[chosen] & (self.before >= 0) & ~skipped[self.before]
        chosen = np.where(stale | ~self.listed, self.before, chosen)

        if np.array_equal(chosen, np.arange(len(self.old))):
            catalog = pool.slice(0, len(chosen))
        else:
            catalog = pool.drop_columns("path").take(nullable(chosen))
        catalog = put(catalog, "path", self.files["path"])
        catalog = _fill_by_content(catalog, pool, ["width", "height", *self.computed])
        incomplete = chosen < 0
        for name in self.computed:
            if catalog[name].null_count:
                incomplete |= flags(catalog[name].is_null()) & ~skipped[chosen]
        catalog = catalog.select([*CATALOG.names, *self.computed, *self.imported])
        return Draft(
            catalog, np.flatnonzero(incomplete & self.listed), stale, retry[chosen] | stale
        )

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
        return held & (positions(paths, self.listing.files["path"]) < 0)


@dataclass(frozen=True)
class Draft:
    catalog: pa.Table
    pending: Array
    """Rows whose files must still be read."""
    stale: Array
    """Which files could not be read and keep their old features."""
    failed: Array
    """Which files could not be read."""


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


def _fill_by_content(catalog: pa.Table, pool: pa.Table, names: Sequence[str]) -> pa.Table:
    """Fill gaps in columns that depend on content alone from any row of the same content."""
    gaps = np.zeros(len(catalog), bool)
    for name in names:
        if catalog[name].null_count:
            gaps |= flags(catalog[name].is_null())
    rows = np.flatnonzero(gaps & flags(catalog["content"].is_valid()))
    if not len(rows):
        return catalog
    wanted = catalog["content"].take(rows).combine_chunks().dictionary_encode()
    donors = integers(pc.index_in(pool["content"], wanted.dictionary))
    for name in names:
        offered, values = integers(pool[name]), integers(catalog[name])
        best = np.full(len(wanted.dictionary), -1)
        good = (donors >= 0) & (offered >= 0)
        best[donors[good]] = offered[good]
        values[rows] = np.where(values[rows] >= 0, values[rows], best[integers(wanted.indices)])
        catalog = put(catalog, name, nullable(values).cast(catalog[name].type))
    return catalog


def _pad(values: Array, last: object) -> Array:
    """With one more value, which the row number -1 then finds."""
    return np.append(values, np.array(last, values.dtype))


def _as_bytes(contents: pa.ChunkedArray) -> Array:
    flat = contents.combine_chunks()
    return np.frombuffer(flat.buffers()[1] or b"", "V16", len(flat), 16 * flat.offset)

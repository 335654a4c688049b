"""Work out what each surveyed file holds, from the catalog and from finished partitions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import conform, flags, gaps, index_in, integers, nullable, pick, positions, put
from ..files.paths import join
from ..kernels.arrays import Array
from ..once import cached_property
from ..sources.columns import source_columns
from ..store.catalog import CATALOG, PICTURE, is_current, is_image
from .surveying import Demands, Survey, same_stamp
from .task import Known


@dataclass(frozen=True)
class Draft:
    files: pa.Table
    pool: pa.Table
    chosen: Array
    """For each file, the row of the pool that has its values, or -1."""
    pending: Array
    """The files that must still be read."""

    def rows(self) -> pa.Table:
        """What reading each file told, with the addresses of its features and its columns."""
        rows = self.pool.take(nullable(self.chosen)).add_column(0, "path", self.files["path"])
        for name in source_columns(self.files.column_names):
            rows = rows.append_column(name, self.files[name])
        return rows


@dataclass(frozen=True)
class Plan:
    """What is known before reading any file. Tables have an address column for each feature."""

    survey: Survey
    demands: Demands
    adopted: pa.Table
    """Rows of earlier runs' receipts. Their features are good for any file of that content."""
    trusted: Array
    """Which adopted rows also tell what lies at their path."""

    @cached_property
    def before(self) -> Array:
        """For each file, the old row at its path, or -1."""
        return join(self.survey.files["path"], self.survey.old["path"])

    def draft(self, fresh: pa.Table | None = None) -> Draft:
        """The files' rows as far as they are known, given this run's receipts."""
        files, old, demands = self.survey.files, self.survey.old, self.demands
        fresh = self.adopted[:0] if fresh is None else fresh
        # Each file takes its values from one row of the pool: fresh, old or adopted, in that order.
        pool = self._pool(fresh)
        adopted = positions(files["path"], self.adopted["path"])
        adopted = np.where(pick(self.trusted, adopted, False), adopted + len(old), -1)
        chosen = np.full(len(files), -1)
        for rows in (adopted, self.before):
            chosen = np.where(demands.trusts(files, pool, rows), rows, chosen)
        read = positions(files["path"], fresh["path"])
        chosen = np.where(read >= 0, read + len(pool) - len(fresh), chosen)
        if demands.rehash and len(fresh):  # A confirmed row stays as it is, addresses included.
            now, then = (pool["content"].take(nullable(rows)) for rows in (chosen, self.before))
            confirmed = flags(pc.equal(now, then)) & same_stamp(files, pool, self.before)
            confirmed &= pick(is_current(pool), self.before, False)
            chosen = np.where(confirmed, self.before, chosen)
        # What today's decoder made of a content goes before what an earlier one did.
        current = is_current(pool)
        donors = pool if current.all() else pool.take(np.argsort(~current, kind="stable"))
        pool = fill_by_content(pool, donors, PICTURE.names, together=True)
        pool = fill_by_content(pool, donors, demands.computed)
        pending = np.flatnonzero(pick(demands.lacking(pool), chosen, True))
        return Draft(files, pool, chosen, pending)

    def known(self, pending: Array) -> Known:
        """Contents that a pending file may have."""
        pool, sizes = self._pool(self.adopted[:0]), self.survey.files["size"].take(pending)
        alike = flags(pc.is_in(pool["size"], pc.unique(sizes)))
        own = self.before[pending]
        alike[own[own >= 0]] = True  # A URL is listed without a size.
        names = ["content", "width", "decoder", *self.demands.computed]
        return Known.of(pool.select(names).filter(alike), self.demands.computed)

    def vanished(self) -> Array:
        """The old images whose paths are gone."""
        gone = is_image(self.survey.old)
        gone[self.before[self.before >= 0]] = False
        return np.flatnonzero(gone)

    def surely_removed(self) -> pa.ChunkedArray:
        """The vanished images that cannot have moved, since no file to be read has their size."""
        files, old = self.survey.files, self.survey.old
        gone = old.select(["path", "size"]).take(self.vanished())
        if not len(gone):
            return gone["path"]
        unread = files.select(["size", "etag"]).filter(
            ~self.demands.trusts(files, old, self.before)
        )
        any_size = pc.any(pc.and_(unread["size"].is_null(), unread["etag"].is_valid())).as_py()
        may_move = flags(pc.is_in(gone["size"], unread["size"].drop_null())) | bool(any_size)
        return gone["path"].filter(~may_move)

    def _pool(self, fresh: pa.Table) -> pa.Table:
        old = self.survey.old
        # What a damaged file once held is not what it holds.
        old = put(old, "content", pc.if_else(is_image(old), old["content"], None))
        addresses = [(key, pa.int64()) for key in self.demands.computed]
        schema = pa.schema([*CATALOG.remove(0), *addresses])
        tables = old, self.adopted, self.survey.donors, fresh
        return pa.concat_tables(conform(table, schema) for table in tables)


def fill_by_content(
    table: pa.Table, donors: pa.Table, names: Sequence[str], together: bool = False
) -> pa.Table:
    """Fill gaps in columns that depend on content alone from the first donor that has a value.

    Columns that go `together` are filled where the first of them has a gap, from one donor.
    """
    groups = [names] if together else [[name] for name in names]
    leaders = [group[0] for group in groups]
    rows = np.flatnonzero(gaps(table, leaders) & flags(table["content"].is_valid()))
    if not len(rows):
        return table
    wanted = table["content"].take(rows).combine_chunks().dictionary_encode()
    offered = index_in(donors["content"], wanted.dictionary)
    for group in groups:
        best = np.full(len(wanted.dictionary), -1)
        good = np.flatnonzero((offered >= 0) & ~gaps(donors, group[:1]))
        contents, firsts = np.unique(offered[good], return_index=True)
        best[contents] = good[firsts]
        chosen = np.full(len(table), -1)
        chosen[rows] = np.where(gaps(table, group[:1])[rows], best[integers(wanted.indices)], -1)
        for name in group:
            table = put(table, name, pc.coalesce(table[name], donors[name].take(nullable(chosen))))
    return table

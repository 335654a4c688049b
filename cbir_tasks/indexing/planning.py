"""Work out what each surveyed file holds, from the catalog and from finished partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import conform, flags, gaps, index_in, integers, nullable, pick, positions, put
from ..files.paths import join
from ..kernels.arrays import Array
from ..store.catalog import CATALOG, is_image
from .surveying import Demands, Survey, same_stamp


@dataclass(frozen=True)
class Draft:
    paths: pa.ChunkedArray
    pool: pa.Table
    chosen: Array
    """For each file, the row of the pool that has its values, or -1."""
    pending: Array
    """The files that must still be read."""

    def rows(self) -> pa.Table:
        """What reading each file told, with the addresses of its features."""
        return self.pool.take(nullable(self.chosen)).add_column(0, "path", self.paths)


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
            chosen = np.where(confirmed, self.before, chosen)
        pool = fill_by_content(pool, pool, ["width", "height", *demands.computed])
        pending = np.flatnonzero(pick(demands.lacking(pool), chosen, True))
        return Draft(files["path"], pool, chosen, pending)

    def known(self, pending: Array) -> tuple[Array, Array]:
        """Contents that a pending file may have, sorted, and which features each has."""
        computed = self.demands.computed
        pool = self._pool(self.adopted[:0]).select(["size", "content", *computed])
        sizes = pc.unique(self.survey.files["size"].take(pending))
        pool = pool.filter(pc.and_(pc.is_in(pool["size"], sizes), pool["content"].is_valid()))
        contents, index = np.unique(_as_bytes(pool["content"]), return_inverse=True)
        has = np.zeros((len(contents), len(computed)), bool)
        for column, name in enumerate(computed):
            has[index[flags(pool[name].is_valid())], column] = True
        return contents, has

    def vanished(self) -> Array:
        """The old images whose paths are gone."""
        gone = is_image(self.survey.old)
        gone[self.before[self.before >= 0]] = False
        return np.flatnonzero(gone)

    def surely_removed(self) -> int:
        """How many vanished images cannot have moved, since no file to be read has their size."""
        if not len(gone := self.vanished()):
            return 0
        files, old = self.survey.files, self.survey.old
        sizes = files["size"].filter(~self.demands.trusts(files, old, self.before)).drop_null()
        return int(np.sum(~flags(pc.is_in(old["size"].take(gone), sizes))))

    def _pool(self, fresh: pa.Table) -> pa.Table:
        old = self.survey.old
        # What a damaged file once held is not what it holds.
        old = put(old, "content", pc.if_else(is_image(old), old["content"], None))
        addresses = [(key, pa.int64()) for key in self.demands.computed]
        schema = pa.schema([*CATALOG.remove(0), *addresses])
        tables = old, self.adopted, self.survey.donors, fresh
        return pa.concat_tables(conform(table, schema) for table in tables)


def fill_by_content(table: pa.Table, donors: pa.Table, names: Sequence[str]) -> pa.Table:
    """Fill gaps in columns that depend on content alone from the first donor that has a value."""
    rows = np.flatnonzero(gaps(table, names) & flags(table["content"].is_valid()))
    if not len(rows):
        return table
    wanted = table["content"].take(rows).combine_chunks().dictionary_encode()
    offered = index_in(donors["content"], wanted.dictionary)
    for name in names:
        values, theirs = integers(table[name]), integers(donors[name])
        best = np.full(len(wanted.dictionary), -1)
        good = np.flatnonzero((offered >= 0) & (theirs >= 0))
        contents, firsts = np.unique(offered[good], return_index=True)
        best[contents] = theirs[good[firsts]]
        values[rows] = np.where(values[rows] >= 0, values[rows], best[integers(wanted.indices)])
        table = put(table, name, nullable(values).cast(table[name].type))
    return table


def _as_bytes(contents: pa.ChunkedArray) -> Array:
    flat = contents.combine_chunks()
    return np.frombuffer(flat.buffers()[1] or b"", "V16", len(flat), 16 * flat.offset)

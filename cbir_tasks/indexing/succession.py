"""Carry ids, annotations and imported vectors from the rows that were to the rows that will be."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import alike, conform, flags, gaps, integers, nullable, pick, put
from ..files.paths import join
from ..kernels.arrays import Array
from ..store.catalog import is_current, is_image, user_columns
from ..store.revising import Revision
from .changes import Changes
from .pairing import pair
from .planning import fill_by_content

_REMEMBERED = "path", "size", "modified", "content", "decoder", "id", "version"


class Succession:
    """How the catalog's `old` rows become those of the files that were `seen`.

    `donors` may lend imported vectors to files of their content. `computed` are the fingerprints of
    the other features. Nothing is written until `apply`.
    """

    def __init__(
        self,
        revision: Revision,
        old: pa.Table,
        seen: pa.Table,
        imported: Sequence[str],
        donors: pa.Table | None = None,
        computed: Sequence[str] = (),
    ) -> None:
        self._revision, self._old, self._imported = revision, old, imported
        self._computed, self._candidates = computed, _candidates(revision, seen)
        departed = conform(revision.departed(rows=self._candidates), old.schema)
        self._candidates = self._candidates[::-1]  # The last to go is the likeliest to be back.
        self._known = pa.concat_tables([old, departed.take(np.arange(len(departed))[::-1])])
        self._origin = pair(seen, self._known, len(old))
        self.failed = flags(seen["retry"])
        """Which files could not be read."""
        self.stale = self.failed & pick(is_image(old), self._in_old(), False)
        """Which of those keep the row that they had."""
        self.rows = self._carry(seen, old[:0] if donors is None else donors)
        self.changes = Changes(self.rows, self._known, len(old), self._origin)

    def report_failures(self) -> None:
        """Record that the alarm has been raised for each file that cannot be read."""
        self.rows = put(self.rows, "reported", pa.array(self.failed, mask=~self.failed))

    def replace_vectors(self, key: str, addresses: pa.ChunkedArray) -> None:
        """Give every row a new imported vector. One that returns then needs a new version too."""
        versions, back = integers(self.rows["version"]), self._origin >= 0
        versions[back] = self._revision.new_ids(int(back.sum()))
        self.rows = put(put(self.rows, key, addresses), "version", pa.array(versions))

    def apply(self) -> None:
        old, rows, known = self._old, self.rows, self._known
        before = join(rows["path"], old["path"])
        # Annotations only follow their ids, and may hold NaN, which equals nothing.
        own = set(old.column_names) - {"tie", *user_columns(old.column_names)}
        same, replaced = alike(rows, old, before, own), np.ones(len(old), bool)
        replaced[before[same]] = False
        self._revision.replace(old.filter(replaced), rows.filter(~same) if same.any() else rows)

        taken = np.zeros(len(known), bool)
        taken[self._origin[self._origin >= 0]] = True
        # An overwritten content's vectors are remembered, without an id, until images have them.
        revived = flags(known["id"].is_null())
        for name in self._imported if revived.any() else ():
            revived &= flags(pc.is_in(known[name], rows[name])) | gaps(known, [name])
        self._revision.forget(self._candidates[(taken | revived)[len(old) :]])

        attached = [*self._imported, *user_columns(old.column_names)]
        kept = old.select([*_REMEMBERED, *attached])
        worth = is_image(old) | _has_any(old, ["content", *attached])
        self._revision.depart(kept.filter(worth & ~taken[: len(old)]))
        overwritten = old.take(self._in_old()[self.changes.are("changed")])
        overwritten = overwritten.filter(_has_any(overwritten, self._imported))
        self._revision.depart(overwritten.select(["path", "content", *self._imported]))

    def _in_old(self) -> Array:
        return np.where(self._origin < len(self._old), self._origin, -1)

    def _described_anew(self, rows: pa.Table) -> Array:
        """Which rows may have other values than an earlier decoder gave the same content."""
        renewed = np.zeros(len(rows), bool)
        outdated = pick(~is_current(self._known), self._origin, False) & is_current(rows)
        if self._computed and outdated.any():
            before = self._known.select(self._computed).take(nullable(self._origin))
            renewed = ~_has_any(before, self._computed)  # It had departed, without its features.
            for name in self._computed:
                renewed |= flags(pc.not_equal(before[name], rows[name]))
        return np.asarray(renewed & outdated)

    def _carry(self, seen: pa.Table, donors: pa.Table) -> pa.Table:
        known, origin = self._known, self._origin
        rows = conform(seen, known.schema)

        def inherited(name: str, where: Array | bool = True) -> pa.ChunkedArray:
            return known[name].take(nullable(np.where(where, origin, -1)))

        ids = integers(inherited("id"))
        ids[origin < 0] = self._revision.new_ids(int(np.sum(origin < 0)))
        rows = put(rows, "id", pa.array(ids))
        for name in user_columns(known.column_names):
            rows = put(rows, name, inherited(name))
        if not is_image(seen).all():
            rows = put(rows, "content", pc.coalesce(seen["content"], inherited("content")))
        # A row that came from an import has no content until its file is first read.
        edited = flags(pc.not_equal(rows["content"], inherited("content")))
        versions = np.where(origin < 0, ids, integers(inherited("version")))
        renewed = edited | self._described_anew(rows)
        versions[renewed] = self._revision.new_ids(int(renewed.sum()))
        rows = put(rows, "version", pa.array(versions))
        if self._imported:
            names = ["content", *self._imported]
            lenders = pa.concat_tables(table.select(names) for table in (known, donors))
            lent = fill_by_content(rows.select(names), lenders, self._imported)
            for name in self._imported:
                rows = put(
                    rows, name, pc.if_else((origin >= 0) & ~edited, inherited(name), lent[name])
                )
        if self.stale.any():
            numbers = np.where(self.stale, len(rows) + origin, np.arange(len(rows)))
            rows = pa.concat_tables([rows, known]).take(numbers)
        return put(rows, "reported", inherited("reported", self.failed))


def _candidates(revision: Revision, seen: pa.Table) -> Array:
    """The numbers of the departed rows that some of these files may continue."""
    if not len(seen) or not revision.departed_files:
        return np.empty(0, int)
    departed = revision.departed(["path", "content"])
    by_content = flags(pc.is_in(departed["content"], seen["content"].drop_null()))
    by_path = flags(departed["content"].is_null()) & flags(pc.is_in(departed["path"], seen["path"]))
    return np.flatnonzero(by_content | by_path)


def _has_any(table: pa.Table, names: Sequence[str]) -> Array:
    found = np.zeros(len(table), bool)
    for name in names:
        found |= ~gaps(table, [name])
    return found

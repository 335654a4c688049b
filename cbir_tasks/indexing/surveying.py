"""Set a listing beside the catalog, a stretch at a time, and keep only what may have changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import alike, conform, flags, gaps, pick, put
from ..files.paths import join
from ..kernels.arrays import Array
from ..sources.columns import source_columns
from ..sources.listing import FILES, Listing
from ..store.catalog import Catalog, is_current, is_damaged, is_image


@dataclass(frozen=True)
class Demands:
    """What a row of the catalog must meet for its file not to be read."""

    computed: Sequence[str]
    """Fingerprints of the features that every image must have."""
    rehash: bool = False
    retry_skipped: bool = False

    def trusts(self, files: pa.Table, table: pa.Table, rows: Array) -> Array:
        """For each file, whether its row of the table, if it has one, still tells what it holds."""
        return np.asarray(same_stamp(files, table, rows) & ~pick(self.doubts(table), rows, False))

    def doubts(self, table: pa.Table) -> Array:
        """Which rows' files are to be read again, though they have not changed."""
        again = ~is_image(table) if self.retry_skipped else flags(table["retry"])
        return np.asarray(again | ~is_current(table) | self.rehash)

    def lacking(self, table: pa.Table) -> Array:
        """Which rows are images without some feature."""
        return np.asarray(gaps(table, self.computed) & is_image(table))


@dataclass(frozen=True)
class Survey:
    files: pa.Table
    """The listed files that are new, changed, damaged or in doubt."""
    old: pa.Table
    """The catalog's rows at their paths, and those of the files that are gone."""
    donors: pa.Table
    """Images whose contents, to judge by their sizes, those files may have."""
    listed: int
    unchanged: int
    skipped: int
    """Of the other files, the images are `unchanged` and the rest `skipped`."""


def survey(catalog: Catalog, listing: Listing, demands: Demands, schema: pa.Schema) -> Survey:
    """Its rows have the columns of `schema`."""
    found, old, sizes, moving, unchanged, skipped = [], [], [], [], 0, 0
    brought = source_columns(schema.names)
    listed = pa.schema(map(schema.field, [*FILES.names, *brought]))
    ranges = [catalog.ranges(run["path"]) for run in listing.runs]
    for number, rows in enumerate(catalog.stretches()):
        files, rows = (
            listing.between([spans[number] for spans in ranges], listed),
            conform(rows, schema),
        )
        before = join(files["path"], rows["path"])
        known = demands.trusts(files, rows, before) & ~pick(demands.lacking(rows), before, False)
        # A damaged file's picture may turn up whole elsewhere, so its row is never settled.
        settled = known & ~pick(is_damaged(rows), before, False)
        settled &= alike(files, rows, before, brought)
        held = listing.unseen(rows["path"])
        vanished = ~held
        held[before[before >= 0]], vanished[before[before >= 0]] = settled[before >= 0], False
        moving.append(rows.select(FILES.names).filter(vanished))
        if len(rows):
            moving.append(files.select(FILES.names).filter(before < 0))
        found.append(files.filter(~settled) if settled.any() else files)
        old.append(rows.filter(~held))
        sizes += [files.select(["size"]).filter(~known), rows.select(["size"]).filter(vanished)]
        images = int(is_image(rows)[before[settled]].sum())
        unchanged, skipped = unchanged + images, skipped + int(settled.sum()) - images
    files, rows, stamps = map(pa.concat_tables, (found, old, moving))
    donors = _donors(catalog, pc.unique(pa.concat_tables(sizes)["size"]), schema)
    if len(doubted := _look_alikes(donors, stamps, rows, listing)):
        files = pa.concat_tables([files, doubted.select(listed.names)]).sort_by("path")
        unread = put(doubted, "retry", pa.array(np.ones(len(doubted), bool)))
        rows, unchanged = pa.concat_tables([rows, unread]).sort_by("path"), unchanged - len(doubted)
    return Survey(files.combine_chunks(), rows, donors, len(listing), unchanged, skipped)


def same_stamp(files: pa.Table, table: pa.Table, rows: Array) -> Array:
    """For each file, whether its row of the table has its size, time and version."""
    # A file that could not be examined has no stamp to go by.
    stamped = flags(pc.or_(files["size"].is_valid(), files["etag"].is_valid()))
    # A URL's size is known only once it has been fetched.
    sized = alike(files, table, rows, ["size"]) | flags(files["size"].is_null())
    return np.asarray(stamped & sized & alike(files, table, rows, ("modified", "etag")))


def _donors(catalog: Catalog, sizes: pa.Array, schema: pa.Schema) -> pa.Table:
    tables = [schema.empty_table()]
    for rows in catalog.stretches() if len(sizes) else ():
        fits = flags(pc.is_in(rows["size"], sizes)) & is_image(rows)
        tables.append(conform(rows.filter(fits), schema))
    return pa.concat_tables(tables)


def _look_alikes(
    donors: pa.Table, moving: pa.Table, unsettled: pa.Table, listing: Listing
) -> pa.Table:
    """Settled images with the folder, size and time of a file that has appeared or vanished.

    Scans from one archive can be so alike. If they were renumbered, only their contents tell.
    """

    def stamps(table: pa.Table) -> pa.ChunkedArray:
        folders = pc.replace_substring_regex(table["path"], "[^/]*$", "").cast(pa.string())
        numbers = (table[name].cast(pa.int64()).cast(pa.string()) for name in ("size", "modified"))
        return pc.binary_join_element_wise(*numbers, folders, " ")

    times = pc.is_in(donors["modified"], moving["modified"].drop_null())
    rows = donors.filter(pc.and_(times, donors["etag"].is_null()))
    rows = rows.filter(join(rows["path"], unsettled["path"]) < 0)
    listed = ~listing.unseen(rows["path"])
    return (
        rows.filter(listed & flags(pc.is_in(stamps(rows), stamps(moving)))) if len(rows) else rows
    )

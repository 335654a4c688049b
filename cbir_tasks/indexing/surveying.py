"""Set a listing beside the catalog, a stretch at a time, and keep only what may have changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import alike, conform, flags, gaps, pick
from ..files.paths import join, under
from ..kernels.arrays import Array
from ..sources.source import Listing
from ..store.catalog import Catalog, is_damaged, is_image


@dataclass(frozen=True)
class Demands:
    """What a row of the catalog must meet for its file not to be read."""

    computed: Sequence[str]
    """Fingerprints of the features that every image must have."""
    rehash: bool = False
    retry_skipped: bool = False

    def trusts(self, files: pa.Table, table: pa.Table, rows: Array) -> Array:
        """For each file, whether its row of the table, if it has one, still tells what it holds."""
        if self.rehash:
            return np.zeros(len(files), bool)
        doubted = ~is_image(table) if self.retry_skipped else flags(table["retry"])
        return np.asarray(same_stamp(files, table, rows) & ~pick(doubted, rows, False))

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
    found, old, sizes, unchanged, skipped = [], [], [], 0, 0
    ranges = [catalog.ranges(run["path"]) for run in listing.runs]
    for number, rows in enumerate(catalog.stretches()):
        files, rows = listing.between([spans[number] for spans in ranges]), conform(rows, schema)
        before = join(files["path"], rows["path"])
        known = demands.trusts(files, rows, before) & ~pick(demands.lacking(rows), before, False)
        # A damaged file's picture may turn up whole elsewhere, so its row is never settled.
        settled = known & ~pick(is_damaged(rows), before, False)
        held = np.zeros(len(rows), bool)
        for folder in listing.unlisted:
            held[under(rows["path"], folder)] = True
        held[before[before >= 0]] = settled[before >= 0]
        found.append(files.filter(~settled) if settled.any() else files)
        old.append(rows.filter(~held))
        sizes.append(files.select(["size"]).filter(~known))
        images = int(is_image(rows)[before[settled]].sum())
        unchanged, skipped = unchanged + images, skipped + int(settled.sum()) - images
    donors = _donors(catalog, pc.unique(pa.concat_tables(sizes)["size"]), schema)
    tables = pa.concat_tables(found).combine_chunks(), pa.concat_tables(old), donors
    return Survey(*tables, len(listing), unchanged, skipped)


def same_stamp(files: pa.Table, table: pa.Table, rows: Array) -> Array:
    """For each file, whether its row of the table has its size, time and version."""
    # A file that could not be examined has no stamp to go by.
    stamped = flags(pc.or_(files["size"].is_valid(), files["etag"].is_valid()))
    return np.asarray(stamped & alike(files, table, rows, ("size", "modified", "etag")))


def _donors(catalog: Catalog, sizes: pa.Array, schema: pa.Schema) -> pa.Table:
    wanted = ["size", "content", "width", "height", "reason", *catalog.manifest.features]
    tables = [schema.empty_table()]
    for rows in catalog.stretches(wanted) if len(sizes) else ():
        fits = flags(pc.is_in(rows["size"], sizes)) & is_image(rows)
        tables.append(conform(rows.filter(fits), schema))
    return pa.concat_tables(tables)

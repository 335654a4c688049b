"""The stages of an index run: list, plan, compute, commit."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CbirError, IncompleteError
from ..files.columns import flags
from ..files.locations import Location, Place, forget_connections
from ..files.storage import open_files
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..runtime.progress import Monitor
from ..sources.kinds import open_source
from ..sources.source import Listing, Source
from ..store.catalog import read_catalog, user_columns, with_catalog
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.reading import Reader
from ..store.receipts import Receipt, read_receipts, work_files
from .adopting import fitting, pooled
from .changes import carry, compare, surely_removed, vanished
from .computing import Computed, compute
from .options import IndexOptions, intended
from .partition import Task, origin_of
from .planning import Plan

Summary = dict[str, Any]


def run_index(source: Place, store: Place, options: IndexOptions, cluster: Cluster) -> Summary:
    forget_connections()
    job = _Job(open_source(source), store, options, cluster)
    return until_committed(job.run)


class _Job:
    def __init__(
        self, source: Source, store: Place, options: IndexOptions, cluster: Cluster
    ) -> None:
        self.source, self.files = source, open_files(store)
        self.options, self.cluster = options, cluster
        self.monitor: Monitor = cluster.monitor
        self.decoded = 0

    def run(self) -> Summary:
        options, stage = self.options, self.monitor.stage
        # The manifest comes first: a listing older than it could undo another writer's work.
        self.base = latest_manifest(self.files)
        self._check_places()
        self.wanted, self.features = intended(self.base, options)
        listing = stage("list", lambda: self.source.list(options.include, options.exclude))
        plan, pending = stage("plan", lambda: self._plan(listing))
        if options.dry_run:
            return self._preview(plan, pending)
        computed = Computed()
        if len(pending):
            stage("compute", lambda: self._compute(plan, pending, computed))
            self.decoded += computed.decoded
        return stage("commit", lambda: self._commit(plan, len(pending), computed.receipts))

    def _check_places(self) -> None:
        if not self.base.snapshot:
            check_ours(self.files)
        if self.source.location.same_as(self.files.location):
            raise CbirError("SOURCE and STORE are the same place. Give a new folder as STORE.")
        known = self.base.source
        if (
            known
            and not self.options.relocate
            and not self.source.location.same_as(Location(known))
        ):
            raise CbirError(
                f"The store's source is {known}, not {self.source}. "
                "If the images have moved there, add --relocate."
            )

    def _plan(self, listing: Listing) -> tuple[Plan, Array]:
        for folder, reason in list(listing.unlisted.items())[:10]:
            self.monitor.note(f"Cannot list {folder} ({reason}). Nothing under it is removed.")
        if not len(listing.files) and not (self.options.allow_removals and self.base.snapshot):
            remedy = " To empty the store, add --allow-removals." if self.base.images else ""
            raise CbirError(f"Found no images in {self.source}, so nothing was changed.{remedy}")
        pa.default_memory_pool().release_unused()  # Sorting the listing took twice its size.
        self.stored = dict(self.base.features)
        self.adopted = read_receipts(self.files, work_files(self.files, ".parquet"))
        usable = fitting(self.adopted, self.base.features)
        origins = origin_of(self.source), origin_of(self.source, self.features.values())
        trusted = [receipt.origin in origins for receipt in usable]
        # A new decoder may read what the old refused, and a dropped feature may be what crashed.
        had = set(self.base.fingerprints(imported=False))
        outdated = self.base.decoder != DECODER_VERSION or not had <= self.features.keys()
        plan = Plan(
            listing,
            read_catalog(Reader(self.files), self.base),
            pooled(usable, self.features, self.stored),
            np.repeat(np.array(trusted, bool), [len(r.rows) for r in usable]),
            list(self.features),
            self.wanted.fingerprints(imported=True),
            self.options.rehash,
            self.options.retry_skipped or (outdated and self.base.snapshot > 0),
        )
        if not self.options.dry_run:
            self._check_loss(surely_removed(plan))
        self.first_draft = plan.draft()
        if len(pending := self.first_draft.pending):
            del self.first_draft
        return plan, pending

    def _compute(self, plan: Plan, pending: Array, computed: Computed) -> None:
        features, timeout = list(self.features.values()), self.options.image_timeout
        task = Task(self.source, self.files, features, *plan.known(pending), timeout)
        compute(task, plan.files, pending, self.cluster, self.options.partition_size, computed)

    def _commit(self, plan: Plan, attempted: int, receipts: list[Receipt]) -> Summary:
        stored = dict(self.stored)
        fresh = pooled(receipts, self.features, stored)
        draft = plan.draft(fresh) if attempted else self.first_draft
        changes = compare(plan, draft)
        self._check_loss(changes.lost)
        catalog = carry(plan, draft.catalog, changes)
        manifest = self.wanted.model_copy(update={"source": str(self.source)})
        if not _same_rows(catalog, plan.old):
            mark(self.files)
            manifest = manifest.model_copy(update={"features": stored})
            manifest = with_catalog(self.files, manifest, catalog)
        # As JSON, since a recipe's tuples come back from a manifest as lists.
        if manifest.model_dump_json() != self.base.model_dump_json():
            manifest = commit(self.files, manifest, "index")
        # Receipts with other features wait for the run that wants those.
        spent = [r for r in (*self.adopted, *receipts) if r.features.keys() <= self.features.keys()]
        self.files.delete(receipt.name for receipt in spent)
        summary = {
            "snapshot": manifest.snapshot,
            "images": manifest.images,
            **changes.counts,
            "computed": self.decoded,
            "failed_reads": int(np.sum(draft.failed & plan.listed)),
            "unlisted_folders": len(plan.listing.unlisted),
        }
        self._check_reads(summary, plan, attempted, fresh)
        return summary

    def _preview(self, plan: Plan, pending: Array) -> Summary:
        new = plan.before[pending] < 0
        return {
            "snapshot": self.base.snapshot,
            "dry_run": True,
            "listed": len(plan.listing.files),
            "to_read": len(pending),
            "new_paths": int(new.sum()),
            "vanished_paths": len(vanished(plan)),
            "surely_removed": surely_removed(plan),
            "new_descriptors": [
                f.descriptor.name
                for key, f in self.features.items()
                if key not in self.base.features
            ],
            "read_examples": plan.files["path"].take(pending[:10]).to_pylist(),
            "vanished_examples": plan.old["path"].take(vanished(plan)[:10]).to_pylist(),
        }

    def _check_loss(self, lost: int) -> None:
        if 2 * lost > self.base.images and not self.options.allow_removals:
            raise CbirError(
                f"This run would remove {lost:,} of the store's {self.base.images:,} images, so "
                "nothing was changed. If that is right, add --allow-removals."
            )

    def _check_reads(self, summary: Summary, plan: Plan, tried: int, rows: pa.Table) -> None:
        failed, limit = summary["failed_reads"], self.options.max_failed_reads
        if limit is None:
            limit = min(max(5, tried // 100), max(1, len(plan.listing.files) // 2))
        if failed > limit:
            first = rows.filter(flags(rows["retry"])).select(["path", "reason"]).slice(0, 1)
            path, reason = (column[0].as_py() for column in first.columns)
            error = IncompleteError(
                f"{failed:,} files could not be read, such as {path} ({reason}). Snapshot "
                f"{summary['snapshot']} keeps the rest.\n"
                "Check the credentials or the mount and run again, or raise --max-failed-reads."
            )
            error.summary = summary
            raise error


def _same_rows(new: pa.Table, old: pa.Table) -> bool:
    # Annotations only follow their rows, and may hold NaN, which equals nothing.
    names = sorted(set(old.column_names) - set(user_columns(old.column_names)))
    same_columns = set(new.column_names) == set(old.column_names)
    return same_columns and bool(new.select(names).equals(old.select(names)))

"""The stages of an index run: list, plan, compute, commit."""

import shlex
from functools import partial

import numpy as np
import pyarrow as pa

from ..errors import CbirError, IncompleteError
from ..files.cache_folders import cache_limit
from ..files.columns import flags
from ..files.locations import Location, Place, forget_connections
from ..files.names import to_text
from ..files.storage import open_files
from ..images.limits import DECODER_VERSION
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..runtime.progress import Monitor
from ..sources.kinds import open_source
from ..sources.source import Listing, Source
from ..store.catalog import CATALOG, HISTORY, USER, Catalog
from ..store.commits import check_ours, commit, latest_manifest, mark, until_committed
from ..store.manifest import Finish, Manifest, StoredFeature
from ..store.models import keep_models, models_of, with_model
from ..store.reading import Reader
from ..store.receipts import Receipt, read_receipts, work_files
from ..store.revising import Revision
from .adopting import fitting, pooled, without_unused
from .blaming import choose_witnesses
from .computing import Computed, compute
from .options import IndexOptions, intended
from .partition import Task, origin_of
from .planning import Plan
from .reading import answered
from .succession import Succession
from .summaries import Summary, preview, summarize, tell_of_trouble
from .surveying import Demands, survey


def run_index(
    source: Place,
    store: Place,
    options: IndexOptions,
    cluster: Cluster,
    finish: Finish | None = None,
) -> Summary:
    """Without `finish`, the store's readers build their own views."""
    forget_connections()
    cache_limit()  # A mistyped size is refused before the listing, which may be long.
    job = _Job(open_source(source), store, options, cluster, finish)
    return until_committed(job.run)


class _Job:
    def __init__(
        self,
        source: Source,
        store: Place,
        options: IndexOptions,
        cluster: Cluster,
        finish: Finish | None,
    ) -> None:
        self.source, self.files = source, open_files(store)
        self.options, self.cluster, self.finish = options, cluster, finish
        self.monitor: Monitor = cluster.monitor
        self.decoded = 0

    def run(self) -> Summary:
        options, stage = self.options, self.monitor.stage
        self.listing: Listing = stage("list", self._list)
        plan, pending = stage("plan", self._plan)
        self.unlisted = len(self.listing.unlisted)
        self.witnesses = choose_witnesses(max(self.listing.runs, key=len)) if len(pending) else []
        del self.listing  # The plan holds what matters of it.
        pa.default_memory_pool().release_unused()
        if options.dry_run:
            return preview(self.base, self.features, plan, pending)
        # A run with nothing to do needs no model, unless it was asked for a recipe.
        self._keep_models(convert=bool(len(pending) or self.adopted or options.recipes))
        computed = Computed()
        if len(pending):
            stage("compute", lambda: self._compute(plan, pending, computed))
            self.decoded += computed.decoded
        return stage("commit", lambda: self._commit(plan, len(pending), computed.receipts))

    def _list(self) -> Listing:
        # The manifest comes first: a listing older than it could undo another writer's work.
        self.base = latest_manifest(self.files)
        patience = self.options.image_timeout
        answered(self.source, self._check_places, patience)
        self.wanted, self.features = intended(self.base, self.options)
        if (had := _patterns(self.base)) and had != (has := _patterns(self.wanted)):
            self.monitor.note(f"The store's patterns change from {had} to {has or 'none'}.")
        listing = partial(self.source.list, self.wanted.include, self.wanted.exclude)
        return answered(self.source, listing, patience)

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

    def _plan(self) -> tuple[Plan, Array]:
        listing = self.listing
        for folder, reason in list(listing.unlisted.items())[:10]:
            self.monitor.note(f"Cannot list {folder} ({reason}). Nothing under it is removed.")
        if not len(listing) and not (self.options.allow_removals and self.base.snapshot):
            remedy = " To empty the store, add --allow-removals." if self.base.images else ""
            where = f"{self.source}{_patterns(self.wanted, ' with ')}"
            raise CbirError(f"Found no images in {where}, so nothing was changed.{remedy}")
        self.stored = dict(self.base.features)
        self.adopted = read_receipts(self.files, work_files(self.files, ".parquet"))
        usable = fitting(self.adopted, self.base.features)
        origins = origin_of(self.source), origin_of(self.source, self.features.values())
        trusted = [receipt.origin in origins for receipt in usable]
        # A new decoder may read what the old refused, and a dropped feature may be what crashed.
        had = set(self.base.fingerprints(imported=False))
        outdated = self.base.decoder != DECODER_VERSION or not had <= self.features.keys()
        retry_skipped = self.options.retry_skipped or (outdated and self.base.snapshot > 0)
        demands = Demands(list(self.features), self.options.rehash, retry_skipped)
        catalog = Catalog(Reader(self.files), self.base)
        plan = Plan(
            survey(catalog, listing, demands, self._schema(catalog)),
            demands,
            pooled(usable, self.features, self.stored),
            np.repeat(np.array(trusted, bool), [len(r.rows) for r in usable]),
        )
        if not self.options.dry_run:
            self._check_loss(plan.surely_removed())
        return plan, plan.draft().pending

    def _schema(self, catalog: Catalog) -> pa.Schema:
        """The columns that the catalog is to have."""
        keys = [*self.features, *self.wanted.fingerprints(imported=True)]
        annotations = [catalog.schema.field(USER + name) for name in self.base.annotations]
        return pa.schema([*CATALOG, *HISTORY, *((key, pa.int64()) for key in keys), *annotations])

    def _keep_models(self, convert: bool) -> None:
        """Have the next manifest name the recipes' models, and no others."""
        wanted, had = models_of(self.wanted), self.base.models
        models = {model.key: had[model.key] for model in wanted if model.key in had}
        if convert and (lacking := [model for model in wanted if model.key not in had]):
            models |= self.monitor.stage("keep models", partial(keep_models, lacking, self.files))
        self.wanted = self.wanted.model_copy(update={"models": models})

    def _compute(self, plan: Plan, pending: Array, computed: Computed) -> None:
        options, models = self.options, self.wanted.models
        features = [with_model(each, self.files, models) for each in self.features.values()]
        task = Task(
            self.source,
            self.files,
            features,
            *plan.known(pending),
            options.image_timeout,
            witnesses=self.witnesses,
        )
        compute(task, plan.survey.files, pending, self.cluster, options.partition_size, computed)

    def _commit(self, plan: Plan, attempted: int, receipts: list[Receipt]) -> Summary:
        stored, found = dict(self.stored), plan.survey
        seen = plan.draft(pooled(receipts, self.features, stored)).rows()
        revision, imported = (
            Revision(self.files, self.base),
            self.wanted.fingerprints(imported=True),
        )
        succession = Succession(revision, found.old, seen, imported, found.donors)
        self._check_loss(succession.changes.lost)
        unreported = succession.failed & ~flags(succession.rows["reported"])
        if alarm := unreported.sum() > self._tolerated(attempted, found.listed):
            succession.report_failures()
        manifest = self._write(revision, succession, stored)
        # Receipts with other features wait for the run that wants those.
        spent = [r for r in (*self.adopted, *receipts) if r.features.keys() <= self.features.keys()]
        self.files.delete(receipt.name for receipt in spent)
        summary = summarize(manifest, found, succession, self.decoded, self.unlisted)
        tell_of_trouble(self.monitor, succession, seen, alarm)
        if alarm:
            first = seen.select(["path", "reason"]).filter(unreported)[:1].to_pylist()[0]
            error = IncompleteError(
                f"{unreported.sum():,} files could not be read, such as {first['path']} "
                f"({first['reason']}). Snapshot {manifest.snapshot} keeps the rest.\n"
                "Check the credentials or the mount. Each run tries them again, but fails for them "
                "no more."
            )
            error.summary = summary
            raise error
        return summary

    def _write(
        self, revision: Revision, succession: Succession, stored: dict[str, StoredFeature]
    ) -> Manifest:
        """Commit, unless nothing has changed, and return the latest manifest."""
        schema = succession.rows.schema
        if not self.base.snapshot:
            mark(self.files)
        revision.drop_columns(set(revision.schema.names) - set(schema.names))
        revision.add_columns({field.name: field.type for field in schema})
        succession.apply()
        manifest = self.wanted.model_copy(update={"source": str(self.source)})
        if revision.changed:
            features = without_unused(stored, self.base.features, succession.rows)
            manifest = revision.finish(manifest.model_copy(update={"features": features}))
        if self.finish:
            manifest = self.finish(self.files, manifest)
        # As JSON, since a recipe's tuples come back from a manifest as lists.
        if manifest.model_dump_json() == self.base.model_dump_json():
            return self.base
        return commit(self.files, manifest, "index")

    def _check_loss(self, lost: int) -> None:
        if 2 * lost > self.base.images and not self.options.allow_removals:
            raise CbirError(
                f"This run would remove {lost:,} of the store's {self.base.images:,} images, so "
                "nothing was changed. If that is right, add --allow-removals."
            )

    def _tolerated(self, attempted: int, listed: int) -> int:
        """How many failed reads raise no alarm."""
        if self.options.max_failed_reads is not None:
            return self.options.max_failed_reads
        return min(max(5, attempted // 100), max(1, listed // 2))


def _patterns(manifest: Manifest, lead: str = "") -> str:
    """The store's patterns as options, after `lead`; or nothing, if it has none."""
    words = [f"--include {shlex.quote(to_text(glob))}" for glob in manifest.include]
    words += [f"--exclude {shlex.quote(to_text(glob))}" for glob in manifest.exclude]
    return lead + " ".join(words) if words else ""

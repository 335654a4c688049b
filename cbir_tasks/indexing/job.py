"""The stages of an index run: list, scan any shards, plan, compute, commit."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ..errors import CbirError, IncompleteError
from ..files.cache_folders import cache_limit
from ..files.columns import Column, conform, flags
from ..files.locations import Location, Place, forget_connections
from ..files.names import to_text
from ..files.paths import under
from ..files.storage import new_name, open_files
from ..kernels.arrays import Array
from ..runtime.cluster import Cluster
from ..runtime.progress import Monitor
from ..sources.columns import source_columns
from ..sources.combined import Sources
from ..sources.listing import FILES, Listing
from ..sources.roots import Root, settle_roots
from ..sources.source import Patterns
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
from .guards import check_found, check_loss
from .options import IndexOptions, intended
from .planning import Plan
from .reading import answered
from .succession import Succession
from .summaries import Summary, preview, summarize, tell_of_trouble
from .surveying import Demands, survey
from .task import Known, Task, origin_of


def run_index(
    sources: Sequence[Place],
    store: Place,
    options: IndexOptions,
    cluster: Cluster,
    finish: Finish | None = None,
) -> Summary:
    """Without `finish`, the store's readers build their own views."""
    forget_connections()
    cache_limit()  # A mistyped size is refused before the listing, which may be long.
    job = _Job(list(map(Location.of, sources)), store, options, cluster, finish)
    return until_committed(job.run)


class _Job:
    def __init__(
        self,
        places: Sequence[Location],
        store: Place,
        options: IndexOptions,
        cluster: Cluster,
        finish: Finish | None,
    ) -> None:
        self.places, self.files = places, open_files(store)
        self.options, self.cluster, self.finish = options, cluster, finish
        self.monitor: Monitor = cluster.monitor
        self.decoded = 0

    def run(self) -> Summary:
        options, stage, computed = self.options, self.monitor.stage, Computed()
        self.listing: Listing = stage("list", self._list)
        if self.listing.shards:
            self.listing = stage("scan", lambda: self._scan(computed))
        plan, pending = stage("plan", self._plan)
        longest = max(self.listing.runs, key=len, default=FILES.empty_table())
        self.witnesses = choose_witnesses(self.source, longest) if len(pending) else []
        self.listing.runs = []  # The plan holds what matters of them.
        del longest
        pa.default_memory_pool().release_unused()
        if options.dry_run:
            return preview(self.base, self.features, plan, pending, self.listing)
        # A run with nothing to do needs no model, unless it was asked for a recipe.
        self._keep_models(convert=bool(len(pending) or self.adopted or options.recipes))
        if len(pending):
            stage("compute", lambda: self._compute(plan, pending, computed))
        self.decoded += computed.decoded
        return stage("commit", lambda: self._commit(plan, len(pending), computed.receipts))

    def _list(self) -> Listing:
        # The manifest comes first: a listing older than it could undo another writer's work.
        self.base = latest_manifest(self.files)
        self.catalog, options = Catalog(Reader(self.files), self.base), self.options
        shown, patience = ", ".join(map(str, self.places[:3])), options.image_timeout
        roots = answered(shown, self._settle_sources, patience)
        wanted, self.features = intended(self.base, options)
        self.wanted = wanted.model_copy(update={"sources": roots})
        if (had := _patterns(self.base)) and had != (has := _patterns(self.wanted)):
            self.monitor.note(f"The store's patterns change from {had} to {has or 'none'}.")
        # A dropped feature may be what crashed.
        dropped = not set(self.base.fingerprints(imported=False)) <= self.features.keys()
        self.demands = Demands(
            list(self.features), options.rehash, options.retry_skipped or dropped
        )
        self.patterns = Patterns(self.wanted.include, self.wanted.exclude)
        listing = answered(shown, partial(self.source.list, self.patterns), patience)
        self.adopted = read_receipts(self.files, work_files(self.files, ".parquet"))
        return listing

    def _settle_sources(self) -> list[Root]:
        options = self.options
        if not self.base.snapshot:
            check_ours(self.files)
        if any(place.same_as(self.files.location) for place in self.places):
            raise CbirError("SOURCE and STORE are the same place. Give a new folder as STORE.")
        unwanted = list(map(Location.of, options.drop_sources))
        roots, named = settle_roots(self.base.sources, self.places, unwanted, options.relocate)
        dropped = {root.name for root in self.base.sources} - {root.name for root in roots}
        downloads = replace(options.downloads, run=new_name())
        self.source = Sources(roots, named, downloads, sorted(filter(None, dropped)))
        if others := [root.place for root in roots if root.name not in named]:
            more = f" and {len(others) - 1:,} more" * (len(others) > 1)
            self.monitor.note(f"The store's images of {others[0]}{more} stay as they are.")
        return roots

    def _scan(self, computed: Computed) -> Listing:
        """The listing with what its shards hold."""
        from .scanning import Shelf, gather, scan_shards
        from .streaming import scan_only

        same_patterns = _patterns(self.base) == _patterns(self.wanted)
        listing, roots = self.listing.copy(), self.wanted.sources if same_patterns else []
        shelf = Shelf(self.catalog, listing.shards, roots, self.demands)
        listing.runs += shelf.runs()
        if self.options.dry_run:
            reading = partial(
                scan_only, self.source, patterns=self.patterns, timeout=self.options.image_timeout
            )
            gather(listing, map(reading, shelf.changed))
        elif shelf.changed:
            self._keep_models(convert=True)
            adopted = pooled(
                fitting(self.adopted, self.base.features), self.features, dict(self.base.features)
            )
            rows = pa.concat_tables(
                conform(t, adopted.schema) for t in (adopted, *shelf.other_images())
            )
            task = self._task(Known.of(rows, list(self.features)))
            del rows
            gather(listing, scan_shards(task, shelf.changed, self.patterns, self.cluster, computed))
        return listing

    def _plan(self) -> tuple[Plan, Array]:
        listing, options = self.listing, self.options
        for folder, reason in list(listing.unlisted.items())[:10]:
            if not len(listing) and listing.shards:
                raise CbirError(f"Cannot read {folder or self.source}: {reason}.")
            self.monitor.note(
                f"Cannot list {folder or self.source} ({reason}). Nothing under it is removed."
            )
        if not (options.allow_removals and self.base.snapshot):
            check_found(
                self.source, listing, self.base.images > 0, _patterns(self.wanted, " with ")
            )
        self.stored = dict(self.base.features)
        usable = fitting(self.adopted, self.base.features)
        origins = origin_of(self.source), origin_of(self.source, self.features.values())
        trusted = [receipt.origin in origins for receipt in usable]
        plan = Plan(
            survey(self.catalog, listing, self.demands, self._schema()),
            self.demands,
            pooled(usable, self.features, self.stored),
            np.repeat(np.array(trusted, bool), [len(r.rows) for r in usable]),
        )
        if not options.dry_run:
            self._check_loss(plan.surely_removed())
        return plan, plan.draft().pending

    def _schema(self) -> pa.Schema:
        """The columns that the catalog is to have."""
        had, keys = self.catalog.schema, [*self.features, *self.wanted.fingerprints(imported=True)]
        listed = self.listing.schema(map(had.field, source_columns(had.names)))
        brought = map(listed.field, source_columns(listed.names))
        annotations = [had.field(USER + name) for name in self.base.annotations]
        addresses = ((key, pa.int64()) for key in keys)
        return pa.schema([*CATALOG, *HISTORY, *addresses, *annotations, *brought])

    def _keep_models(self, convert: bool) -> None:
        """Have the next manifest name the recipes' models, and no others."""
        wanted, had = models_of(self.wanted), self.wanted.models
        models = {model.key: had[model.key] for model in wanted if model.key in had}
        if convert and (lacking := [model for model in wanted if model.key not in had]):
            models |= self.monitor.stage("keep models", partial(keep_models, lacking, self.files))
        self.wanted = self.wanted.model_copy(update={"models": models})

    def _task(self, known: Known) -> Task:
        features = [with_model(f, self.files, self.wanted.models) for f in self.features.values()]
        return Task(self.source, self.files, features, known, self.options.image_timeout)

    def _compute(self, plan: Plan, pending: Array, computed: Computed) -> None:
        task = replace(self._task(plan.known(pending)), witnesses=self.witnesses)
        compute(
            task, plan.survey.files, pending, self.cluster, self.options.partition_size, computed
        )

    def _commit(self, plan: Plan, attempted: int, receipts: list[Receipt]) -> Summary:
        stored, found = dict(self.stored), plan.survey
        seen = plan.draft(pooled(receipts, self.features, stored)).rows()
        revision, imported = (
            Revision(self.files, self.base),
            self.wanted.fingerprints(imported=True),
        )
        succession = Succession(
            revision, found.old, seen, imported, found.donors, list(self.features)
        )
        self._check_loss(succession.changes.lost)
        unreported = succession.failed & ~flags(succession.rows["reported"])
        if alarm := unreported.sum() > self._tolerated(attempted, found.listed):
            succession.report_failures()
        manifest = self._write(revision, succession, stored)
        # Receipts with other features wait for the run that wants those.
        spent = [r for r in (*self.adopted, *receipts) if r.features.keys() <= self.features.keys()]
        self.files.delete(receipt.name for receipt in spent)
        summary = summarize(manifest, found, succession, self.decoded, self.listing)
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
        manifest = self.wanted.model_copy(update={"sources": self._roots(succession)})
        if revision.changed:
            features = without_unused(stored, self.base.features, succession.rows)
            manifest = revision.finish(manifest.model_copy(update={"features": features}))
        if self.finish:
            manifest = self.finish(self.files, manifest)
        # As JSON, since a recipe's tuples come back from a manifest as lists.
        if manifest.model_dump_json() == self.base.model_dump_json():
            return self.base
        return commit(self.files, manifest, "index")

    def _roots(self, succession: Succession) -> list[Root]:
        """With the versions of the shards that need not be opened again while they stay so."""
        stale = succession.rows["path"].filter(succession.stale)
        versions: dict[str, dict[str, str]] = defaultdict(dict)
        for shard in self.listing.shards:
            rows = under(stale, shard.folder)
            if shard.folder not in self.listing.unlisted and rows.start == rows.stop:
                versions[shard.root][shard.name] = shard.version
        same_patterns = _patterns(self.base) == _patterns(self.wanted)
        return [
            root.model_copy(update={"shards": versions[root.name]})
            if root.name in self.source.named or not same_patterns
            else root
            for root in self.wanted.sources
        ]

    def _check_loss(self, lost: Column) -> None:
        if not self.options.allow_removals:
            check_loss(self.source, self.catalog, lost)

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

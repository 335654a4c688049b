"""A writer's last step: bring what is searched up to date, so that no reader has to.

When there is nothing to do, as in most runs of a small store, no kernel is loaded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..errors import CbirError, OptionError
from ..files.storage import Files
from ..runtime.cluster import Cluster
from ..store.manifest import Manifest, StoredView
from ..store.reading import DamagedError
from ..store.snapshot import Snapshot
from ..views.keys import LASTING_IMAGES, LASTING_KEYPOINT_IMAGES, lacks_lists, stored_view, view_key
from ..views.raw import RawValues

_OPTIONS = ("rerank", "recall")


@dataclass(frozen=True)
class Preparer:
    """It is a `Finish`. `prepare` replaces the options that the store remembers."""

    cluster: Cluster
    prepare: Sequence[str] = ()
    refit: bool = False
    tolerate: int | None = None
    """If set, a view's small files are merged when they are more than this many."""

    def __post_init__(self) -> None:
        if list(self.prepare) != ["none"] and (others := set(self.prepare) - set(_OPTIONS)):
            raise OptionError(
                "prepare", f"takes rerank and recall, or none alone, not {min(others)}"
            )

    def __call__(self, files: Files, manifest: Manifest) -> Manifest:
        prepared = [name for name in _OPTIONS if name in (self.prepare or manifest.prepared)]
        manifest = manifest.model_copy(update={"prepared": prepared})
        # A small store's view is built in a second or two, and would be stored anew each night.
        worthwhile = manifest.images > LASTING_IMAGES or prepared or not files.location.is_local
        snapshot, views = Snapshot(files, manifest), {}
        # Keypoints have neither a graph nor lists of vectors.
        plain = Snapshot(files, manifest.model_copy(update={"prepared": []}))
        for key, recipe in {view_key(recipe): recipe for recipe in manifest.recipes}.items():
            keypoints = recipe.recipe.has_keypoints
            if not (worthwhile or (keypoints and manifest.images > LASTING_KEYPOINT_IMAGES)):
                continue
            try:
                raw = RawValues(plain if keypoints else snapshot, recipe)
            except CbirError:  # It cannot be searched, and a query will say why.
                continue
            view = stored_view(manifest, recipe)
            if not (view and self._is_ready(raw.snapshot.manifest, view)):
                view = self.cluster.monitor.stage(
                    f"prepare {recipe.name}", partial(self._update, raw)
                )
            if view:
                views[key] = view
        return manifest.model_copy(update={"views": views})

    def _is_ready(self, manifest: Manifest, view: StoredView) -> bool:
        files = max(len(view.small_parts()), len(view.small_graph_files()))
        untidy = self.tolerate is not None and files > max(self.tolerate, 1)
        graph_agrees = bool(view.graph) == ("rerank" in manifest.prepared)
        return graph_agrees and not (self.refit or untidy or lacks_lists(manifest, view))

    def _update(self, raw: RawValues) -> StoredView | None:
        """Damage to what one recipe needs must not keep the job from committing its work."""
        from .view_updates import update_view

        earlier, name = raw.snapshot.manifest.views.get(view_key(raw.recipe)), raw.recipe.name
        try:
            return update_view(raw, self.cluster, self.refit, self.tolerate)
        except DamagedError as damage:
            self.cluster.monitor.note(f"The search of {name} could not be prepared: {damage}")
            return earlier

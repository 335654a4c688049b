"""Keep, extend or refit one stored view, and its graph."""

from ..runtime.cluster import Cluster
from ..store.manifest import StoredView
from ..store.snapshot import Snapshot
from ..views.fitting import Fit
from ..views.keys import (
    LASTING_IMAGES,
    LASTING_KEYPOINT_IMAGES,
    lacks_lists,
    stored_view,
    view_key,
    wants_lists,
)
from ..views.raw import RawValues
from ..views.shelves import Shelf
from ..views.view import View, builder_for
from .graph_files import Graph, merge_files, write_lines
from .graph_updates import GraphUpdate

_REFIT_SHARE = 0.2


def update_view(
    raw: RawValues, cluster: Cluster, refit: bool, tolerate: int | None
) -> StoredView | None:
    """The view for the snapshot, which is not yet committed. None if no image has its features."""
    snapshot, key = raw.snapshot, view_key(raw.recipe)
    files, manifest = snapshot.files, snapshot.manifest
    builder = builder_for(raw, snapshot.numbers("version").view("i4"), files, cluster)
    view, current = None if refit else manifest.views.get(key), stored_view(manifest, raw.recipe)

    def shelf(view: StoredView) -> Shelf:
        return Shelf(snapshot.reader, view.family)

    if view and not current:
        few = LASTING_KEYPOINT_IMAGES if raw.recipe.recipe.has_keypoints else LASTING_IMAGES
        lasts = min(view.images, manifest.images) > few
        view = builder.extend(view, shelf(view), _REFIT_SHARE * view.images) if lasts else None
    if view is None:
        if not raw.covered().any():
            return None
        view = builder.build(wants_lists(manifest))
    elif lacks_lists(manifest, view):
        sorted_anew = builder.build(True, Fit.read(raw, shelf(view), view.fit))
        lists = {"lists": sorted_anew.lists, "measured": view.added + view.removed}
        view = view.model_copy(update={"parts": sorted_anew.parts, **lists})

    graph = view.graph if "rerank" in manifest.prepared else []
    if "rerank" in manifest.prepared and not (graph and current):
        searched = View(
            Snapshot(files, manifest.model_copy(update={"views": {key: view}})), raw.recipe
        )
        update = GraphUpdate(searched, Graph(shelf(view), graph), cluster)
        graph = graph + write_lines(files, update.lines())
    if tolerate is not None:
        graph = merge_files(files, shelf(view), graph, tolerate)
        if len(small := view.small_parts()) > max(tolerate, 1):
            view = builder.merge(view, shelf(view), small)
    return view.model_copy(update={"graph": graph})

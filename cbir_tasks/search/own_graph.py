"""The graph of a view that was stored without one. It is built in the local cache, and extended."""

from contextlib import suppress

from ..files.cache import discard, has_entry
from ..files.storage import Files, link_or_copy
from ..runtime.cluster import Cluster
from ..store.manifest import Blob
from ..views.shelves import CachedShelf, on_cached_shelf
from ..views.view import View
from .graph_files import Graph, merge_files, write_lines
from .graph_updates import GraphUpdate

_TOLERATED_FILES = 16


def own_graph(view: View, cluster: Cluster) -> Graph:
    digests = view.stored.digests if view.stored else [view.digest]
    *earlier, key = (f"graph_{digest}-{view.family}" for digest in digests)

    def build(files: Files) -> list[Blob]:
        bases = list(filter(has_entry, earlier))
        graph, blobs = _take_over(bases[-1], files) if bases else (Graph(), [])
        blobs += write_lines(files, GraphUpdate(view, graph, cluster).lines())
        merged = merge_files(files, CachedShelf(files), blobs, _TOLERATED_FILES)
        files.delete(blob.name for blob in blobs if blob not in merged)
        for older in bases[-2:-1]:  # The last may still serve a reader of the snapshot before.
            discard(older)
        return merged

    return Graph(*on_cached_shelf(key, list[Blob], build))


def _take_over(key: str, files: Files) -> tuple[Graph, list[Blob]]:
    """Give an earlier entry's files to the new one. If it is damaged, start from nothing."""

    def lost(_: Files) -> list[Blob]:
        raise LookupError

    with suppress(LookupError, FileNotFoundError):
        shelf, blobs = on_cached_shelf(key, list[Blob], lost)
        for blob in blobs:
            link_or_copy(shelf.files.location.path(blob.name), files.location.path(blob.name))
        return Graph(shelf, blobs), blobs
    return Graph(), []

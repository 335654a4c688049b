"""A prefix on S3 as a source. It is listed in parallel, by folders or by ranges of keys."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..files.locations import Location
from ..files.names import to_text
from .limits import is_image_name
from .listing import File, Listing, nanoseconds
from .source import Patterns
from .tree import Tree

_PARALLEL = 16
_MOST_FOLDERS = 256
_DEEPEST = 4
# Directory buckets, and their access points, list keys in no order and take no `StartAfter`.
_UNORDERED = ("--x-s3", "--xa-s3")

Keys = list[dict[str, Any]]
Step = tuple[Keys, list[Callable[[], Any]]]
"""The keys that one request found, and the requests that it leads to."""


class Bucket(Tree):
    def _files(self, patterns: Patterns, listing: Listing) -> Iterator[File]:
        for path, entry in _walk(self.location):
            if is_image_name(path):
                etag = entry["ETag"].strip('"')
                yield to_text(path), entry["Size"], nanoseconds(entry["LastModified"]), etag
            elif path[-1:] not in "/" and patterns.want(path):  # Some tools mark folders so.
                listing.pass_over(path)


def _walk(source: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every key under the source, with its entry. Any fault fails the whole listing."""
    bucket, _, folder = source.path().partition("/")
    root = f"{folder}/" if folder else ""
    pool = ThreadPoolExecutor(_PARALLEL)
    try:
        running = {pool.submit(_Lister(source, bucket).explore, root, 1, 0)}
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                keys, requests = future.result()
                running.update(map(pool.submit, requests))
                yield from ((entry["Key"].removeprefix(root), entry) for entry in keys)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass
class _Lister:
    source: Location
    bucket: str

    def explore(self, prefix: str, peers: int, depth: int) -> Step:
        """Look one level down for ways to split. `peers` such prefixes are listed at once."""
        if peers >= _PARALLEL // 2 or depth == _DEEPEST:
            return self.scan(prefix, None)
        page = self._page(Prefix=prefix, Delimiter="/")
        keys = page.get("Contents", [])
        folders = [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        if not page.get("IsTruncated") and len(folders) <= _MOST_FOLDERS:
            peers *= len(folders)
            return keys, [partial(self.explore, folder, peers, depth + 1) for folder in folders]
        names = [entry["Key"] for entry in keys]
        if self.bucket.endswith(_UNORDERED) or names != sorted(names) or folders != sorted(folders):
            return self.scan(prefix, None)
        if keys and not folders:
            return keys, [partial(self.scan, prefix, None, StartAfter=names[-1])]
        # A request for each of many small folders would cost more than it saves. Ranges are
        # few, since each reads up to a page past its end.
        step = max(_MOST_FOLDERS // 4, len(folders) // _PARALLEL)
        cuts = folders[step::step]
        starts = [{}, *({"StartAfter": cut} for cut in cuts)]
        ranges = zip(starts, [*cuts, None], strict=True)
        return [], [partial(self.scan, prefix, end, **start) for start, end in ranges]

    def scan(self, prefix: str, end: str | None, **start: str) -> Step:
        """A page of the keys up to `end`, however deep their folders go."""
        page = self._page(Prefix=prefix, **start)
        keys = page.get("Contents", [])
        inside = [entry for entry in keys if end is None or entry["Key"] <= end]
        if not page.get("IsTruncated") or len(inside) < len(keys):
            return inside, []
        token = page["NextContinuationToken"]
        return inside, [partial(self.scan, prefix, end, ContinuationToken=token)]

    def _page(self, **request: str) -> dict[str, Any]:
        with self.source.access() as fs:
            return dict(fs.call_s3("list_objects_v2", Bucket=self.bucket, **request))

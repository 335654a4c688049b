"""List a bucket in parallel ranges of keys."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any

from ..locations import Location
from .listing import File, is_image_name, nanoseconds
from .names import to_text

_PARALLEL = 16


def walk_bucket(source: Location) -> Iterator[File]:
    """Every image key under the source. Any fault fails the whole listing."""
    bucket, _, folder = source.path().partition("/")
    root = f"{folder}/" if folder else ""

    def page(**request: str) -> dict[str, Any]:
        with source.faults():
            return dict(source.fs.call_s3("list_objects_v2", Bucket=bucket, **request))

    # Folder names cut the keys into ranges, each listed flat however deep its folders go.
    cuts: list[str] = []
    level = [root]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        first = page(Prefix=root, Delimiter="/")
        if not first.get("IsTruncated") and not first.get("CommonPrefixes"):
            yield from _files(first.get("Contents", []), root)
            return
        answers = [first]
        for _ in range(3):
            level = [entry["Prefix"] for a in answers for entry in a.get("CommonPrefixes", [])]
            cuts += level
            if not 0 < len(level) < _PARALLEL // 4:
                break
            answers = list(pool.map(lambda prefix: page(Prefix=prefix, Delimiter="/"), level))
        cuts = sorted(cuts)[:: -(-len(cuts) // 100) or 1]
        running = {
            pool.submit(page, Prefix=root, StartAfter=start): end
            for start, end in zip(["", *cuts], [*cuts, None], strict=True)
        }
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                end, answer = running.pop(future), future.result()
                keys = answer.get("Contents", [])
                inside = [entry for entry in keys if end is None or entry["Key"] <= end]
                if answer.get("IsTruncated") and len(inside) == len(keys):
                    token = answer["NextContinuationToken"]
                    running[pool.submit(page, Prefix=root, ContinuationToken=token)] = end
                yield from _files(inside, root)


def _files(entries: list[dict[str, Any]], root: str) -> Iterator[File]:
    for entry in entries:
        if is_image_name(entry["Key"]):
            path = to_text(entry["Key"].removeprefix(root))
            yield path, entry["Size"], nanoseconds(entry["LastModified"]), entry["ETag"].strip('"')

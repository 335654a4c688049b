"""Verdicts as the table that users get."""

from collections.abc import Sequence

import pyarrow as pa

from ..kernels.arrays import Array
from .confirming import Verdict

_KINDS = "original", "exact", "near", "link", "edited", "unconfirmed"
_SCHEMA = pa.schema(
    [
        ("group", pa.int64()),
        ("path", pa.string()),
        ("kind", pa.string()),
        ("distance", pa.float64()),
        ("reason", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("size", pa.int64()),
        ("modified", pa.timestamp("us", "UTC")),
        ("frees", pa.int64()),
        ("full_path", pa.string()),
        ("store", pa.string()),
    ]
)


def as_table(verdicts: Sequence[Verdict], nearest: Array, stores: Sequence[str]) -> pa.Table:
    """Groups of two or more, each with its original first. Given two stores, those in both."""
    groups: dict[int, list[Verdict]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: verdict.file.row):
        groups.setdefault(verdict.original, []).append(verdict)
    kept = (
        sorted(group, key=lambda v: (v.file.row != v.original, _KINDS.index(v.kind)))
        for group in groups.values()
        if len(group) > 1 and len({verdict.file.foreign for verdict in group}) == len(stores)
    )
    rows = []
    for number, group in enumerate(kept, 1):
        for file, original, kind, reason in group:
            same = file.row == original or (file.content and file.content == group[0].file.content)
            gap = 0 if same else float(nearest[file.row])
            can_go = kind in ("exact", "near") and not file.foreign and file.stands_alone
            rows.append(
                (
                    *(number, file.path, kind, gap if gap < float("inf") else None, reason),
                    *(file.width, file.height, file.size, file.modified and file.modified // 1000),
                    (0 if file.shared else file.size) if can_go else None,
                    *(file.full_path, stores[file.foreign]),
                )
            )
    table = (
        pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA) if rows else _SCHEMA.empty_table()
    )
    return table if len(stores) > 1 else table.drop_columns("store")

"""How the commands that start a job print its outcome."""

import shlex
from typing import Any

from .output import print_table, say

_COUNTS = (
    *("added", "changed", "moved", "returned", "unchanged"),
    *("stale", "skipped", "damaged", "removed"),
)


def print_index(summary: dict[str, Any], store: str) -> None:
    from cbir_tasks.files.locations import redact

    counts = ", ".join(f"{summary[name]:,} {name}" for name in _COUNTS if summary[name])
    say(
        f"Snapshot {summary['snapshot']} has {summary['images']:,} images: {counts or 'no change'}."
    )
    if summary["missing"]:
        say(f"Missing, and remembered in case they return: {summary['missing']:,}")
    _print_passed_over(summary)
    if summary["skipped"] or summary["damaged"]:
        say(f"See why: cbir info {shlex.quote(redact(store))} --skipped")


def print_plan(plan: dict[str, Any]) -> None:
    say(f"Listed {plan['listed']:,} files. Nothing was changed.")
    _print_passed_over(plan)
    say(f"To read: {plan['to_read']:,}, of them {plan['new_paths']:,} at new paths")
    for path in plan["read_examples"]:
        say(f"  {path}")
    say(f"Gone: {plan['vanished_paths']:,}, of which {plan['surely_removed']:,} cannot have moved")
    for path in plan["vanished_examples"]:
        say(f"  {path}")
    say(f"New descriptors: {', '.join(plan['new_descriptors']) or 'none'}")


def _print_passed_over(summary: dict[str, Any]) -> None:
    if counts := [f"{count:,} {suffix}" for suffix, count in summary["passed_over"].items()]:
        say(f"Passed over, as no images: {', '.join(counts)}")


def print_evaluation(rows: list[dict[str, Any]]) -> None:
    """The scores, and under them how each recipe's came about."""
    names = list(rows[0])
    several = len({row["protocol"] for row in rows}) > 1
    print_table(rows, ["recipe", *["protocol"] * several, *names[1 : names.index("classes")]])
    say()
    firsts = [row for row in rows if row["protocol"] == rows[0]["protocol"]]
    print_table(firsts, ["recipe", *["protocol"] * (not several), "fitted", "reranked"])

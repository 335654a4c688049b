"""The command that finds copies."""

from collections import Counter
from typing import Any

import click

import cbir_tasks

from . import options
from .options import all_of, command, flag, one_of
from .output import Console, check_one_form, print_paths, print_results, print_table, size, tell


@command()
@options.store
@one_of(cbir_tasks.Store.duplicates, "against", metavar="STORE")
@all_of(cbir_tasks.Store.duplicates, but=["against"])
@flag("--print0", "-0", "print0", help="As --removable, with each path ended by NUL, for xargs -0.")
@click.option("--out", metavar="FILE.html", help="Also save a page on which to judge the groups.")
@options.together(options.snapshot, options.as_json, options.as_csv)
def duplicates(
    store: str,
    removable: bool,
    print0: bool,
    out: str | None,
    snapshot: int | None,
    as_json: bool,
    as_csv: bool,
    **settings: Any,
) -> None:
    """List groups of copies, each led by its original. Nothing is deleted.

    A file is exact or near only if removing it loses nothing that the original shows. Near copies
    are resized, recompressed, converted, turned, mirrored or lightly cropped.

    \b
    Examples:
      cbir duplicates photos.cbir --out copies.html
      cbir duplicates test.cbir --against train.cbir --edited
      cbir duplicates photos.cbir --removable -0 | xargs -0 ls -l
    """
    check_one_form(as_json, as_csv, print0)
    current = cbir_tasks.open_store(store, snapshot, monitor=Console())
    groups = current.duplicates(**settings)
    if out:
        current.show(groups).save(out)
    spare = groups.filter(groups["frees"].is_valid())
    if print_results(spare if removable else groups, as_json, as_csv):
        return
    if removable or print0:
        print_paths(spare["full_path"].to_pylist(), print0)
    else:
        _print_groups(groups)
    freed = size(sum(spare["frees"].to_pylist()))
    tell(f"Files that can go: {len(spare):,}, which frees {freed}.")


def _print_groups(groups: Any) -> None:
    rows = groups.drop_columns("modified").to_pylist()
    for row in rows:
        row["pixels"] = f"{row['width']} x {row['height']}" if row["width"] else ""
        row["size"] = "" if row["size"] is None else size(row["size"])
    path = "full_path" if "store" in groups.column_names else "path"
    print_table(rows, ["group", "kind", "distance", "pixels", "size", path, "reason"])
    kinds = "".join(f", {n:,} {kind}" for kind, n in Counter(r["kind"] for r in rows).items())
    tell(f"{len(groups['group'].unique()):,} groups, {len(groups):,} images{kinds}.")


COMMANDS = [duplicates]

"""The commands that describe, fill and keep a store."""

import shlex
from typing import Any

import click

import cbir_tasks
from cbir_tasks.errors import CbirError

from . import options
from .options import all_of, command, flag, one_of
from .output import (
    Console,
    print_json,
    print_outcome,
    print_pages,
    print_results,
    print_table,
    say,
    size,
    tell,
)


@command()
@options.store
@flag("--skipped", help="List the files that were skipped, with the reasons.")
@options.together(options.snapshot, options.as_json)
def info(store: str, skipped: bool, snapshot: int | None, as_json: bool) -> None:
    """Describe a store and list its snapshots.

    \b
    Example:
      cbir info photos.cbir --skipped
    """
    current = cbir_tasks.open_store(store, snapshot)
    if skipped:
        if not print_results(table := current.skipped(), as_json, False):
            print_pages(table)
            if not len(table):
                tell("No file was skipped.")
        return
    about = current.info()
    if as_json:
        print_json(about)
        return
    say(f"Snapshot  {about['snapshot']}")
    for each in about["sources"] or [{"source": "none: imported vectors", "folder": ""}]:
        say(f"Source    {each['source']}" + f", as {each['folder']}/" * bool(each["folder"]))
    for name in filter(about.get, ("include", "exclude")):
        say(f"{name.title()}   {shlex.join(about[name])}")
    others = ", ".join(f"{about[name]:,} {name}" for name in ("skipped", "damaged", "missing"))
    say(f"Images    {about['images']:,}, and {others}")
    say(f"Recipes   {', '.join(about['recipes'])}")
    say(f"Columns   {', '.join(about['columns'])}")
    say(f"Features  {size(about['feature_bytes'])} in {about['segments']:,} segments")
    for fit in about["fits"]:
        say(
            f"Fit       {fit['recipe']}: made {fit['created'][:10]} for snapshot "
            f"{fit['snapshot']}, of {fit['images']:,} images; "
            f"{fit['changed'] / fit['images']:.1%} have changed since"
        )
    if about["prepared"]:
        say(f"Prepared  {', '.join(about['prepared'])}")
    say()
    print_table(
        [
            event | {"created": f"{event['created'][:19]}Z", "pinned": "pinned" * event["pinned"]}
            for event in about["snapshots"]
        ]
    )


@command()
@options.store
@click.argument("start", metavar="[FROM", type=int, required=False)
@click.argument("end", metavar="[TO]]", type=int, required=False)
@options.together(options.as_json, options.as_csv)
def changes(store: str, start: int | None, end: int | None, as_json: bool, as_csv: bool) -> None:
    """List the images that were added, changed, moved, removed, returned or damaged.

    It compares the snapshots FROM and TO. By default TO is the latest, and FROM is the one before
    the last index run, import or restore.

    \b
    Examples:
      cbir changes photos.cbir
      cbir changes photos.cbir 41 45 --csv
    """
    if not print_results(table := cbir_tasks.changes(store, start, end), as_json, as_csv):
        print_pages(table.select(["change", "path", "before"]))
        if not len(table):
            tell("No image changed.")


@command("import")
@click.argument("vectors")
@options.together(
    options.store,
    one_of(
        cbir_tasks.import_vectors,
        "recipe",
        metavar="NAME",
        required=True,
        help="What to call these vectors.",
    ),
)
@all_of(cbir_tasks.import_vectors, but=["vectors", "store", "recipe"])
@options.as_json
def import_vectors(as_json: bool, **settings: Any) -> None:
    """Store your own vectors, to query and evaluate them.

    VECTORS is a .npy, .npz, .fvecs, .bvecs, .safetensors or .parquet file, or a folder that
    clip-retrieval wrote. It makes a new store, or joins an indexed one by path.

    \b
    Examples:
      cbir import clip.npy photos.cbir --table paths.csv --recipe clip --metric cosine
      cbir import embeddings.parquet photos.cbir --key dino --recipe dino --metric cosine
    """
    summary = cbir_tasks.import_vectors(**settings, monitor=Console())
    _report(summary, as_json, f"has {summary['imported']:,} new vectors as {settings['recipe']}")


@command()
@options.store
@click.argument("table", required=False)
@all_of(cbir_tasks.annotate, but=["store", "table"])
@options.as_json
def annotate(store: str, table: str | None, drop: tuple[str, ...], as_json: bool) -> None:
    """Attach your own columns to images, to filter on them.

    TABLE is CSV, TSV, JSON Lines, Parquet or xlsx, with a `path` column. Re-indexing keeps the
    columns.

    \b
    Example:
      cbir annotate photos.cbir ratings.csv
      cbir query photos.cbir cat.jpg --where 'stars >= 4'
    """
    summary = cbir_tasks.annotate(store, table, drop=drop)
    columns = ", ".join(f"{name} ({kind})" for name, kind in summary["columns"].items())
    _report(
        summary, as_json, f"annotates {summary['matched']:,} images. Columns: {columns or 'none'}"
    )


def _report(summary: dict[str, Any], as_json: bool, outcome: str) -> None:
    if summary["unmatched"]:
        examples = ", ".join(map(repr, summary["unmatched_examples"]))
        tell(f"{summary['unmatched']:,} rows name no image of the store, such as {examples}.")
    print_outcome(summary, as_json, f"Snapshot {summary['snapshot']} {outcome}.")


@command()
@options.store
@click.argument("target", metavar="FILE.parquet|FILE.zarr")
@all_of(cbir_tasks.Store.export, but=["target"])
@options.together(options.snapshot, options.as_json)
def export(store: str, target: str, snapshot: int | None, as_json: bool, **settings: Any) -> None:
    """Write a snapshot as one flat Parquet or Zarr data set.

    \b
    Example:
      cbir export photos.cbir photos.parquet --recipe standard --scaled
    """
    current = cbir_tasks.open_store(store, snapshot)
    current.export(target, **settings)
    summary = {"snapshot": current.snapshot, "images": len(current)}
    print_outcome(
        summary, as_json, f"Wrote {len(current):,} images of snapshot {current.snapshot}."
    )


@command()
@options.store
@all_of(cbir_tasks.verify, but=["store"])
@options.as_json
def verify(store: str, as_json: bool, **settings: bool) -> None:
    """Check the size and checksum of every file of a store, and of the local cache.

    \b
    Example:
      cbir verify s3://indexes/photos
    """
    result = cbir_tasks.verify(store, **settings)
    damaged = result["damaged"]
    if as_json:
        print_json(result)
    else:
        say(f"Checked {result['files']:,} files, {size(result['bytes'])}: {len(damaged)} damaged.")
        print_table([{"file": row["file"], "snapshots": str(row["snapshots"])} for row in damaged])
        for name in result["rewritten"]:
            say(f"Rewrote {name}.")
        for name in result["damaged_cache"]:
            say(f"Removed the cache's damaged entry {name}, which will be built again.")
    current = [row for row in damaged if result["snapshot"] in row["snapshots"]]
    if any(row["imported"] for row in current):
        raise CbirError(
            "Imported vectors are damaged, and no run can compute them again.\nBring the file back "
            "from a backup, import them again, or give them up with `cbir verify --drop-imported`."
        )
    if current:
        raise CbirError(
            "The latest snapshot is damaged. Run `cbir verify --repair` and then `cbir index`, "
            "or `cbir restore` a sound snapshot."
        )
    if any(settings.values()):
        tell(f"Snapshot {result['snapshot']} is sound. Run `cbir index` to fill any gaps.")
    elif damaged:
        raise CbirError(
            "Only earlier snapshots are damaged. `cbir compact --keep-days 0` drops them."
        )


@command()
@options.store
@all_of(cbir_tasks.compact, but=["store", "tolerate"])
@options.as_json
def compact(store: str, as_json: bool, **settings: Any) -> None:
    """Merge small segments and expire old snapshots.

    It is safe beside queries and index runs. Pinned snapshots stay.

    \b
    Example:
      cbir compact photos.cbir --keep-days 7
    """
    done = cbir_tasks.compact(store, **settings, monitor=Console())
    if as_json:
        print_json(done)
    else:
        say(
            f"Merged {done['merged_segments']:,} segments, expired {done['expired_snapshots']:,} "
            f"snapshots and freed {size(done['freed_bytes'])}."
        )
        if done["forgotten"]:
            say(f"Forgot {done['forgotten']:,} missing or damaged images.")


@command()
@options.store
@click.argument("snapshot", type=int)
@options.as_json
def restore(store: str, snapshot: int, as_json: bool) -> None:
    """Bring back an earlier SNAPSHOT, as a new one.

    \b
    Example:
      cbir restore photos.cbir 41
    """
    number = cbir_tasks.restore(store, snapshot)
    print_outcome({"snapshot": number}, as_json, f"Snapshot {number} is a copy of {snapshot}.")


@command()
@options.store
@click.argument("snapshot", type=int, required=False)
@flag("--remove", help="Let it expire after all.")
@options.as_json
def pin(store: str, snapshot: int | None, remove: bool, as_json: bool) -> None:
    """Keep a SNAPSHOT, by default the latest, from ever expiring.

    \b
    Example:
      cbir pin photos.cbir 12
    """
    number = cbir_tasks.pin(store, snapshot, pinned=not remove)
    summary = {"snapshot": number, "pinned": not remove}
    print_outcome(summary, as_json, f"Snapshot {number} is {'not ' * remove}pinned.")


COMMANDS = [info, changes, import_vectors, annotate, export, verify, compact, restore, pin]

"""The commands that search a store: query, duplicates and serve."""

import os
import sys
from itertools import groupby
from typing import Any

import click

import cbir_tasks

from . import options
from .options import command, flag, many
from .output import Console, print_results, print_table, say, tell


@command()
@options.store
@click.argument("images", nargs=-1, metavar="[IMAGE]...")
@many("--id", metavar="PATH", help="Query by a stored image, which is left out of its results.")
@click.option("--vector", metavar="FILE.npy", help="Query by raw values: one vector, or a matrix.")
@click.option(
    "-k",
    type=click.IntRange(1),
    metavar="N",
    help="Results for each query.  [default: 10, or all within --max-distance]",
)
@options.together(options.recipe, options.rerank)
@flag("--combine", help="Make one query of all the examples.")
@many("--unlike", metavar="IMAGE", help="A negative example.")
@many("--unlike-id", metavar="PATH", help="A stored negative example.")
@click.option("--crop", metavar="L,T,R,B", help="Use part of the query, as fractions: 0,0,0.5,1.")
@click.option(
    "--max-distance", type=click.FloatRange(0), metavar="D", help="Return nothing farther."
)
@many("--folder", metavar="PATH", help="Return only images under this folder.")
@many("--glob", metavar="GLOB", help="Return only paths that match.")
@many("--where", metavar="TEST", help="Such as 'size > 2MB', 'date >= 2026-01-01' or 'tag = owl'.")
@flag("--explain", help="Split each distance by descriptor and tile.")
@options.together(options.snapshot, options.as_json, options.as_csv)
@flag("--print0", "-0", "print0", help="Print only full paths, each ended by NUL, for xargs -0.")
@click.option("--sheet", metavar="FILE", help="Also save thumbnails, as .html, .png or .jpg.")
def query(
    store: str,
    images: tuple[str, ...],
    vector: str | None,
    k: int | None,
    snapshot: int | None,
    as_json: bool,
    as_csv: bool,
    print0: bool,
    sheet: str | None,
    **settings: Any,
) -> None:
    """Find the nearest images, exactly.

    An IMAGE is a file, a URL, or - for standard input. Several are answered in one scan.

    \b
    Examples:
      cbir query photos.cbir cat.jpg -k 20 --sheet cats.html
      cbir query photos.cbir --id 2026/owl.jpg --folder 2025 --where 'width >= 2000'
      cbir query photos.cbir a.jpg b.jpg --combine --unlike c.jpg -0 | xargs -0 ls -l
    """
    if print0 and (as_json or as_csv):
        raise click.UsageError("Choose one of --print0, --json and --csv.")
    if vector:
        from cbir_tasks.indexing.importing import load_array

        settings["vector"] = load_array(vector)
    opened = cbir_tasks.open_store(store, snapshot, monitor=Console())
    k = k or (10 if settings["max_distance"] is None else max(len(opened), 1))
    examples = [sys.stdin.buffer if image == "-" else image for image in images]
    results = opened.query(examples, k, **settings)
    if sheet:
        opened.show(results).save(sheet)
    if print0:
        _print_paths(results, opened.contents.manifest.source)
    elif not print_results(results, as_json, as_csv):
        _print_queries(results.to_pylist())


def _print_paths(results: Any, source: str | None) -> None:
    from cbir_tasks.images.names import to_name

    root = source if source is None or "://" not in source else source.partition("?")[0]
    for path in dict.fromkeys(results["path"].to_pylist()):
        sys.stdout.buffer.write(os.fsencode(f"{root}/{to_name(path)}" if root else path) + b"\0")


def _print_queries(rows: list[dict[str, Any]]) -> None:
    if not rows:
        tell("No image matches.")
    starts = [number for number, row in enumerate(rows) if row["rank"] == 1]
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        found = rows[start:stop]
        say(f"Query: {found[0]['query']}")
        print_table(
            found, [name for name in ("rank", "distance", "score", "path") if name in found[0]]
        )
        for row in found if "explanation" in found[0] else ():
            say()
            say(f"Rank {row['rank']}, {row['path']}:")
            lines = []
            for name, group in groupby(row["explanation"], lambda part: part["descriptor"]):
                shares = [part["share"] for part in group]
                tiles = " ".join(f"{share:.4f}" for share in shares) if len(shares) > 1 else ""
                lines.append({"descriptor": name, "share": sum(shares), "by tile": tiles})
            print_table(lines)
        if stop < len(rows):
            say()


@command()
@options.together(options.store, options.recipe)
@click.option(
    "--max-distance",
    type=click.FloatRange(0),
    metavar="D",
    help="How far near copies may lie apart; 0 finds only identical pictures.",
)
@click.option("--out", metavar="FILE.html", help="Also save a gallery of the groups.")
@options.together(options.snapshot, options.cluster, options.as_json, options.as_csv)
def duplicates(
    store: str, out: str | None, snapshot: int | None, as_json: bool, as_csv: bool, **settings: Any
) -> None:
    """List groups of exact and near copies. Nothing is deleted.

    Near copies are resized, recompressed or lightly cropped. Each group starts with its largest
    picture.

    \b
    Example:
      cbir duplicates photos.cbir --out copies.html
    """
    opened = cbir_tasks.open_store(store, snapshot, monitor=Console())
    groups = opened.duplicates(**settings)
    if out:
        opened.show(groups).save(out)
    if not print_results(groups, as_json, as_csv):
        print_table(groups.to_pylist(), ["group", "kind", "distance", "path"])
        tell(f"{len(groups['group'].unique()):,} groups, {len(groups):,} images.")


@command()
@options.store
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--token", envvar="CBIR_TOKEN", show_envvar=True, help="A secret that every request must carry."
)
def serve(store: str, host: str, port: int, token: str | None) -> None:
    """Serve a search page and a JSON API.

    New snapshots are taken up without a restart.

    \b
    Examples:
      cbir serve photos.cbir
      CBIR_TOKEN=$(openssl rand -hex 16) cbir serve photos.cbir --host 0.0.0.0
    """
    from cbir_tasks.web.server import serve

    serve(cbir_tasks.open_store(store), host, port, token, tell)


COMMANDS = [query, duplicates, serve]

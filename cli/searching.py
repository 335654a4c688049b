"""The commands that search a store: query, list and serve."""

import io
import json
import os
import sys
from itertools import groupby
from typing import Any

import click

import cbir_tasks

from . import options
from .options import all_of, command, flag, one_of
from .output import (
    Console,
    check_one_form,
    harmless,
    print_pages,
    print_paths,
    print_results,
    print_table,
    say,
    tell,
)

_print0 = flag(
    "--print0", "-0", "print0", help="Print only full paths, each ended by NUL, for xargs -0."
)


@command()
@options.store
@click.argument("images", nargs=-1, metavar="[IMAGE]...")
@one_of(cbir_tasks.Store.query, "k", default=None, show_default="10, or all within --max-distance")
@all_of(cbir_tasks.Store.query, but=["images", "k"])
@options.together(options.snapshot, options.as_json, options.as_csv)
@_print0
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
    """Find the nearest images, by default exactly.

    An IMAGE is a file, a URL, a folder of images, or - for standard input.
    Several are answered in one scan.

    \b
    Examples:
      cbir query photos.cbir cat.jpg -k 20 --sheet cats.html
      cbir query photos.cbir --id 2026/owl.jpg --folder 2025 --where 'width >= 2000'
      cbir query photos.cbir a.jpg b.jpg --combine --unlike c.jpg -0 | xargs -0 ls -l
      cbir query photos.cbir --text 'a red bus' --unlike-text 'at night'
      cbir query catalog.cbir snapshot.jpg --recipe instances --sheet found.html
    """
    check_one_form(as_json, as_csv, print0)
    if vector:
        from cbir_tasks.files.vector_files import load_array

        settings["vector"] = load_array(vector)
    current = cbir_tasks.open_store(store, snapshot, monitor=Console())
    if k is not None or settings["max_distance"] is not None:
        settings["k"] = max(len(current), 1) if k is None else k
    piped = io.BytesIO(sys.stdin.buffer.read() if "-" in images else b"")
    piped.name = "<stdin>"
    examples = [piped if image == "-" else image for image in images]
    results = current.query(examples, **settings)
    notes = results.schema.metadata or {}
    if measured := notes.get(b"cbir.recall"):
        tell(f"Recall, as measured on the store's own vectors: {measured.decode()}")
    if sheet:
        current.show(results, examples).save(sheet)
    if print0:
        print_paths(current.full_paths(results["path"].unique().to_pylist()), print0)
    elif not print_results(results, as_json, as_csv):
        _print_queries(results.to_pylist())
    filtered = any(settings[name] for name in ("folder", "glob", "where"))
    place = "among the images that pass the filters" if filtered else "in the store"
    for name in json.loads(notes.get(b"cbir.not_found", "[]")):
        tell(f"Not found {place}: {harmless(name)}. No result is verified.")


@command("list")
@options.store
@all_of(cbir_tasks.Store.table)
@options.together(options.snapshot, options.as_json, options.as_csv, _print0)
def list_images(
    store: str, snapshot: int | None, as_json: bool, as_csv: bool, print0: bool, **settings: Any
) -> None:
    """List a store's images with their columns, or those that pass the filters.

    \b
    Examples:
      cbir list photos.cbir --where 'taken >= 2026-01-01' --where 'camera ~ Nikon'
      cbir list photos.cbir --folder 2025 --column path --column taken --csv
    """
    check_one_form(as_json, as_csv, print0)
    current = cbir_tasks.open_store(store, snapshot)
    rows = current.table(**settings | ({"columns": "path"} if print0 else {}))
    if print0:
        print_paths(current.full_paths(rows["path"].to_pylist()), print0)
    elif not print_results(rows, as_json, as_csv):
        filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
        print_pages(rows.select(filled))
        if not len(rows):
            tell("No image matches.")


def _print_queries(rows: list[dict[str, Any]]) -> None:
    if not rows:
        tell("No image matches.")
    starts = [number for number, row in enumerate(rows) if row["rank"] == 1]
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        found = rows[start:stop]
        say(f"Query: {found[0]['query']}")
        apart = ["query", "path", "explanation"]
        apart += ["outline", "query_outline"] if "query_outline" in found[0] else []
        carried = [name for name in found[0] if name not in apart]
        print_table(found, [*carried, "path"])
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
@options.store
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any free one.",
)
@click.option(
    "--token",
    envvar="CBIR_TOKEN",
    show_envvar=True,
    help="A secret that every request must carry. Prefer the variable, which `ps` does not show.",
)
def serve(store: str, host: str, port: int, token: str | None) -> None:
    """Serve a search page and a JSON API.

    Without a token, only you can use them. New snapshots are taken up without a restart.

    \b
    Examples:
      cbir serve photos.cbir
      CBIR_TOKEN=$(openssl rand -hex 16) cbir serve photos.cbir --host 0.0.0.0
    """
    from cbir_tasks.web.server import serve

    if token and token != os.environ.get("CBIR_TOKEN"):
        tell("Other users of this machine can read --token with `ps`. Set CBIR_TOKEN instead.")
    serve(cbir_tasks.open_store(store), host, port, token, tell)


COMMANDS = [query, list_images, serve]

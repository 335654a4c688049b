"""What commands print: results on standard output, progress and notes on standard error."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import repeat
from typing import Any

import click

from cbir_tasks import CbirError
from cbir_tasks.runtime.progress import Monitor

Rows = Sequence[Mapping[str, Any]]
_LOG_SECONDS = 15
_PAGE_ROWS = 10_000
"""A long table is printed a page at a time, so that it never becomes Python objects as a whole."""


def harmless(text: str) -> str:
    """Text in which no character can steer a terminal."""
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str = "") -> None:
    click.echo(harmless(text))


def tell(text: str) -> None:
    click.echo("\n".join(map(harmless, text.split("\n"))), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1, default=str))


def print_outcome(summary: Mapping[str, Any], as_json: bool, sentence: str) -> None:
    """What a command did: its summary as JSON, or else the sentence."""
    if as_json:
        print_json(summary)
    else:
        say(sentence)


def print_paths(paths: Iterable[str], print0: bool) -> None:
    """Full paths as the system spells them, each ended by NUL or else by a line break."""
    from cbir_tasks.files.names import to_name

    names = [os.fsencode(to_name(path)) for path in paths]
    # Half of a name that is split in two may be the name of a file that must stay.
    if not print0 and any(byte < 32 or byte == 127 for name in names for byte in name):
        raise CbirError("A name has a line break or a control character. Add -0.")
    sys.stdout.buffer.writelines(name + (b"\0" if print0 else b"\n") for name in names)


def print_table(rows: Rows, columns: Sequence[str] | None = None) -> None:
    """Aligned columns, with numbers to the right."""
    if rows:
        _print_columns({name: [row[name] for row in rows] for name in columns or rows[0]})


def print_pages(table: Any) -> None:
    """As `print_table`, for an Arrow table of any length. Each page has its own heading."""
    for page in _pages(table):
        _print_columns(page.to_pydict())


def _pages(table: Any) -> Iterator[Any]:
    return (table[start : start + _PAGE_ROWS] for start in range(0, len(table), _PAGE_ROWS))


def _print_columns(columns: Mapping[str, list[Any]]) -> None:
    padded = []
    for name, values in columns.items():
        first = next((value for value in values if value is not None), "")
        pad = str.ljust if isinstance(first, str | date) else str.rjust
        cells = [harmless(name), *map(_cell, values)]
        padded.append(map(pad, cells, repeat(max(map(len, cells)))))
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True)))


def check_one_form(as_json: bool, as_csv: bool, print0: bool | None = None) -> None:
    """Refuse two forms of output before the work is done. Not every command has `--print0`."""
    if as_json + as_csv + bool(print0) > 1:
        forms = "--json and --csv" if print0 is None else "--print0, --json and --csv"
        raise click.UsageError(f"Choose one of {forms}.")


def print_results(table: Any, as_json: bool, as_csv: bool) -> bool:
    """Print an Arrow table in the form asked for; False if none was."""
    check_one_form(as_json, as_csv)
    if as_json:
        _print_json_rows(table)
    elif as_csv:
        from cbir_tasks.reports.tables import to_csv

        sys.stdout.write(to_csv(table))
    return as_json or as_csv


def _print_json_rows(table: Any) -> None:
    """One array, with a row on each line."""
    encode = json.JSONEncoder(default=str).encode
    sys.stdout.write("[")
    for number, page in enumerate(_pages(table)):
        sys.stdout.write((",\n" if number else "\n") + ",\n".join(map(encode, page.to_pylist())))
    sys.stdout.write("\n]\n")


def size(count: float) -> str:
    power = min(max(len(str(int(count))) - 1, 0) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, datetime):
        return f"{value.astimezone() if value.tzinfo else value:%Y-%m-%d %H:%M:%S}"
    return harmless(str(value))


class Console(Monitor):
    """Draws a bar on a terminal, and writes a line now and then to a log."""

    @contextmanager
    def progress(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        start = shown = time.monotonic()
        done = 0

        def status() -> str:
            rate = done / (time.monotonic() - start)
            left = round((total - done) / rate) if rate else 0
            return f"{done:,}/{total:,}  {rate:,.0f}/s  {left // 60}:{left % 60:02} left"

        with _bar(name, total) as draw:

            def advance(amount: int) -> None:
                nonlocal done, shown
                done += amount
                now = time.monotonic()
                if draw:
                    draw(done, status())
                elif now > shown + _LOG_SECONDS or (done == total and now > start + 1):
                    tell(f"{name}: {status()}")
                    shown = now

            yield advance

    def note(self, text: str) -> None:
        tell(text)


@contextmanager
def _bar(name: str, total: int) -> Iterator[Callable[[int, str], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[status]}"),
    )
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(name, total=total, status="starting")
        yield lambda done, status: bars.update(task, completed=done, status=status)

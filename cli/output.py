"""What commands print: results on standard output, progress and notes on standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import click

from cbir_tasks.runtime.progress import Monitor

Rows = Sequence[Mapping[str, Any]]
_LOG_SECONDS = 15


def harmless(text: str) -> str:
    """Text in which no character can steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str = "") -> None:
    click.echo(harmless(text))


def tell(text: str) -> None:
    click.echo("\n".join(map(harmless, text.split("\n"))), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1, default=str))


def print_table(rows: Rows, columns: Sequence[str] | None = None) -> None:
    """Aligned columns, with numbers to the right."""
    if not rows:
        return
    names = columns or list(rows[0])
    lines = [list(names), *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    firsts = (next((row[name] for row in rows if row[name] is not None), 0) for name in names)
    pads = [str.ljust if isinstance(first, str | date) else str.rjust for first in firsts]
    cells = (zip(pads, line, widths, strict=True) for line in lines)
    click.echo("\n".join("  ".join(pad(c, w) for pad, c, w in line).rstrip() for line in cells))


def print_results(table: Any, as_json: bool, as_csv: bool) -> bool:
    """Print an Arrow table in the form asked for; False if none was."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    if as_json:
        print_json(table.to_pylist())
    elif as_csv:
        from cbir_tasks.reports.tables import to_csv

        sys.stdout.write(to_csv(table))
    return as_json or as_csv


def size(count: float) -> str:
    power = min(max(len(str(int(count))) - 1, 0) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, datetime):
        return f"{value.astimezone() if value.tzinfo else value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else harmless(str(value))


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

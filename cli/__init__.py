"""The `cbir` command. Nothing heavy is imported until a command needs it."""

import gc
import os
import sys
from contextlib import suppress

import click

from cbir_tasks import __version__
from cbir_tasks.errors import CbirError
from cbir_tasks.runtime.tuning import tune_own_process

from . import duplicates, jobs, recipes, searching, stores
from .stopping import exit_soon, stop_on_signals
from .tuning import tune_interpreter


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="cbir")
def cli() -> None:
    """Index image stores, search them by example, and evaluate retrieval.

    \b
    Examples:
      cbir run                              try it all on a built-in sample
      cbir index photos photos.cbir         index a folder; again to update
      cbir query photos.cbir cat.jpg        find the nearest images
      cbir serve photos.cbir                search in a browser
      cbir evaluate photos.cbir --out out   measure, with folders as classes
    """
    tune_own_process()


for module in (duplicates, jobs, recipes, searching, stores):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    """Run a command, and tell of a fault in a line or two. CBIR_DEBUG=1 shows its traceback."""
    stop_on_signals()
    tune_interpreter()
    try:
        status = cli.main(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        status = 0
    except click.UsageError as error:
        hint = f"\nSee `{error.ctx.command_path} --help`." if error.ctx else ""
        status = _fail(error.format_message() + hint, 2)
    except click.Abort:
        status = _fail("Interrupted. Run the same command again to go on.", 130)
        exit_soon(status)
    except Exception as error:
        if os.environ.get("CBIR_DEBUG"):
            raise
        status = _fail(_explain(error), 1)
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    gc.freeze()  # Nor is it worth a search at the exit.
    sys.exit(status)


def _explain(error: Exception) -> str:
    from cbir_tasks.files.locations import redact, why

    if isinstance(error, CbirError):
        return redact(str(error))
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return redact(f"{place}{why(error)}. Mend that and run again; finished work is kept.")
    summary = (str(error).splitlines() or [""])[0]
    return redact(f"{type(error).__name__}: {summary}\nSet CBIR_DEBUG=1 to see where it arose.")


def _fail(message: str, status: int) -> int:
    from .output import harmless

    click.echo("Error: " + "\n".join(map(harmless, message.split("\n"))), err=True)
    return status

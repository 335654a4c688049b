"""Start Python processes of our own, in which any setting may be changed."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def start_module(name: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Run `python -m name` with this process's import path, and a pipe to its standard input.

    It has a session of its own, so Ctrl-C reaches only its owner, who ends it in order. It should
    also end when the pipe closes, since its owner may have been killed.
    """
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *map(str, arguments)],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path} | options.pop("env", {}),
        start_new_session=True,
        **options,
    )


def stop(child: "subprocess.Popen[bytes]", seconds: float) -> None:
    """Close its pipe, and kill it if it has not ended in this time."""
    try:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=seconds)
    finally:
        child.kill()
        child.wait()

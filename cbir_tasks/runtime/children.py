"""Start Python processes of our own, in which any setting may be changed."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Workers fill the cores, so no library is to start threads of its own.
_ONE_THREAD = {
    **{f"{name}_NUM_THREADS": "1" for name in ("MKL", "OMP", "OPENBLAS")},
    "OPENCV_FOR_THREADS_NUM": "1",
}


def start_module(name: str, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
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


def start_for_tasks(name: str) -> tuple[subprocess.Popen[bytes], Connection]:
    """As `start_module`, with a private line. The child's argument is its end's descriptor."""
    from multiprocessing import Pipe

    ours, theirs = Pipe()
    with theirs:
        descriptor, variables = theirs.fileno(), _ONE_THREAD | dict(os.environ)
        return start_module(name, descriptor, pass_fds=[descriptor], env=variables), ours


def stop(child: subprocess.Popen[bytes], seconds: float) -> None:
    """Close its pipe, and kill it if it has not ended in this time."""
    try:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=seconds)
    finally:
        child.kill()
        child.wait()

"""End the command on Ctrl-C or SIGTERM, whatever its threads are blocked in.

Python handles a signal only once its main thread runs. That never happens while the thread waits
for a dead NFS server, or while native code hangs with the GIL. So another process keeps watch.
"""

import atexit
import os
import re
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_SIGNALS = signal.SIGINT, signal.SIGTERM
_GRACE_SECONDS = 20
"""Time enough to stop workers and servers in order."""
_EXIT_SECONDS = 5


def stop_on_signals() -> None:
    """Treat SIGTERM as Ctrl-C, and be killed if that has no effect. Call it before any thread."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "linux":
        return
    heard, told = os.pipe()
    command = os.getpid()
    if not (guard := os.fork()):
        try:
            os.close(told)
            _guard(command, heard)
        finally:
            os._exit(0)
    os.close(heard)
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)  # This write needs no GIL.
    atexit.register(_dismiss, guard)


def exit_soon(status: int) -> None:
    """Python waits for its threads before it exits. Keep it from waiting for good."""
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def _guard(command: int, heard: int) -> None:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    while os.getppid() == command and not _is_undelivered(command):
        if select.select([heard], [], [], 1)[0]:
            numbers = os.read(heard, 64)
            if not numbers or any(number in numbers for number in _SIGNALS):
                break
    deadline = time.monotonic() + _GRACE_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        if select.select([heard], [], [], left)[0] and not os.read(heard, 64):
            return  # The command has ended.
    if os.getppid() == command:
        os.kill(command, signal.SIGKILL)  # First, since the write may block too.
        os.write(2, b"Error: Killed, since it did not stop. Run the same command again to go on.\n")


def _is_undelivered(command: int) -> bool:
    """Whether a signal waits for a thread that the kernel wakes only to kill it."""
    pending = re.findall(rb"ShdPnd:\s*(\w+)", Path(f"/proc/{command}/status").read_bytes())
    return any(int(mask, 16) >> (number - 1) & 1 for mask in pending for number in _SIGNALS)


def _dismiss(guard: int) -> None:
    """Not every container has a process that collects orphans."""
    with suppress(OSError):
        os.kill(guard, signal.SIGKILL)
        os.waitpid(guard, 0)

"""Ctrl-C and SIGTERM end a command, whatever its threads are blocked in."""

import signal
import sys

import pytest

from tests.support.servers import alive, family, running, wait_for

SCRIPT = """
import ctypes, os, pathlib, signal, sys, threading
import cbir_cli
from cbir_tasks.runtime.threads import prefetch

cbir_cli.stopping._GRACE_SECONDS, cbir_cli.stopping._EXIT_SECONDS = {grace}, {exit}

def block(_=None):
    pathlib.Path("blocked").touch()
    open("fifo")

def hold_the_gil():
    libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
    sys.setswitchinterval(100)
    libc.creat(b"blocked", 0o600)
    libc.open(b"fifo", os.O_RDONLY)

@cbir_cli.cli.command()
def hang():
    os.mkfifo("fifo")
    {how}

cbir_cli.main()
"""
BLOCKS = {
    "a read ahead": ("next(prefetch(block, [0], 1, int))", 100, 100, 130),
    "a thread that Python waits for": (
        "threading.Thread(target=block).start(); threading.Event().wait()",
        100,
        0.1,
        130,
    ),
    "the GIL": (
        "threading.Thread(target=hold_the_gil).start(); threading.Event().wait()",
        0.1,
        100,
        -9,
    ),
    "a wait that no handler interrupts": (
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM]); block()",
        0.1,
        100,
        -9,
    ),
}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("how", "grace", "exit", "status"), BLOCKS.values(), ids=BLOCKS)
def test_a_signal_ends_the_command(tmp_path, number, how, grace, exit, status):
    script = SCRIPT.format(how=how, grace=grace, exit=exit)
    with running([sys.executable, "-c", script, "hang"], log := tmp_path / "log") as command:
        wait_for((tmp_path / "blocked").exists, "the command to block", 60)
        processes = family(command.pid)
        command.send_signal(number)
        assert command.wait(60) == status
    wait_for(lambda: not alive(processes), "its processes to end", 60)
    assert log.read_text().strip().startswith("Error: ") and "Traceback" not in log.read_text()

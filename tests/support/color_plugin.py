"""Cheap descriptors for CBIR_PLUGINS. Certain shades of blue make `fragile` misbehave."""

import ctypes
import os
import signal
import time
from pathlib import Path

import cbir_tasks as cbir

CRASH, HANG, HANG_WITH_GIL, PREEMPT, GREEDY = range(201, 206)


@cbir.descriptor("color")
def color(tile, gain=1.0):
    return tile.rgb.mean((0, 1)) * gain


@cbir.descriptor("fragile")
def fragile(tile, notes="", always=False):
    """It tells of its doings by files in the folder `notes`."""
    shade = CRASH if always else tile.rgb[0, 0, 2]
    if shade == CRASH:
        os.kill(os.getpid(), signal.SIGKILL)
    elif shade == HANG:
        Path(notes, "hanging").touch()
        while not Path(notes, "release").exists():
            time.sleep(0.05)
    elif shade == HANG_WITH_GIL:
        ctypes.PyDLL(None).sleep(30)
    elif shade == GREEDY:
        raise MemoryError
    elif shade == PREEMPT and (token := next(Path(notes).glob("preempt*"), None)):
        token.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return tile.rgb.mean((0, 1))

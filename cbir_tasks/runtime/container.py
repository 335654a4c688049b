"""The limits that a container, a batch job or a service puts on this process, by its cgroups.

Dask reads them too, but a small job is not to wait for its import.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def cpu_limit(root: str = "/") -> float:
    """How many cores' time may be used, which may be a fraction, or infinity."""
    limit = math.inf
    for group in _groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limit = min(limit, quota / period)
    return limit


@cache
def memory_limit(root: str = "/") -> int:
    """How many bytes may be used: the machine's, or fewer."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def _groups(root: str, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups, version 1 or 2, and of all that enclose them."""
    with suppress(OSError):
        for line in os.fsdecode(Path(root, "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = Path(root, "sys/fs/cgroup", controller if controllers else "")
                group = Path(name.lstrip("/"))
                yield from (mount / each for each in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in those of the files that exist, without "max" and -1, which set no limit."""
    words = []
    for file in files:
        with suppress(OSError):
            words += (group / file).read_text().split()
    return [int(word) for word in words if word.isdigit()]

"""The local cache: what can be rebuilt from a store or a model, within a bounded size.

An entry is a folder named `kind-name`. Entries of one name, such as a view with its codes and its
graph, are of use only together, so they stay and go together.
"""

import errno
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from .cache_folders import cache_faults, cache_limit
from .cache_folders import cache_folder as cache_folder
from .seals import SEALED, is_whole, read_sealed, seal_folder

_DRAFT = ".draft"
_VIEW = "view-"
_SWEEP_SECONDS = 5


def cached(key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`. If it is absent or damaged, one process fills it with `build`."""
    return open_cached(key, build, lambda folder: folder)


def open_cached[Opened](
    key: str, build: Callable[[Path], object], read: Callable[[Path], Opened]
) -> Opened:
    """`read(cached(key, build))`, also if another process evicts the entry between the two.

    What `read` has opened or mapped stays readable after an eviction.
    """
    entry = cache_folder("entries") / key
    with cache_faults(entry.parent.parent):
        with suppress(FileNotFoundError):
            if is_whole(entry):
                os.utime(entry)
                return read(entry)
        with lock(key):
            if not is_whole(entry):
                _add(entry, build)
            return read(entry)


def has_entry(key: str) -> bool:
    """Whether an entry is there. It may still prove damaged, or be evicted."""
    return (cache_folder("entries") / key).is_dir()


def discard(key: str) -> None:
    """Remove an entry that its reader found damaged, so that it is built again."""
    entry = cache_folder("entries") / key
    with cache_faults(entry.parent.parent), lock(key):
        _remove(entry)


def check_cache() -> list[str]:
    """Read all of the cache against its checksums. Remove what is damaged, and return its names."""
    entries, damaged = cache_folder("entries"), []
    with cache_faults(entries.parent):
        for entry in sorted(entries.iterdir()):
            if entry.suffix != _DRAFT:
                with lock(entry.name):
                    if entry.is_dir() and not is_whole(entry, in_full=True):
                        _remove(entry)
                        damaged.append(entry.name)
        for folder in map(cache_folder, ("evaluations", "kernels")):
            for file in sorted(folder.glob(f"*/*{SEALED}")):
                if read_sealed(file) is None:
                    with suppress(FileNotFoundError):
                        file.unlink()
                        damaged.append(file.relative_to(folder.parent).as_posix())
    return damaged


def lock(key: str, *, wait: bool = True) -> AbstractContextManager[Any]:
    """Keep other processes from building or removing an entry. A held lock is a TimeoutError."""
    from filelock import FileLock

    return FileLock(cache_folder("locks") / key, timeout=-1 if wait else 0)


def save_array(path: Path, array: Any) -> None:
    """Write a .npy file. `np.save` would leave a small one cut short on a full disk, silently."""
    import numpy as np

    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)


def _add(entry: Path, build: Callable[[Path], object]) -> None:
    try:
        size = _fill(entry, build)
    except OSError as error:
        # The disk may hold less than the limit, and then it is old entries that fill it.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not _evict(entry, room=0):
            raise
        size = _fill(entry, build)
    # Sweeping visits every entry, so a burst of small ones shares one sweep.
    swept, limit = cache_folder("locks") / "swept", cache_limit()
    due = not swept.exists() or abs(time.time() - swept.stat().st_mtime) > _SWEEP_SECONDS
    if due or size >= limit / 100:
        swept.touch()
        _evict(entry, limit)


def _fill(entry: Path, build: Callable[[Path], object]) -> int:
    """Build an entry, which appears whole or not at all, and return its size."""
    _remove(entry)
    draft = entry.with_name(entry.name + _DRAFT)
    draft.mkdir()
    try:
        build(draft)
        size = seal_folder(draft)
        draft.rename(entry)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return size


def _remove(entry: Path) -> None:
    """Remove an entry at one stroke, with any draft that a killed process left of it."""
    draft = entry.with_name(entry.name + _DRAFT)
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(entry.rename(draft), ignore_errors=True)


def _evict(new: Path, room: float) -> bool:
    """Remove the least recently used entries beyond `room` bytes, and tell whether any went.

    The new entry's family stays whatever its size. So does that of the view last used, since the
    small things that a search fetches on its way must not cost it its view.
    """
    keys: dict[str, set[str]] = defaultdict(set)
    sizes: dict[str, int] = defaultdict(int)
    used: dict[str, float] = defaultdict(float)
    for entry in new.parent.iterdir():
        key = entry.name.removesuffix(_DRAFT)
        family = _family(key)
        with suppress(FileNotFoundError):
            sizes[family] += sum(file.stat().st_size for file in entry.rglob("*"))
            used[family] = max(used[family], entry.stat().st_mtime)
            keys[family].add(key)
    families = sorted(keys, key=used.__getitem__, reverse=True)
    views = [family for family in families if _VIEW + family in keys[family]]
    spared = {_family(new.name), *([] if new.name.startswith(_VIEW) else views[:1])}
    room -= sum(sizes[family] for family in spared)
    evicted = False
    for family in families:
        if family not in spared and (room := room - sizes[family]) < 0:
            for key in keys[family]:
                with suppress(OSError), lock(key, wait=False):
                    _remove(new.with_name(key))
                    evicted = True
    return evicted


def _family(key: str) -> str:
    return key.partition("-")[2] or key

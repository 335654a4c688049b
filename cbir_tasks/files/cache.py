"""The local cache: what can be rebuilt from a store or a model, within a bounded size."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

DEFAULT_GIGABYTES = 20.0


def cache_folder(name: str) -> Path:
    """A writable folder of the cache, private to this user."""
    chosen = os.environ.get("CBIR_CACHE")
    root = Path(chosen or platformdirs.user_cache_dir("cbir"))
    with suppress(OSError):
        root.mkdir(0o700, parents=True, exist_ok=True)
    if not chosen and not os.access(root, os.W_OK):
        # Containers often have no writable home. Child processes inherit the choice.
        root = Path(os.environ.setdefault("CBIR_CACHE", tempfile.mkdtemp(prefix="cbir-")))
    (root / name).mkdir(exist_ok=True)
    return root / name


def cached(key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`. If it is absent, one process fills it with `build`, atomically."""
    entry = cache_folder("entries") / key
    if not entry.exists():
        from filelock import FileLock

        with FileLock(cache_folder("locks") / key):
            if not entry.exists():
                draft = entry.with_name(f"{key}.draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                try:
                    build(draft)
                    for file in draft.iterdir():  # Or a power cut could leave zeros in it.
                        with file.open("r+b") as stream:
                            os.fsync(stream.fileno())
                    draft.rename(entry)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
                # Sweeping visits every entry, so a burst of small ones shares one sweep.
                swept = cache_folder("locks") / "swept"
                if not swept.exists() or time.time() - swept.stat().st_mtime > 5:
                    swept.touch()
                    _evict(spare=entry)
    os.utime(entry)
    return entry


def _evict(spare: Path) -> None:
    """Remove the least recently used entries beyond the size limit. Open files stay readable."""
    from filelock import FileLock, Timeout

    room = float(os.environ.get("CBIR_CACHE_GB", DEFAULT_GIGABYTES)) * 1e9
    entries = []
    for entry in spare.parent.iterdir():
        with suppress(FileNotFoundError):
            size = sum(file.stat().st_size for file in entry.iterdir())
            entries.append((entry.stat().st_mtime, size, entry))
    for _, size, entry in sorted(entries, reverse=True):
        room -= size
        if room < 0 and entry != spare:
            key = entry.name.removesuffix(".draft")
            with suppress(Timeout, OSError), FileLock(cache_folder("locks") / key, timeout=0):
                shutil.rmtree(entry.rename(entry.with_name(f"{key}.draft")))

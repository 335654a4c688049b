"""How Prefect is set up for cbir. A user's own settings win over these."""

import logging
import os
import re
import threading
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from cbir_tasks.errors import CbirError
from cbir_tasks.runtime.tuning import tune_own_process

OWNER = "CBIR_SCHEDULE_PID"
"""Set for the runs that `cbir schedule` starts."""


def follow_owner() -> None:
    """End a scheduled run if its `cbir schedule` is killed, so that it overlaps no later run."""
    if (owner := os.environ.pop(OWNER, None)) is None:
        return
    tune_own_process()
    spare_console()

    def watch() -> None:
        import psutil  # type: ignore[import-untyped, unused-ignore]

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(owner))
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)  # A job may be killed at any instant, and its local workers follow it.

    threading.Thread(target=watch, daemon=True).start()


def spare_console() -> None:
    """Keep the tracebacks of faults that are otherwise explained off the console."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    import httpx
    from websockets import WebSocketException

    fault = record.exc_info[1] if record.exc_info else None
    cut_off = isinstance(fault, ConnectionError | httpx.TransportError | WebSocketException)
    if cut_off and not record.name.startswith(("prefect.flow_runs", "prefect.task_runs")):
        record.exc_info = record.exc_text = None  # Prefect lost its server, and its line says so.
    return not isinstance(fault, CbirError)  # The run's last line tells of it.


def load_prefect() -> None:
    """Import Prefect without its reporting home, and without Dask's log on the console."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    import distributed  # noqa: F401
    import prefect  # noqa: F401


def private_defaults() -> AbstractContextManager[Any]:
    from prefect.settings import temporary_settings

    return temporary_settings(set_defaults={"server.analytics_enabled": False})


def configured_api() -> str | None:
    """The URL of the user's Prefect API. Prefect is imported only if some file may name one."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")
    for file in (profiles, ".env", "prefect.toml", "pyproject.toml"):
        with suppress(OSError):
            mark = rb"tool\.prefect" if file == "pyproject.toml" else rb"(?is)api.*url"
            if re.search(mark, Path(file).expanduser().read_bytes()):
                load_prefect()
                from prefect.settings import get_current_settings

                return get_current_settings().api.url
    return None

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
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_news)

    def watch() -> None:
        import psutil  # type: ignore[import-untyped, unused-ignore]

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(owner))
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)  # A job may be killed at any instant, and its local workers follow it.

    threading.Thread(target=watch, daemon=True).start()


def _is_news(record: logging.LogRecord) -> bool:
    """Keep an explained fault's tracebacks off the console. The run's last line tells of it."""
    return not (record.exc_info and isinstance(record.exc_info[1], CbirError))


def load_prefect() -> None:
    """Import Prefect without its reporting home, and without Dask's log on the console."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    import distributed  # noqa: F401
    import prefect  # noqa: F401


def private_defaults() -> AbstractContextManager[Any]:
    from prefect import settings

    return settings.temporary_settings(
        # With no API there is nothing else to run on, whatever a profile says.
        updates={settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True},
        set_defaults={
            settings.PREFECT_SERVER_ANALYTICS_ENABLED: False,
            settings.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 180,
        },
    )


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

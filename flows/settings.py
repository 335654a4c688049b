"""How Prefect is set up for cbir. A user's own settings win over these."""

import os
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any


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
            if re.search(mark, Path(file).read_bytes()):
                load_prefect()
                from prefect.settings import get_current_settings

                return get_current_settings().api.url
    return None

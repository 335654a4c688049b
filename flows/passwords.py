"""The password of a Prefect server of our own: the user's, or one that is kept in a file."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from cbir_tasks.errors import CbirError


def chosen_password() -> str | None:
    """The password that the user has set for Prefect's server, or else for its clients."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    for secret in (settings.server.api.auth_string, settings.api.auth_string):
        if secret and (password := secret.get_secret_value()):
            if not password.isascii():
                raise CbirError("Prefect accepts only ASCII in PREFECT_SERVER_API_AUTH_STRING.")
            return password
    return None


@contextmanager
def password_file(origin: str, password: str) -> Iterator[Path]:
    """A file that tells a server's password to this user alone."""
    file = _file(origin.rpartition(":")[2])
    # It is private from the first instant, whatever the umask is and whatever had its name.
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        print(password, file=draft)
    Path(draft.name).replace(file)
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)


def known_password() -> AbstractContextManager[Any]:
    """Within this, clients have the password if the configured API is this user's schedule's."""
    from prefect.settings import get_current_settings, temporary_settings

    api, password = get_current_settings().api, None
    # Not `localhost`, which can also mean a stranger's server on the same port of ::1.
    own = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/api/?", api.url or "")
    if own and not api.auth_string:
        with suppress(OSError):
            password = _file(own[1]).read_text().strip()
    return temporary_settings({"api.auth_string": password} if password else {})


def _file(port: str) -> Path:
    from prefect.settings import get_current_settings

    return get_current_settings().home / f"cbir-password-{port}"

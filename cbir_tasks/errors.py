"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable


class CbirError(Exception):
    """A fault of the input or the environment, told in a line or two with its remedy."""


class BadImageError(CbirError):
    """These bytes are not a picture that can be indexed."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> CbirError:
    """The error for a name that is not among the choices, with the nearest one if any is near."""
    names = sorted(choices)
    if near := difflib.get_close_matches(name, names, n=1):
        return CbirError(f"Unknown {kind} {name!r}. Did you mean {near[0]!r}?")
    return CbirError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or '(none)'}.")

"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable
from typing import Any


class CbirError(Exception):
    """A fault of the input or the environment, told in a line or two with its remedy.

    Example:
        >>> cbir.load_recipe("tile")
        Traceback (most recent call last):
        cbir_tasks.errors.CbirError: Unknown recipe 'tile'. Did you mean 'tiles'? ...
    """


class OptionError(CbirError):
    """An option has a value that it cannot take. The command line calls that wrong usage."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name, self.fault = name, fault

    def __str__(self) -> str:
        return f"{self.name} {self.fault}."


class BadImageError(CbirError):
    """These bytes are not a picture that can be indexed."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> CbirError:
    """The error for a name that is not among the choices, with the nearest one if any is near."""
    names = sorted(choices)
    if near := difflib.get_close_matches(name, names, n=1):
        return CbirError(f"Unknown {kind} {name!r}. Did you mean {near[0]!r}?")
    return CbirError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or '(none)'}.")


def at_least(least: float, **options: float | None) -> None:
    """Refuse each option that is given and is too small, or is NaN."""
    for name, value in options.items():
        if value is not None and not value >= least:
            raise OptionError(name, f"must be {least} or more, not {value}")


def a_share(**options: float | None) -> None:
    """Refuse each option that is given and is not above 0 and at most 1."""
    for name, value in options.items():
        if value is not None and not 0 < value <= 1:
            raise OptionError(name, f"must be above 0 and at most 1, such as 0.95, not {value}")


class IncompleteError(CbirError):
    """An index run could not read many files. It committed the rest, as `error.summary` tells."""

    summary: dict[str, Any]

"""What the rest of the product knows of a descriptor."""

import pkgutil
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..errors import CbirError, unknown
from ..files.locations import redact
from ..once import cached_property

Parameters = Mapping[str, Any]


class DescriptorError(CbirError):
    """A descriptor gave no usable values, which may be the fault of the image or of its code."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name, self.fault = name, fault

    def __str__(self) -> str:
        return f"Descriptor {self.name} {self.fault}."

    @property
    def reason(self) -> str:
        """The words for a list of skipped files."""
        return f"descriptor {self.name} {self.fault}"


def in_a_line(error: BaseException) -> str:
    """What a user's code raised, fit to be shown and stored."""
    return redact(repr(error).partition("\n")[0])[:300]


@dataclass(frozen=True)
class Parameter:
    """A setting of a descriptor, of the type of its default; a tuple holds several values."""

    default: Any
    choices: Sequence[Any] = ()
    low: float = -float("inf")
    high: float = float("inf")
    matters: bool = True
    """False if it only tells where to find something, and so is no part of a fingerprint."""
    optional: bool = False
    """If True, recipes and fingerprints leave it out while it has its default."""

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(self.default, tuple):
            return self._check_one(name, value, type(self.default))
        if not isinstance(value, list | tuple) or not value:
            raise CbirError(f"{name} must be a list, such as {list(self.default)}.")
        return tuple(self._check_one(name, item, type(self.default[0])) for item in value)

    def _check_one(self, name: str, value: Any, kind: type) -> Any:
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise CbirError(f"{name} must be of type {kind.__name__}, not {value!r}.")
        if self.choices and value not in self.choices:
            raise unknown(name, str(value), map(str, self.choices))
        if isinstance(value, int | float) and not self.low <= value <= self.high:
            raise CbirError(f"{name} must be from {self.low} to {self.high}, not {value}.")
        return value


class Model(Hashable, Protocol):
    """The files that a descriptor runs. Two models are equal only if their files are."""

    @property
    def key(self) -> str:
        """Names what the files were made from. A store keeps them under it."""

    def names(self) -> Collection[str]: ...

    def read(self, name: str) -> memoryview: ...


@dataclass(frozen=True)
class Descriptor:
    """A function `(tile, **parameters) -> values`, or `-> regions x values`, and its settings."""

    name: str
    target: str | Callable[..., Any]
    """The function, or `module:function` to import it when first needed."""
    summary: str
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    version: int = 1
    """Raise it when the values change, and stores will compute them again."""
    columns: Callable[[Parameters], Sequence[str]] | None = None
    """A name for each value. Without it they are numbered."""
    batch: int = 0
    """If set, the function takes a list of up to this many tiles and returns a row for each."""
    pin: Callable[[Parameters], Parameters] | None = None
    """Returns parameters that fix what lies outside the code, such as a digest of weights."""
    milliseconds: float | Callable[[Model], float] = 0.3
    """The rough cost for one image, which sizes partitions. It may depend on the model."""
    workers: Callable[[], int | None] | None = None
    """Returns the most worker processes that this machine should start for it."""
    dtype: Literal["float32", "uint8"] = "float32"
    model: Callable[[Parameters], Model] | None = None
    """Returns files that are made when first read. The function then takes them as `model`, in
    place of its parameters."""

    @cached_property
    def function(self) -> Callable[..., Any]:
        found: Callable[..., Any] = (
            pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target
        )
        return found

    def column_names(self, parameters: Parameters) -> list[str] | None:
        try:
            return list(self.columns(parameters)) if self.columns else None
        except (Exception, SystemExit) as error:
            raise CbirError(
                f"Descriptor {self.name} failed to name its columns: {in_a_line(error)}."
            ) from error

    def complete(self, given: Parameters) -> dict[str, Any]:
        """The given parameters, checked, with defaults for the rest."""
        for name in given.keys() - self.parameters.keys():
            raise unknown(f"parameter of {self.name}", name, self.parameters)
        checked = {}
        for name, parameter in self.parameters.items():
            value = parameter.check(name, given.get(name, parameter.default))
            if not parameter.optional or value != parameter.default:
                checked[name] = value
        return checked

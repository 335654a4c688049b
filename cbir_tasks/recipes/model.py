"""A recipe, as data."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import xxhash
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..descriptors.declaration import Descriptor, Model
from ..once import cached_property

DistanceName = Literal[
    "euclidean", "cosine", "hausdorff", "hausdorff-values", "assignment", "keypoints"
]
LARGEST_VALUE = 1e15
"""Beyond it, squared distances overflow float32."""
_FINGERPRINT_VERSION = 1
IMPORTED = "imported"
"""The descriptor that stands for a store's imported vectors, which its `recipe` names."""
SET_DISTANCES = ("hausdorff", "assignment")
Name = Annotated[str, Field(pattern=r'^[^.\s/\\:*?"<>|][^\x00-\x1f/\\:*?"<>|]*$', max_length=80)]
"""Whatever can name a file, which a recipe's results are written to."""
Side = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=1, le=16)]


class Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Use(Data):
    """A descriptor by name. Every other key is one of its parameters."""

    model_config = ConfigDict(extra="allow")
    name: str

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model_extra or {}


class Group(Data):
    """Descriptors whose values are joined, scaled and weighed together."""

    descriptors: list[Use] = Field(min_length=1)
    size: tuple[Side, Side] | None = None
    """Resize to this width and height."""
    max_pixels: int | None = Field(None, ge=1)
    """Or reduce to this area, keeping the aspect."""
    grid: tuple[Count, Count] = (1, 1)
    """Rows and columns of tiles."""
    weight: float = Field(1.0, ge=0, le=1e6)
    power: float = Field(1.0, gt=0, le=1)
    """First, raise each value to this power, keeping its sign."""
    normalize: bool = False
    """Then scale each tile's vector to unit length."""
    standardize: bool = False
    """Then take z-scores over the collection."""
    balance: bool = False
    """Then center, and scale to unit total variance over the collection."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.size and self.max_pixels:
            raise ValueError("give size or max_pixels, not both")
        return self


class Projection(Data):
    """Join all groups and keep their principal components."""

    dimensions: int = Field(256, ge=1, le=4096)
    whitening: float = Field(0.0, ge=0, le=1)
    """0 keeps the principal components as they are; 1 evens out how near neighbors differ."""


class Recipe(Data):
    name: Name
    description: str = ""
    distance: DistanceName = "euclidean"
    groups: list[Group] = Field(min_length=1)
    projection: Projection | None = None

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if not any(group.weight for group in self.groups):
            raise ValueError("some group needs a weight above 0")
        if self.distance in SET_DISTANCES:
            if self.projection:
                raise ValueError(f"distance {self.distance} compares tiles, which projection mixes")
            if len({group.grid for group in self.groups}) > 1:
                raise ValueError(f"distance {self.distance} needs one grid for all groups")
        return self

    @model_validator(mode="after")
    def _keypoints_alone(self) -> Self:
        uses = [use for group in self.groups for use in group.descriptors]
        if self.has_keypoints or any(use.name == "keypoints" for use in uses):
            alone = self.groups == [Group.model_validate({"descriptors": uses[:1]})]
            if (
                not (self.has_keypoints and uses[0].name == "keypoints" and alone)
                or self.projection
            ):
                raise ValueError(
                    "keypoints are no vector: the descriptor and the distance of that name go "
                    "together, with no other descriptor, tiling, scaling or projection. "
                    "To join them with another recipe, re-rank its results by keypoints"
                )
        return self

    @property
    def has_keypoints(self) -> bool:
        return self.distance == "keypoints"

    @property
    def has_imported(self) -> bool:
        return any(use.name == IMPORTED for group in self.groups for use in group.descriptors)

    def with_uses(self, change: Callable[[Use], Use]) -> Self:
        """The recipe with each of its descriptors changed."""
        groups = [
            group.model_copy(update={"descriptors": list(map(change, group.descriptors))})
            for group in self.groups
        ]
        return self.model_copy(update={"groups": groups})


@dataclass(frozen=True)
class Feature:
    """One descriptor with its parameters on one tiling: what a store keeps an array of."""

    descriptor: Descriptor
    parameters: Mapping[str, Any]
    size: tuple[int, int] | None
    max_pixels: int | None
    grid: tuple[int, int]
    kept: Model | None = None
    """The files of its model that a store has, which then take the place of this machine's."""

    @property
    def model(self) -> Model | None:
        make = self.descriptor.model
        return self.kept or (make(self.parameters) if make else None)

    @property
    def milliseconds(self) -> float:
        cost, model = self.descriptor.milliseconds, self.model
        if not callable(cost):
            return cost
        assert model
        return cost(model) * self.grid[0] * self.grid[1]

    @cached_property
    def fingerprint(self) -> str:
        """Equal only for features whose values may be mixed."""
        name, version = self.descriptor.name, self.descriptor.version
        identity = name, version, _FINGERPRINT_VERSION, self.size, self.max_pixels, self.grid
        declared = self.descriptor.parameters
        settings = {key: value for key, value in self.parameters.items() if declared[key].matters}
        text = json.dumps([identity, settings], sort_keys=True)
        return xxhash.xxh3_64_hexdigest(text.encode())

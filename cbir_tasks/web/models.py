"""What a request may hold, within limits, and what an answer holds."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

MAX_UPLOAD_BYTES = 32 * 1024**2
MAX_UPLOAD_PIXELS = 64_000_000
MAX_RESULTS = 1000
MAX_EXAMPLES = 32
MAX_FILTERS = 8
MAX_SIDE = 2048

StoredPath = Annotated[str, StringConstraints(max_length=2048)]
Pattern = Annotated[str, StringConstraints(max_length=200)]
Words = Annotated[str, StringConstraints(max_length=1000)]


class Filters(BaseModel):
    # A misspelled filter must not pass for no filter.
    model_config = ConfigDict(extra="forbid")

    folder: list[StoredPath] = Field([], max_length=MAX_FILTERS, description="In any of these")
    glob: list[Pattern] = Field([], max_length=MAX_FILTERS, description="Matching any of these")
    where: list[Pattern] = Field(
        [], max_length=MAX_FILTERS, description="Meeting all of these, such as `size > 2MB`"
    )


class Browse(Filters):
    path: list[StoredPath] = Field(
        [], max_length=2 * MAX_EXAMPLES, description="Only these, as far as they are indexed"
    )
    offset: int = Field(0, ge=0, le=2**40)
    limit: int = Field(60, ge=1, le=MAX_RESULTS)


class SearchRequest(Filters):
    id: list[StoredPath] = Field([], max_length=MAX_EXAMPLES, description="Stored examples")
    unlike_id: list[StoredPath] = Field([], max_length=MAX_EXAMPLES, description="Negative ones")
    text: list[Words] = Field([], max_length=MAX_FILTERS, description="Words to search by")
    unlike_text: list[Words] = Field([], max_length=MAX_FILTERS, description="Unwanted ones")
    k: int = Field(10, ge=1, le=MAX_RESULTS)
    recipe: Pattern | None = Field(
        None, description="One of the store's; by default its first that fits"
    )
    rerank: bool = False
    keypoints: bool = Field(False, description="Re-order the first results by their keypoints")
    recall: float | None = Field(
        None, gt=0, le=1, description="Search approximately, for this share"
    )
    crop: Pattern | None = Field(
        None, description="Of the first example: left,top,right,bottom as fractions"
    )
    max_distance: float | None = Field(None, ge=0, allow_inf_nan=False)


class RecipeInfo(BaseModel):
    name: str
    description: str
    imported: bool
    keypoints: bool
    text: bool


class Info(BaseModel):
    snapshot: int
    images: int
    recipes: list[RecipeInfo]
    columns: list[str]
    max_upload_bytes: int = MAX_UPLOAD_BYTES
    max_results: int = MAX_RESULTS
    max_examples: int = MAX_EXAMPLES


class Item(BaseModel):
    path: str
    width: int | None
    height: int | None
    size: int | None
    taken: datetime | None = Field(None, description="By the camera's clock, in no zone")
    camera: str | None = None
    thumbnail: str = Field(description="A URL relative to the server's root")


class ImagePage(BaseModel):
    snapshot: int
    total: int
    offset: int
    images: list[Item]


class Folder(BaseModel):
    path: str
    images: int


class Folders(BaseModel):
    snapshot: int
    total: int
    folders: list[Folder]


class Hit(Item):
    rank: int
    distance: float
    score: float | None = Field(None, description="Set by re-ranking; higher is nearer")
    matches: int | None = Field(None, description="This and the rest are set by keypoints")
    verified: bool | None = None
    outline: list[tuple[float, float]] | None = Field(None, description="Corners, as fractions")
    query_outline: list[tuple[float, float]] | None = None


class Results(BaseModel):
    snapshot: int
    recipe: str
    results: list[Hit]


class Failure(BaseModel):
    error: str

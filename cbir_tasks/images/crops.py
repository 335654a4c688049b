"""The part of a picture that a query uses."""

from collections.abc import Iterable
from contextlib import suppress

from ..errors import CbirError

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright picture."""


def as_box(crop: str | Iterable[float] | None) -> Box | None:
    """A checked box from four numbers, or from them as text with commas."""
    if crop is None or (isinstance(crop, str) and not crop):
        return None
    with suppress(ValueError, TypeError):
        left, top, right, bottom = map(float, crop.split(",") if isinstance(crop, str) else crop)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    raise CbirError("A crop is left, top, right and bottom as fractions, such as 0,0,0.5,1.")

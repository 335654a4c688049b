"""Draw the outline of a match on a thumbnail."""

import io
import json
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..images.thumbnails import small_jpeg

_COLORS = {True: "#22e06b", False: "#ff9f1c"}


def outlined(jpeg: bytes, outline: Any, verified: bool) -> bytes:
    """`outline` has corners as fractions, or that as JSON. Anything else leaves the picture be."""
    with suppress(ValueError, TypeError):
        corners = np.vstack(json.loads(outline) if isinstance(outline, str) else outline)
        image = Image.open(io.BytesIO(jpeg)).convert("RGB")
        places = corners.astype(float).clip(0, 1) * np.subtract(image.size, 3) + 1
        for color, width in (("black", 5), (_COLORS[verified], 3)):
            ImageDraw.Draw(image).line(
                np.r_[places.ravel(), places[0]].tolist(), color, width, "curve"
            )
        return small_jpeg(np.asarray(image), max(image.size))
    return jpeg

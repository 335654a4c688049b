"""Compute features of working images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..descriptors.tile import Tile, cut
from ..errors import CbirError
from ..kernels.arrays import Array, Pixels
from .model import Feature


def describe(pixels: Pixels, features: Sequence[Feature]) -> list[Array]:
    """For each feature, the image's `tiles x values` in float32."""
    image = Tile(pixels)
    return [describe_many([image], feature)[0] for feature in features]


def describe_many(images: Sequence[Tile], feature: Feature) -> Array:
    """One feature of several images: `images x tiles x values` in float32."""
    descriptor, parameters = feature.descriptor, feature.parameters
    tiling = feature.size, feature.max_pixels, feature.grid
    tiles = [tile for image in images for tile in image.shared(cut, *tiling)]
    try:
        rows: list[Any] = []
        if step := descriptor.batch:
            for start in range(0, len(tiles), step):
                rows.extend(descriptor.function(tiles[start : start + step], **parameters))
        else:
            rows = [descriptor.function(tile, **parameters) for tile in tiles]
        values = np.array(rows, np.float32)
        values = values.reshape(len(images), -1, values.shape[-1] if values.ndim > 1 else 1)
    except (CbirError, MemoryError):
        raise
    except Exception as error:
        raise CbirError(f"Descriptor {descriptor.name} failed: {error!r}.") from error
    if not np.isfinite(values).all():
        raise CbirError(f"Descriptor {descriptor.name} returned NaN or infinity.")
    return values

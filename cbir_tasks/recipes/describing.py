"""Compute features of working images."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from ..descriptors.declaration import DescriptorError, in_a_line
from ..descriptors.tile import Tile, cut
from ..errors import CbirError
from ..kernels.arrays import Array, Pixels
from .model import Feature

Timed = Callable[[int], AbstractContextManager[None]]


def describe(pixels: Pixels, features: Sequence[Feature]) -> list[Array]:
    """For each feature, the image's `tiles x values`."""
    image = Tile(pixels)
    return [describe_many([image], feature)[0] for feature in features]


def describe_each(
    images: Sequence[Tile], feature: Feature, timed: Timed = lambda images: nullcontext()
) -> list[Array | DescriptorError]:
    """For each image, its `tiles x values` of one feature, or what went wrong.

    After a failure each image gets another try, alone. Every try runs within `timed(images)`.
    """
    with timed(len(images)), suppress(DescriptorError):
        return list(describe_many(images, feature))
    results: list[Array | DescriptorError] = []
    for image in images:
        try:
            with timed(1):
                results.append(describe_many([image], feature)[0])
        except DescriptorError as error:
            results.append(error)
    return results


def describe_many(images: Sequence[Tile], feature: Feature) -> Array:
    """One feature of several images: `images x tiles x values`."""
    descriptor, model = feature.descriptor, feature.model
    parameters = {"model": model} if model else feature.parameters
    tiling = feature.size, feature.max_pixels, feature.grid
    tiles = [tile for image in images for tile in image.shared(cut, *tiling)]
    try:
        rows: list[Any] = []
        if step := descriptor.batch:
            for start in range(0, len(tiles), step):
                rows.extend(descriptor.function(tiles[start : start + step], **parameters))
        else:
            rows = [descriptor.function(tile, **parameters) for tile in tiles]
        values = np.array(rows, descriptor.dtype)
        values = values.reshape(len(images), -1, values.shape[-1] if values.ndim > 1 else 1)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, CbirError) and isinstance(descriptor.target, str):
            raise  # A built-in descriptor says so when it lacks something, such as its model.
        raise DescriptorError(descriptor.name, f"failed: {in_a_line(error)}") from error
    if not np.isfinite(values).all():
        raise DescriptorError(descriptor.name, "returned NaN or infinity")
    return values

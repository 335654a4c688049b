"""Compute the raw values of the examples that are pictures."""

from itertools import chain
from typing import Any

import numpy as np

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError, CbirError
from ..neighbors.distance import side_by_side
from ..recipes.loading import features_of
from ..runtime.progress import Monitor
from ..runtime.threads import threads
from ..views.view import View
from .examples import Example


def with_values(view: View, examples: list[Example], monitor: Monitor) -> list[Example]:
    """The usable examples, each with raw values unless the store's serve. Files are read once."""
    name, width = view.recipe.name, view.raw.width
    for example in examples:
        if example.raw is not None and len(example.raw) != width:
            raise CbirError(f"Vectors of {name} have {width} values, not {len(example.raw)}.")
    pictures = [e for e in examples if e.raw is None and (e.row < 0 or e.crop)]
    if pictures and (faults := _describe(view, pictures)):
        if len(faults) == len(examples):
            raise BadImageError(faults[0])
        monitor.note(f"Passed over {len(faults):,} of the folder's files. {faults[0]}")
    return [e for e in examples if e.raw is not None or not e.optional]


def _describe(view: View, examples: list[Example]) -> list[str]:
    """Set each one's raw values, and return what is wrong with those that were passed over."""
    recipe = view.recipe
    if recipe.imported:
        raise CbirError(
            f"{recipe.name} is imported vectors, which cbir cannot compute for an image. "
            "Query by --id or by vector."
        )
    from ..descriptors.tile import Tile
    from ..recipes.describing import describe_each

    groups = features_of(recipe.recipe)
    if [[feature.fingerprint for feature in group] for group in groups] != recipe.features:
        raise CbirError(
            f"The descriptors of {recipe.name} have changed since this snapshot. "
            "Run `cbir index` again, or query by --id."
        )

    def fill(batch: list[Example]) -> list[str]:
        tiles, faults = {}, []
        for example in batch:
            try:
                tiles[example] = Tile(example.pixels(view.snapshot))
            except BadImageError as error:
                if not example.optional:
                    raise
                faults.append(str(error))
        if not (images := list(tiles.values())):
            return faults
        results = [[describe_each(images, feature) for feature in group] for group in groups]
        for number, example in enumerate(tiles):
            values: list[list[Any]] = [[each[number] for each in group] for group in results]
            if failed := [v for v in chain(*values) if isinstance(v, DescriptorError)]:
                faults.append(f"Cannot use {example.name} as a query: {failed[0].reason}.")
                if not example.optional:
                    raise BadImageError(faults[-1]) from failed[0]
            else:
                example.raw = side_by_side([np.hstack(group)[None] for group in values])[0]
        return faults

    step = max(1, *(feature.descriptor.batch for group in groups for feature in group))
    batches = [examples[start : start + step] for start in range(0, len(examples), step)]
    alone = len(batches) < 4 or step > 1
    return list(chain.from_iterable(map(fill, batches) if alone else threads().map(fill, batches)))

"""Compute the raw values of the examples that are pictures or words."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from ..descriptors.declaration import DescriptorError
from ..errors import BadImageError, CbirError
from ..kernels.arrays import Array
from ..neighbors.distance import side_by_side
from ..recipes.loading import features_of
from ..recipes.model import Feature
from ..runtime.progress import Monitor
from ..runtime.threads import cores, threads
from ..store.models import with_model
from ..views.view import View
from .examples import Example


def with_values(
    view: View, examples: list[Example], monitor: Monitor, keypoints: View | None = None
) -> list[Example]:
    """The usable examples, each with raw values unless the store's serve. Files are read once.

    They get their points under the view `keypoints`, and then no raw values if that is `view`.
    """
    name, width = view.recipe.name, view.raw.width
    for example in examples:
        if example.raw is not None and len(example.raw) != width:
            raise CbirError(f"Vectors of {name} have {width} values, not {len(example.raw)}.")
    if words := [example for example in examples if example.is_words]:
        for example, raw in zip(words, word_values(view, [e.name for e in words]), strict=True):
            example.raw = raw
    pictures = [e for e in examples if e.raw is None and (e.row < 0 or e.crop)]
    if pictures and (faults := _describe(view, pictures, keypoints)):
        if len(faults) == len(examples):
            raise BadImageError(faults[0])
        monitor.note(f"Passed over {len(faults):,} of the folder's files. {faults[0]}")
    described = attrgetter("points" if view is keypoints else "raw")
    return [e for e in examples if described(e) is not None or not e.optional]


def word_values(view: View, texts: Sequence[str]) -> Array:
    """The raw values of words, in the view of a `word_recipe`. Each tile is compared with them."""
    from ..descriptors.neural.wording import embed_words

    ((feature,),), ((tiles, _),) = _features(view), view.raw.shapes
    assert feature.model
    return np.tile(embed_words(texts, feature.model), tiles)


def _describe(view: View, examples: list[Example], keypoints: View | None) -> list[str]:
    """Set each one's raw values, and return what is wrong with those that were passed over."""
    recipe = view.recipe
    if recipe.imported:
        raise CbirError(
            f"{recipe.name} has imported vectors, which cbir cannot compute for an image. "
            "Query by --id or by vector."
        )
    from ..descriptors.tile import Tile
    from ..recipes.describing import describe_each

    groups, zooms = ([], []) if view is keypoints else (_features(view), [1])
    if keypoints:
        from ..descriptors.keypoints.extraction import QUERY_ZOOM, query_keypoints

        zooms, settings = [*zooms, QUERY_ZOOM], _features(keypoints)[0][0].parameters

    def fill(batch: list[Example]) -> list[str]:
        tiles, faults = {}, []
        for example in batch:
            try:
                pictures = example.pixels(view.snapshot, zooms)
            except BadImageError as error:
                if not example.optional:
                    raise
                faults.append(str(error))
                continue
            if keypoints:
                example.points = query_keypoints(Tile(pictures[-1]), **settings)
            if groups:
                tiles[example] = Tile(pictures[0])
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

    step = max([1, *(feature.descriptor.batch for group in groups for feature in group)])
    step = min(step, -(-len(examples) // cores()))
    batches = [examples[start : start + step] for start in range(0, len(examples), step)]
    alone = len(examples) < 4
    return list(chain.from_iterable(map(fill, batches) if alone else threads().map(fill, batches)))


def _features(view: View) -> list[list[Feature]]:
    groups = features_of(view.recipe.recipe)
    if [[feature.fingerprint for feature in group] for group in groups] != view.recipe.features:
        raise CbirError(
            f"The descriptors of {view.recipe.name} have changed since this snapshot. "
            "Run `cbir index` again, or query by --id."
        )
    files, models = view.snapshot.files, view.snapshot.manifest.models
    return [[with_model(feature, files, models) for feature in group] for group in groups]

"""The converted models that a store keeps, so that its workers and readers need nothing else."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ..descriptors.declaration import Model
from ..files.storage import Files
from ..recipes.loading import features_of
from ..recipes.model import Feature
from .commits import mark
from .manifest import Blob, Manifest, write_blob
from .reading import Reader

Models = Mapping[str, dict[str, Blob]]


@dataclass(frozen=True)
class KeptModel:
    """It is a `Model`. Each file is checked, and fetched if it is remote, when it is first read."""

    key: str
    checksums: tuple[str, ...]
    blobs: Mapping[str, Blob] = field(compare=False)
    files: Files = field(compare=False)

    def names(self) -> Collection[str]:
        return self.blobs.keys()

    def read(self, name: str) -> memoryview:
        return Reader(self.files).map(self.blobs[name], self.key)


def models_of(manifest: Manifest) -> list[Model]:
    """The models that the recipes run, as this machine would convert them."""
    recipes = [stored.recipe for stored in manifest.recipes if not stored.imported]
    models = (each.model for recipe in recipes for group in features_of(recipe) for each in group)
    return list(dict.fromkeys(filter(None, models)))


def with_model(feature: Feature, files: Files, models: Models) -> Feature:
    """The feature with the store's files of its model, if it runs one and the store has them."""
    if not (model := feature.model) or not (blobs := models.get(model.key)):
        return feature
    checksums = tuple(blob.checksum for blob in blobs.values())
    return replace(feature, kept=KeptModel(model.key, checksums, blobs, files))


def keep_models(models: Collection[Model], files: Files) -> dict[str, dict[str, Blob]]:
    """Copy models into a store, for its next manifest to name. If one fails, none is written."""
    contents = {model.key: {name: model.read(name) for name in model.names()} for model in models}
    mark(files)
    return {
        key: {n: write_blob(files, "models", n.rpartition(".")[2], data) for n, data in own.items()}
        for key, own in contents.items()
    }

"""Content-based image retrieval: index, query and evaluate image stores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .descriptors.registry import descriptor as descriptor
    from .descriptors.tile import Tile as Tile
    from .errors import CbirError as CbirError
    from .evaluation.results import Evaluation as Evaluation
    from .indexing.annotating import annotate as annotate
    from .indexing.importing import import_vectors as import_vectors
    from .jobs import evaluate as evaluate
    from .jobs import index as index
    from .jobs import reproduce as reproduce
    from .opened import Store as Store
    from .opened import open_store as open_store
    from .progress import Monitor as Monitor
    from .recipes.loading import load_recipe as load_recipe
    from .recipes.loading import parse_recipe as parse_recipe
    from .store.compaction import compact as compact
    from .store.history import pin as pin
    from .store.history import restore as restore
    from .store.verification import verify as verify

_MODULES = {
    "descriptors.registry": ["descriptor"],
    "descriptors.tile": ["Tile"],
    "errors": ["CbirError"],
    "evaluation.results": ["Evaluation"],
    "indexing.annotating": ["annotate"],
    "indexing.importing": ["import_vectors"],
    "jobs": ["evaluate", "index", "reproduce"],
    "opened": ["Store", "open_store"],
    "progress": ["Monitor"],
    "recipes.loading": ["load_recipe", "parse_recipe"],
    "store.compaction": ["compact"],
    "store.history": ["pin", "restore"],
    "store.verification": ["verify"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__

"""Content-based image retrieval: index, query and evaluate image stores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .api.attaching import annotate as annotate
    from .api.attaching import import_vectors as import_vectors
    from .api.jobs import evaluate as evaluate
    from .api.jobs import index as index
    from .api.jobs import reproduce as reproduce
    from .api.pipelines import pipeline as pipeline
    from .api.store import Store as Store
    from .api.store import open_store as open_store
    from .api.upkeep import changes as changes
    from .api.upkeep import compact as compact
    from .api.upkeep import pin as pin
    from .api.upkeep import restore as restore
    from .api.upkeep import verify as verify
    from .descriptors.registry import descriptor as descriptor
    from .descriptors.tile import Tile as Tile
    from .errors import CbirError as CbirError
    from .errors import IncompleteError as IncompleteError
    from .evaluation.outcome import Evaluation as Evaluation
    from .recipes.loading import load_recipe as load_recipe
    from .recipes.loading import parse_recipe as parse_recipe
    from .reports.sheets import Sheet as Sheet
    from .runtime.progress import Monitor as Monitor

_MODULES = {
    "api.attaching": ["annotate", "import_vectors"],
    "api.jobs": ["evaluate", "index", "reproduce"],
    "api.pipelines": ["pipeline"],
    "api.store": ["Store", "open_store"],
    "api.upkeep": ["changes", "compact", "pin", "restore", "verify"],
    "descriptors.registry": ["descriptor"],
    "descriptors.tile": ["Tile"],
    "errors": ["CbirError", "IncompleteError"],
    "evaluation.outcome": ["Evaluation"],
    "recipes.loading": ["load_recipe", "parse_recipe"],
    "reports.sheets": ["Sheet"],
    "runtime.progress": ["Monitor"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__

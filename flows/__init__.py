"""Prefect flows, for deployments and as subflows. Each returns its JSON summary."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .definitions import evaluate_flow, index_flow, pipeline_flow, reproduce_flow
    from .server import private_server

__all__ = ["evaluate_flow", "index_flow", "pipeline_flow", "private_server", "reproduce_flow"]


def __getattr__(name: str) -> Any:
    # Late, so that the command line starts without Prefect.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".server" if name == "private_server" else ".definitions"
    return getattr(import_module(module, __name__), name)

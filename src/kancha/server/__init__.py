"""The HTTP server: one package per dialect. `WorkflowServer` is its one public name, imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kancha.server.standalone import WorkflowServer

__all__ = ["WorkflowServer"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kancha.server' has no attribute {name!r}")
    return getattr(import_module("kancha.server.standalone"), name)

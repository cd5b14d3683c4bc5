"""Kancha: a self-hosted platform for AI agents.

These names, with those of `kancha.workflows` and `kancha.testing`, are the public API. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kancha.core.errors import (
        ConfigError,
        ConflictError,
        DocumentError,
        KanchaError,
        NotFoundError,
        RequestError,
        UnavailableError,
        UpstreamError,
    )
    from kancha.core.events import Response
    from kancha.project.agent import Agent
    from kancha.project.project import Project
    from kancha.project.workflows import HostedWorkflow, Run

__all__ = [
    "Agent",
    "ConfigError",
    "ConflictError",
    "DocumentError",
    "HostedWorkflow",
    "KanchaError",
    "NotFoundError",
    "Project",
    "RequestError",
    "Response",
    "Run",
    "UnavailableError",
    "UpstreamError",
]
_HOMES = {
    "Agent": "project.agent",
    "Project": "project.project",
    "Response": "core.events",
    "HostedWorkflow": "project.workflows",
    "Run": "project.workflows",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("kancha")
    if name not in __all__:
        raise AttributeError(f"module 'kancha' has no attribute {name!r}")
    return getattr(import_module(f"kancha.{_HOMES.get(name, 'core.errors')}"), name)

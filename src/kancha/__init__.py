"""Kancha: a self-hosted platform for AI agents.

These names, with those of `kancha.workflows`, `kancha.client` and `kancha.testing`, are the public API. Each is
imported on first use.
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
        OverloadedError,
        RequestError,
        UnavailableError,
        UpstreamError,
    )
    from kancha.core.events import Response
    from kancha.project.agent import Agent
    from kancha.project.project import Project
    from kancha.project.workflows import HostedWorkflow, Run
    from kancha.server.standalone import WorkflowServer

__all__ = [
    "Agent",
    "ConfigError",
    "ConflictError",
    "DocumentError",
    "HostedWorkflow",
    "KanchaError",
    "NotFoundError",
    "OverloadedError",
    "Project",
    "RequestError",
    "Response",
    "Run",
    "UnavailableError",
    "UpstreamError",
    "WorkflowServer",
]
_HOMES = {
    "Agent": "project.agent",
    "Project": "project.project",
    "Response": "core.events",
    "HostedWorkflow": "project.workflows",
    "Run": "project.workflows",
    "WorkflowServer": "server.standalone",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("kancha")
    if name not in __all__:
        raise AttributeError(f"module 'kancha' has no attribute {name!r}")
    return getattr(import_module(f"kancha.{_HOMES.get(name, 'core.errors')}"), name)

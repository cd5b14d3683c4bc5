"""Event-driven workflows, with the API of llama-index-workflows. They need no project, server or database."""

from kancha.workflows.context import Context
from kancha.workflows.decorators import catch_error, step
from kancha.workflows.workflow import Workflow

__all__ = ["Context", "Workflow", "catch_error", "step"]

"""A workflow as a Mermaid flowchart. Ids are made up here and labels are escaped, so no name is read as syntax."""

import re

from kancha.workflows.representation.build import get_workflow_representation
from kancha.workflows.representation.types import WorkflowGraph

_SHAPES = {"event": "([{}])", "external": "(({}))", "resource": "[({})]", "resource_config": "[/{}/]"}
# All but letters, digits, spaces, and an underscore within a word. Elsewhere an underscore is Markdown.
_SYNTAX = re.compile(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])")


def to_mermaid(workflow: object) -> str:
    """The chart of a workflow, of its class, or of a `WorkflowGraph`."""
    graph = workflow if isinstance(workflow, WorkflowGraph) else get_workflow_representation(workflow)
    ids = {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}
    lines = [ids[node.id] + _SHAPES.get(node.node_type, "[{}]").format(_text(node.label)) for node in graph.nodes]
    for edge in graph.edges:
        label = f"|{_text(edge.label)}|" if edge.label else ""
        lines.append(f"{ids[edge.source]} -->{label} {ids[edge.target]}")
    return "\n    ".join(["flowchart TD", *lines]) + "\n"


def _text(label: str) -> str:
    escaped = _SYNTAX.sub(lambda found: f"#{ord(found[0])};", " ".join(label.split()))
    return f'"{escaped or " "}"'

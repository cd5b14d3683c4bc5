"""What a server lists and returns, in our words."""

import json

import orjson
from mcp import types

from kancha.core.tool import ListedTool, ToolResult


def listed(tool: types.Tool) -> ListedTool:
    # By way of JSON, which turns an integer that is too large for orjson into a float.
    plain = orjson.loads(tool.model_dump_json(by_alias=True, exclude_none=True))
    return {
        "name": tool.name,
        "description": tool.description,
        "input_schema": plain["inputSchema"],
        "annotations": plain.get("annotations"),
    }


def result(outcome: types.CallToolResult) -> ToolResult:
    parts = [_text(block) for block in outcome.content]
    has_text = any(isinstance(block, types.TextContent) and block.text for block in outcome.content)
    if outcome.structured_content is not None and not has_text:
        parts.insert(0, json.dumps(outcome.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(filter(None, parts)), failed=bool(outcome.is_error))


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ImageContent() | types.AudioContent():
            return f"[{block.type}: {block.mime_type}, {_size(block.data)}]"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return f"[resource {blob.uri}: {blob.mime_type or 'binary'}, {_size(blob.blob)}]"
        case types.ResourceLink():
            return f"[resource {block.uri}: {block.description or block.name}]"
    return f"[{block.type}]"


def _size(encoded: str) -> str:
    return f"{len(encoded.rstrip('=')) * 3 // 4:,} bytes"

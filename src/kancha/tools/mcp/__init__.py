"""The tools of MCP servers. Only `session` and what it imports load the SDK, which takes most of a second."""

from kancha.tools.mcp.servers import McpServers

__all__ = ["McpServers"]

"""Web search, through Brave, Tavily or SearXNG."""

from kancha.tools.web.search import web_search

__all__ = ["web_search"]

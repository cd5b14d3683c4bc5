"""Measure nesting before parsing, since HTML's tree-building rules take quadratic time on deep markup."""

import re

from kancha.knowledge.parsers import limits

_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1|\Z)|<(?P<closes>/?)(?P<name>[a-z][^\s/<>]*+)(?P<rest>[^<>]*+)",
    re.IGNORECASE | re.DOTALL,
)
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
_CLOSED_BY_SIBLING = {"a", "dd", "dt", "li", "option", "p", "td", "th", "tr"}
_CONTAINERS = {"dl", "ol", "select", "table", "ul"}


def check_depth(markup: str) -> None:
    stack: list[str] = []
    for token in _TOKEN.finditer(markup):
        name = (token["name"] or "").lower()
        if not name or name in _VOID:
            continue
        if token["closes"] or name in _CLOSED_BY_SIBLING:
            _close(stack, name, within_container=not token["closes"])
        closes_itself = token["rest"].endswith("/") and (name == "svg" or "svg" in stack or "math" in stack)
        if not token["closes"] and not closes_itself:
            stack.append(name)
            limits.HTML_DEPTH.check(len(stack))


def _close(stack: list[str], name: str, *, within_container: bool) -> None:
    for index in reversed(range(len(stack))):
        if stack[index] == name:
            del stack[index:]
            return
        if within_container and stack[index] in _CONTAINERS:
            return

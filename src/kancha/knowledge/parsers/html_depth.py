"""Measure nesting before parsing, since HTML's tree-building rules take quadratic time on deep markup."""

import re

from kancha.knowledge.parsers import limits

BLOCK_TAGS = {
    *("address", "article", "aside", "blockquote", "button", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr"),
    *("legend", "li", "main", "ol", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul"),
}

_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1|\Z)|<(?P<closes>/?)(?P<name>[a-z][^\s/<>]*+)(?P<rest>[^<>]*+)",
    re.IGNORECASE | re.DOTALL,
)
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
_REOPENED = {"b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}
_CLOSED_BY_SIBLING = {"a", "dd", "dt", "li", "option", "p", "td", "th", "tr"}
_CONTAINERS = BLOCK_TAGS - _CLOSED_BY_SIBLING - {"div", "center", "form"}


def check_depth(markup: str) -> None:
    stack: list[str] = []
    styles: list[tuple[str, str]] = []
    for token in _TOKEN.finditer(markup):
        name, rest, closes = (token["name"] or "").lower(), token["rest"], bool(token["closes"])
        if not name or name in _VOID:
            continue
        if name in _REOPENED:
            _track_style(styles, name, rest, closes=closes)
        if closes or name in _CLOSED_BY_SIBLING:
            _close(stack, name, within_container=not closes)
        closes_itself = rest.endswith("/") and (name == "svg" or "svg" in stack or "math" in stack)
        if not closes and not closes_itself:
            stack.append(name)
            limits.HTML_DEPTH.check(max(len(stack), len(styles)))


def _track_style(styles: list[tuple[str, str]], name: str, attributes: str, *, closes: bool) -> None:
    """Each different style that is left open is opened again in every later paragraph."""
    if not closes and (name, attributes) not in styles:
        styles.append((name, attributes))
    elif closes and (same := [style for style in styles if style[0] == name]):
        styles.remove(same[-1])


def _close(stack: list[str], name: str, *, within_container: bool) -> None:
    for index in reversed(range(len(stack))):
        if stack[index] == name:
            # Only a block closes the blocks inside it, and a paragraph holds none.
            closes_blocks = name in BLOCK_TAGS and name != "p"
            stack[index:] = [] if closes_blocks else [tag for tag in stack[index + 1 :] if tag in BLOCK_TAGS]
            return
        if within_container and stack[index] in _CONTAINERS:
            return
